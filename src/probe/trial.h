/* One run of one probe, from both ends.
 *
 * The probe prints "ready" and waits for a byte, so that the host can change files under a sandbox
 * that is already running. It makes its attempt, prints "done" with the errno, and stays until its
 * input ends, so that the canaries are examined both before and after it has gone. */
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
    enum trial_outcome outcome;
    char detail[1024]; /* one line, safe to print */
};

/* Runs `command` with the probe's name and arguments added, on fresh canaries. False only if those
 * could not be made. */
must_check bool trial_run(struct stage *stage, const struct probe *probe,
                          const struct strv *command, struct trial *ret, struct error *err);

/* The probe's end. */
_Noreturn void trial_perform(const struct probe *probe, char **args);
