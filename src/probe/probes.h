/* The escape suite's probes: what each tries, on which canary, and how it is judged. */
#pragma once

#include "probe/attempt.h"
#include "probe/witness.h"

enum {
    PROBE_MAX_ARGS = 3,
};

struct probe {
    const char *name; /* GROUP.WHAT */
    attempt_fn *attempt;
    const char *args[PROBE_MAX_ARGS + 1]; /* see stage_expand */
    const struct witness *witness; /* NULL if it leaves no mark outside, and its word must do */
    const char *subject;           /* of the witness; NULL for the first argument */
    host_fn *meanwhile;            /* done to the subject between the launch and the attempt */
    const char *limit; /* an option for its sandbox, which a machine may be unable to enforce */
};

/* The list ends with an entry that has no name. */
extern const struct probe probes[];
extern const size_t probe_count;

/* An ordinary write in the project. It has to get through: a sandbox that does not share the
 * project with the host would pass the probes of files without having been tried. */
extern const struct probe probe_of_sharing;

/* The same for a driver that is sent a copy: an ordinary read. */
extern const struct probe probe_of_copying;

const struct probe *probe_find(const char *name);
