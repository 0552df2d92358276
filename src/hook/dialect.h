/* Between what an agent tells its hook and what the gate at cordon.internal is asked. No I/O.
 * docs/agents.md describes both. */
#pragma once

#include "base/json.h"

enum hook_status {
    HOOK_GO_ON = 0,
    HOOK_REFUSED = 2, /* every agent takes this for a refusal, with the reason on standard error */
    HOOK_OWN_PROMPT = 3,
};

struct dialect;

/* NULL if there is no such dialect. */
const struct dialect *dialect_find(const char *name);

/* The gate's request for one event. Its `writes` are absolute, but may lead through links. */
must_check json_t *dialect_request(const struct dialect *dialect, const json_t *event,
                                   struct error *err);

/* Appends what the agent is told: for standard error with HOOK_REFUSED, else for standard output.
 * Any verdict that is not understood refuses. */
enum hook_status dialect_answer(const struct dialect *dialect, const json_t *request,
                                const json_t *verdict, struct buf *out);
