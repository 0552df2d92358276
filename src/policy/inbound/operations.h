/* The names that `allow` and `deny` can hold, and those that need not be written. */
#pragma once

#include "policy/pattern.h"
#include "policy/request.h"
#include "policy/tree.h"

/* METHOD or METHOD:TARGET, each a glob. Zero-initialized is empty. */
struct operation_pattern {
    struct pattern method, target; /* without a target, any will do */
    bool by_name;                  /* the method has no wildcard */
};

/* Gives what is wrong with the text, as pattern_add does. */
must_check const char *operation_pattern_parse(const char *text, struct operation_pattern *ret);
void operation_pattern_free(struct operation_pattern *pattern);

/* Catches what no call could match. A `custom` method need not be one that the protocol defines. */
must_check bool operation_check(const char *key, const struct tree *value, enum protocol protocol,
                                bool custom, struct error *err);

/* What a caller who has an entry may do, unless it is denied. */
bool operation_is_implied(enum protocol protocol, const struct operation *operation);

/* What no wildcard allows. */
bool operation_needs_name(enum protocol protocol, const struct operation *operation);
