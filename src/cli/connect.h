/* Finding the node, and starting it (docs/api.md). */
#pragma once

#include "base/error.h"

#define NODE_ABSENT "node_not_running" /* the error's code when nothing listens */

/* A blocking connection to this user's node, or to the one at CORDON_URL; or -1. A node of an older
 * release is first replaced, except by node_connect_as_is. */
must_check int node_connect(struct error *err);
must_check int node_connect_as_is(struct error *err);

/* What follows http:// in CORDON_URL, or NULL if that is not set. */
const char *node_remote(void);

/* True once a node has been listening, be it ours or the winner of a race. */
must_check bool node_spawn(struct error *err);

/* Adds the hint for a node that misbehaves: where its log is. */
void node_hint_log(struct error *err);
