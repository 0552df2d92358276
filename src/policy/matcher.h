/* The matchers of one list, read from their effective form (policy/matcher_read.h) and indexed. */
#pragma once

#include "policy/request.h"

struct matchers {
    enum protocol protocol;
    bool deny;
    struct matcher *items;
    size_t count;

    /* Whether any of them... */
    bool http, graphql, query, tool, where;
};

/* Fills `matchers`, whose protocol and `deny` are set, and which must be freed even if this fails.
 * It borrows `list`. */
must_check bool matchers_load(struct matchers *matchers, const json_t *list);
void matchers_free(struct matchers *matchers);

/* A matcher that holds for the operation, as the policy has it, or NULL. */
const json_t *matchers_find(const struct matchers *matchers, const struct request_facts *request,
                            const struct operation *operation);
