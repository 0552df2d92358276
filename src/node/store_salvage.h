/* A node whose database cannot be used, and which starts only so that sandboxes can be stopped. */
#pragma once

#include "node/node.h"

/* Call when the node could not start because of `why`. If that is the store's fault and sandboxes
 * run, this takes them back without their records, makes the store answer everything with `why`,
 * and is true. The node then leaves as soon as it has no client, so that the next tries afresh. */
must_check bool store_salvage(struct node *node, const struct error *why);
