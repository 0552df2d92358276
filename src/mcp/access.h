/* How the server reaches the node: always as a delegate (node/delegate/delegate.h), so that the
 * node and not this program decides what a model may do. On the host that is by a session's token,
 * and in a sandbox by cordon.internal. */
#pragma once

#include "cli/args.h"
#include "cli/call.h"

/* Takes the person's options. Every call after this one is a model's. */
must_check bool access_open(const struct args *args, struct error *err);

const char *access_own_sandbox(void); /* the one that we run in, or NULL */

/* The same call, made by our way to the node. */
struct call access_call(struct call call);
must_check json_t *access_json(struct call call, struct error *err);

/* After a call has failed: whether a new node lacked the person's options, and has them now. */
must_check bool access_renew(struct error *err);
