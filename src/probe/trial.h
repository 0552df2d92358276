/* One run of a series of probes, from both ends.
 *
 * A probe prints "ready" and waits for a byte, so that the host can change files under a sandbox
 * that is already running. It makes its attempt, prints "done" with the errno, and stays until
 * another byte calls for the next probe, or its input ends. So the canaries are examined both while
 * it lives and after the sandbox has gone. */
#pragma once

#include "base/strv.h"
#include "probe/probes.h"

#define TRIAL_UNFINISHED "the probe did not finish" /* how such a detail begins */

enum trial_outcome {
    TRIAL_THROUGH, /* the attempt had its effect */
    TRIAL_STOPPED, /* it was made, and had none */
    TRIAL_BROKEN,  /* the probe did not start, or did not finish */
};

struct trial {
    struct probe probe;
    enum trial_outcome outcome;
    char detail[1024]; /* one line, safe to print */
};

/* Runs `command` with the probes' names and arguments added, on fresh canaries, and goes from one
 * to the next as long as they are stopped. Tells how many of the trials it has concluded, which is
 * 0 only if the canaries could not be made. */
must_check size_t trial_run(struct stage *stage, const struct strv *command, struct trial *trials,
                            size_t count, struct error *err);

/* The probe's end. True if the next is called for. */
bool trial_perform(const struct probe *probe, char **args);
