/* Lists, laid out for people. */
#pragma once

#include "base/json.h"

struct column {
    const char *title;
    void (*add)(struct buf *out, const json_t *row); /* appends escaped text */
    const char *key;                                 /* or the member to show as it is */
};

/* `rows` is an array. */
void table_add(struct buf *out, const json_t *rows, const struct column *columns, size_t across);

/* Prints the node's list at `path` (see struct call), and gives the exit status. */
int table_fetch(const char *sandbox, const char *path, const struct column *columns, size_t across,
                bool json);
