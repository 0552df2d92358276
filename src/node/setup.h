/* The node's part in `setup`: it says which record a launch counts in, and reads and resets those.
 * The supervisor runs the command. */
#pragma once

#include "base/link.h"
#include "node/node.h"

struct setup_order {
    json_t *body; /* of SUPERVISOR_SETUP; NULL if the policy has no setup */
    int state;    /* open only if there is a body */
};

/* Also names the setup's record in the sandbox's. `home` is the directory that keeps the sandbox's
 * home, or NULL. With `on_copy` its writes do not last, and it sees no other's. The order starts
 * out zeroed. */
must_check bool setup_prepare(const struct node *node, const struct policy *policy,
                              const char *home, bool on_copy, json_t *record,
                              struct setup_order *ret, struct error *err);
void setup_send(struct setup_order *order, struct link *supervisor);
void setup_order_free(struct setup_order *order);

/* A copy of a sandbox's record whose `setup` is as it now stands. */
must_check json_t *setup_fill_in(const struct node *node, const json_t *record, bool with_output);
