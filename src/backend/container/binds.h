/* The engine's bind mounts, as arguments to `run`. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Start it as { .args, .scratch }, and add a directory before what it holds. */
struct binds {
    struct strv *args;
    const char *scratch;    /* a directory for the covers */
    struct strv from, onto; /* of each bind so far; `from` is "" unless it is a cover */
};

#define scoped_binds scoped(binds_free) struct binds

void binds_free(struct binds *binds);

must_check bool binds_add(struct binds *binds, const char *source, const char *target,
                          bool writable, struct error *err);

/* Puts an empty directory or file there. Later binds may lie within the directory. */
must_check bool binds_cover(struct binds *binds, const char *target, bool is_directory,
                            struct error *err);
