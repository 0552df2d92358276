/* A model can remove its sandboxes, but not the record of what it did in them. */
#pragma once

#include "node/client.h"

/* For a ward that has just started: tells its owner's audit log, and gives its own log a second
 * name in STATE/delegated, which outlasts it. */
void trail_keep(struct node *node, const struct principal *owner, const json_t *record);
