/* The tokens of a GraphQL document (GraphQL specification, 2.1). */
#pragma once

#include "base/cursor.h"

/* A punctuator of one character is that character. */
enum graphql_token_kind {
    GRAPHQL_END = 0,
    GRAPHQL_INVALID = 128,
    GRAPHQL_NAME,
    GRAPHQL_NUMBER,
    GRAPHQL_STRING,
    GRAPHQL_SPREAD,
};

struct graphql_token {
    int kind;
    struct cursor text;
};

/* Takes the next token off `rest`, which is UTF-8. An invalid one is empty, and stays there. */
struct graphql_token graphql_next_token(struct cursor *rest);
