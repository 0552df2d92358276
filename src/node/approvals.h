/* The node's side of SUPERVISOR_APPROVAL: see supervisor/approvals.c. */
#pragma once

#include "node/box.h"

/* A SUPERVISOR_APPROVAL frame. False if it made no sense. */
bool approvals_hear(struct box *box, struct frame *frame);

/* The box is about to be freed. */
void approvals_forget(struct box *box);

/* Gives a supervisor an order, and takes that over. With a client, `then` gets the result unless
 * the client has left, and a failure goes straight to the client. */
must_check bool approvals_order(struct box *box, json_t *order, struct client *client,
                                void (*then)(struct client *client, const json_t *result),
                                struct error *err);
