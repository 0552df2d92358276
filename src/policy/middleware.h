/* `network_middlewares`. Only the built-in one is carried out, and it does the same however often
 * and in whatever order it runs, so the effective form keeps only where and how strictly:
 *
 *     {ID: {"middleware", "on_error", "endpoints": {"include": [HOST], "exclude": [HOST]}}}
 */
#pragma once

#include "base/json.h"
#include "policy/tree.h"

enum redaction {
    REDACTION_NONE,
    REDACTION_OPTIONAL, /* fail_open */
    REDACTION_REQUIRED,
};

/* Adds to the object `middlewares`. */
must_check bool middlewares_read(const char *key, const struct tree *value, json_t *middlewares,
                                 struct error *err);

/* Refuses one that must read what the `rules` of the same file leave unread. Any may be NULL. */
must_check bool middlewares_check(const struct tree *written, const json_t *middlewares,
                                  const json_t *rules, struct error *err);

/* A later one that differs from an earlier one of its id is renamed ID#2. */
void middlewares_merge(json_t *into, json_t *middlewares);

/* The strictest that selects the host. */
enum redaction middlewares_select(const json_t *middlewares, const char *host);
