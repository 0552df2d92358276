/* What a GraphQL document would run: which operation, and which fields at its root. The whole
 * document must be executable and well-formed. No schema is consulted, so a field counts whatever
 * its directives or its fragment's type say. Time is linear in the document. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum {
    GRAPHQL_MAX_DEPTH = 128,
    GRAPHQL_MAX_DEFINITIONS = 4096,
    GRAPHQL_MAX_ROOT_FIELDS = 256, /* different ones; aliases of one count once */
};

/* Views into the document, but for the type of `{ ... }`. */
struct graphql_operation {
    struct cursor type, name;
    size_t field_count;
    struct cursor fields[GRAPHQL_MAX_ROOT_FIELDS]; /* sorted */
};

/* With an empty `name`, the document must have a single operation. */
must_check bool graphql_find_operation(struct cursor document, struct cursor name,
                                       struct graphql_operation *ret, struct error *err);

/* Sets graphql_malformed, and is false. */
bool graphql_malformed(struct error *err, const char *why);
