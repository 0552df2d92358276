/* API credentials. Each has a role that cannot approve, and only its hash is kept. */
#pragma once

#include "base/json.h"
#include "node/server.h"

const char *role_name(enum role role);

/* By the value of Authorization. *ret_left_ms is 0 for a token that does not expire. */
must_check bool token_identify(struct node *node, struct cursor authorization,
                               struct principal *ret, int64_t *ret_left_ms);

/* Appends to the node's own audit log, which is for what concerns no sandbox. */
void token_audit(struct node *node, const json_t *note);
