/* A YAML document as a tree that remembers where each value was written. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum {
    TREE_MAX_BYTES = 4 << 20,
    TREE_MAX_DEPTH = 32,
    TREE_MAX_WEIGHT = 16 << 20, /* its text and 16 bytes a value, braces and aliases written out */
    TREE_MAX_VALUES = 400000,   /* keys too, aliases written out: 40 for each of 10,000 rules */
};

/* What is made of a document grows with both. */
struct tree_size {
    uint32_t weight, values;
};

struct origin {
    const char *file; /* NULL for a flag */
    unsigned line, column;
};

enum tree_kind {
    TREE_NULL,
    TREE_TEXT,
    TREE_LIST,
    TREE_MAP,
};

struct tree {
    enum tree_kind kind;
    struct origin at;
    char *text;          /* of a scalar */
    bool quoted;         /* so neither a number nor a truth value */
    struct tree **items; /* for a map: a key, which is a scalar, then its value, and so on */
    size_t len;
    struct tree_size size;
    uint32_t height, references; /* an alias shares the tree that it names */
};

#define scoped_tree scoped(tree_release)

/* One document, with no repeated key and no tag. An empty one is TREE_NULL. Borrows `file`. */
must_check struct tree *tree_parse(const char *file, struct cursor text, struct error *err);

/* The same for one of several that share the limits. *spent is what those before it have used. */
must_check struct tree *tree_parse_next(const char *file, struct cursor text,
                                        struct tree_size *spent, struct error *err);
void tree_release(struct tree **address);

/* The value under `key`, or NULL if there is none or `map` is no map. */
const struct tree *tree_find(const struct tree *map, const char *key);

// NOLINTBEGIN(bugprone-macro-parentheses): these are names to declare
/* Over a list or a map that has been checked. NULL is an empty one. */
#define tree_foreach_item(item, list)                                                              \
    for (const struct tree *                                                                       \
             item##_in = (list),                                                                   \
            *item, *const *item##_at = item##_in ? (const void *)item##_in->items : NULL;          \
         item##_at && item##_at < (const struct tree *const *)item##_in->items + item##_in->len && \
         (item = *item##_at);                                                                      \
         item##_at++)
#define tree_foreach_entry(key, value, map)                                                        \
    tree_foreach_item (key, map)                                                                   \
        for (const struct tree *value = *++key##_at; value; value = NULL)
// NOLINTEND(bugprone-macro-parentheses)

/* Adds a place and the next step to an error that is already set. */
void error_set_origin(struct error *err, const struct origin *at, const char *hint);

/* For `return fail_at(err, &value->at, "what to do", "what is wrong", ...)`. */
#define fail_at_as(err, code, at, hint, ...)                                                       \
    (error_set(err, code, __VA_ARGS__), error_set_origin(err, at, hint), failed())
#define fail_at(err, ...) fail_at_as(err, "policy_invalid", __VA_ARGS__)
