/* What network.c finds for a connection, and request.c decides by. */
#pragma once

#include "policy/inspection.h"
#include "policy/middleware.h"

struct member {
    const struct inspection *inspection;
    const char *rule;
    bool grants;      /* else only its deny rules count */
    bool yields;      /* if it is a provider's own: to an author's, or to locked rules */
    bool rewrites;    /* it may have secrets put into bodies and messages, if it says so */
    uint32_t ceiling; /* the bit of the ceiling that its provider has here, or 0 */
};

struct route {
    struct host host;
    struct member *members;
    size_t count; /* that decide */
    size_t total; /* with providers' own that have yielded, which only bring their options */
    struct route *ceilings;
    size_t ceiling_count;
    bool lent;  /* only providers' own endpoints grant */
    bool ruled; /* some member that grants has rules, so the open ones allow nothing */
    bool reads_query;
    enum redaction redaction;
};
