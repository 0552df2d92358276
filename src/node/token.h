/* API credentials. Each has a role, and only its hash is kept. */
#pragma once

#include "base/json.h"
#include "node/client.h"

const char *role_name(enum role role);

/* By the value of Authorization. *ret_left_ms is 0 for a token that does not expire. */
must_check bool token_identify(struct node *node, struct cursor authorization,
                               struct principal *ret, int64_t *ret_left_ms);

/* Appends to the node's own audit log, which is for what concerns no sandbox. */
void token_audit(struct node *node, const json_t *note);
void token_audit_change(const struct client *client, const char *title);

/* Leaves *ms alone if the request has no `ttl`. */
must_check bool token_read_ttl(const json_t *request, uint64_t *ms, struct error *err);
