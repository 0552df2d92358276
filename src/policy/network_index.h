/* What network_index.c loads, and network.c decides by. */
#pragma once

#include "policy/inspection.h"
#include "policy/network.h"

struct endpoint {
    const char *key, *host; /* host is NULL if only allowed_ips says where */
    bool wildcard;
    bool supplied; /* by a provider, not by an author */
    bool bounded;  /* it came after the section was locked, so it opens nothing */
    bool asks;     /* for an ask rule, which opens one name at a time, as a person approves it */
    const char *rule;
    const json_t *ports, *binaries; /* NULL for any port, and for any program */
    struct cidr *ranges;
    size_t range_count;
    struct inspection *inspection; /* NULL if it says no more than where */
};

struct network_policy {
    json_t *rules; /* owns what the endpoints point to */
    struct endpoint *endpoints;
    size_t count;
    const struct rulebook *book;
    json_t *middlewares;
    char *locked_by;
    bool inspects, has_bounded;
};

static inline const struct inspection *inspection_of(const struct endpoint *endpoint)
{
    static const struct inspection plain_tunnel = { ROLE_OPEN };
    return endpoint->inspection ?: &plain_tunnel;
}

static inline bool asks_inspection(const struct inspection *inspection)
{
    return inspection->role == ROLE_RULED ||
           ((inspection->provider || inspection->signing) && !inspection->allow_uninspected);
}
