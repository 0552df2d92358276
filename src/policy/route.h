/* What network.c finds for a connection, and request.c decides by. */
#pragma once

#include "policy/inspection.h"
#include "policy/middleware.h"

struct member {
    const struct inspection *inspection;
    const char *rule;
    bool grants; /* else only its deny rules count */
};

struct route {
    struct host host;
    struct member *members;
    size_t count;
    bool ruled; /* some member that grants has rules, so the open ones allow nothing */
    bool reads_query;
    enum redaction redaction;
};
