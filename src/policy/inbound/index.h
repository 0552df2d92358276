/* Finds, among many patterns, the few that a text could match: those whose literal start it has,
 * letter case apart. That takes one binary search, however many there are. */
#pragma once

#include "base/cursor.h"

enum {
    INDEX_KEY_BYTES = 256, /* what lies beyond them is not looked at */
};

struct index_item {
    char *key;
    size_t len, order;
    void *value;
    const struct index_item *parent; /* the nearest one before it whose key starts this one's */
};

/* Zero-initialized is empty. */
struct index {
    struct index_item *items;
    size_t count;
};

/* A key or a text is `head`, then a colon and `tail` if that has data. */
void index_add(struct index *index, struct cursor head, struct cursor tail, void *value);

/* After the last addition, and before the first search. */
void index_seal(struct index *index);

/* The item with the longest key that starts the text, or NULL. Its parents are all the others. */
const struct index_item *index_find(const struct index *index, struct cursor head,
                                    struct cursor tail);

void index_free(struct index *index, void (*free_value)(void *value));
