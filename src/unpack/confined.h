/* An image's bytes are a stranger's, so all that parses them runs in a child that can read the
 * source, write one directory, and do nothing else. */
#pragma once

#include "base/json.h"
#include "unpack/stream.h"

struct confined {
    const char *activity; /* for the progress bar */
    const char *readable; /* a directory, or NULL */
    const char *writable; /* the same */
    json_t *(*work)(const void *context, struct tally *tally, struct error *err);
    const void *context;
};

/* Gives `work`'s object, or its error. Shows progress if standard error is a terminal. */
must_check json_t *confined_run(const struct confined *job, struct error *err);
