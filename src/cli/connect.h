/* Finding the node, and starting it (docs/api.md). */
#pragma once

#include "base/error.h"

#define NODE_ABSENT "node_not_running" /* the error's code when nothing listens */

/* A blocking connection to this user's node, or -1. */
must_check int node_connect(struct error *err);

/* True once a node has been listening, be it ours or the winner of a race. */
must_check bool node_spawn(struct error *err);

/* Adds the hint for a node that misbehaves: where its log is. */
void node_hint_log(struct error *err);
