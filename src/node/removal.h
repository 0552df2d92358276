/* Removing a stopped sandbox, its files and its record, so that a crash leaves both or neither. */
#pragma once

#include "node/client.h"

/* With many or large files a child does the work, so that the node goes on serving. Then this is
 * true once that has begun, and a failure is only logged. */
must_check bool removal_run(struct node *node, const json_t *record, struct error *err);

/* The same for a client, which is sent `answer` or the error once it is over. */
void removal_serve(struct client *client, const json_t *record, json_t *answer);

/* Whether a child is at work on its files. Nothing else may then be done with the sandbox. */
bool removal_is_under_way(const json_t *record);

/* Whether this entry of the sandboxes' directory marks a removal, which it then finishes. */
bool removal_resume(struct node *node, const char *entry);
