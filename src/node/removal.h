/* Removing a stopped sandbox, its files and its record, so that a crash leaves both or neither. */
#pragma once

#include "node/node.h"

must_check bool removal_run(struct node *node, const json_t *record, struct error *err);

/* Whether this entry of the sandboxes' directory marks a removal, which it then finishes. */
bool removal_resume(struct node *node, const char *entry);
