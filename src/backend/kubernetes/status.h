/* What a pod's status means for its sandbox. A pod that does not exist is NULL. */
#pragma once

#include "base/json.h"

/* Whether both containers run. */
bool status_is_running(const json_t *pod);

/* Whether the pod will never run, and if so why. */
bool status_is_hopeless(const json_t *pod, struct error *ret_why);

/* Why a pod that might yet run does not. `warning` is from its events, or NULL. */
void status_explain_delay(const json_t *pod, const char *warning, struct error *ret_why);

/* Whether the workload's container was killed for memory. */
bool status_is_oom_killed(const json_t *pod);

/* `ended` of a row of `list`, or NULL while the station may still have something to hand over. */
must_check json_t *status_end(const json_t *pod);

/* The members of `details` that the cluster decides. */
must_check json_t *status_details(const json_t *pod);
