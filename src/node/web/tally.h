/* Counts of what the audit logs hold. Nothing is read until someone asks; from then on each event
 * is read once, a few at a time between the node's other work. */
#pragma once

#include "node/api.h"

struct tally_class {
    json_int_t uid;
    const char *name;
    json_int_t allowed, denied; /* they only grow, also when a sandbox is removed */
};

/* The last, with uid 0, is for all other classes. */
const struct tally_class *tally_classes(void);
size_t tally_sandboxes(void);

/* Calls `then` once all that the logs had by now is counted, unless the client has left. */
void tally_await(struct client *client, void (*then)(struct client *client));

/* GET /v1/calls */
must_check bool tally_calls(const struct call *call, struct error *err);

/* The journal has got this entry. */
void tally_stir(const json_t *entry);
