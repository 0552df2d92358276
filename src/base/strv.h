/* A list of owned strings. Zero-initialized is empty. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

struct strv {
    char **items; /* followed by NULL, once anything was added */
    size_t len;
};

#define scoped_strv scoped(strv_free)

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare
#define strv_foreach(item, list)                                                                   \
    for (char **item##_at = (list)->items, *item; item##_at && (item = *item##_at); item##_at++)
// NOLINTEND(bugprone-macro-parentheses)

void strv_free(struct strv *list);
void strv_add(struct strv *list, const char *text);
void strv_add_owned(struct strv *list, char *text);
void strv_add_all(struct strv *list, const struct strv *more);
void strv_add_words(struct strv *list, const char *const *words); /* up to a NULL */
bool strv_contains(const struct strv *list, const char *text);

/* Whether a list of NAME=VALUE has one with the name of `variable`. */
bool strv_sets(const struct strv *env, const char *variable);

/* Sorts bytewise, so a directory comes before what it holds, and drops repeats. */
void strv_sort_unique(struct strv *list);

/* A list as a field of a message. cursor_strv appends. */
void buf_put_strv(struct buf *buf, const struct strv *list);
must_check bool cursor_strv(struct cursor *in, struct strv *list);
