/* Lists, laid out for people. A terminal's are made to fit it, and a pipe gets every cell whole. */
#pragma once

#include "base/json.h"

enum fit {
    FIT_WHOLE, /* people type it, so it is folded only when nothing else is left to give */
    FIT_FOLD,  /* goes on in the next line */
    FIT_CUT,   /* ends in "..." */
};

struct column {
    const char *title;                               /* NULL in a list without a heading */
    void (*add)(struct buf *out, const json_t *row); /* appends escaped text */
    const char *key;                                 /* or the member to show as it is */
    enum fit fit;
    unsigned spare; /* the highest is the first to be left out, and 0 never is */
    bool is_state;  /* it is coloured by its first word */
};

struct table {
    const struct column *columns;
    size_t across;
    const char *empty; /* what a terminal is told in place of a table without rows */
};

#define TABLE(columns, empty)                                                                      \
    {                                                                                              \
        columns, ARRAY_LEN(columns), empty                                                         \
    }

/* Rows as they are gathered. It keeps only their text. Set the first two members. */
struct sheet {
    const struct table *table;
    bool json;
    struct strv cells; /* row by row; with `json`, one for each */
};

void sheet_add(struct sheet *sheet, const json_t *row);
void sheet_report(const struct sheet *sheet);
void sheet_free(struct sheet *sheet);

/* Prints the array `rows`. */
void table_report(const struct table *table, const json_t *rows, bool json);

/* Prints the node's list at `path` (see struct call), and gives the exit status. */
int table_fetch(const struct table *table, const char *sandbox, const char *path, bool json);
