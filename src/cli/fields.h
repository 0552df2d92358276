/* One object, laid out for people: a label and a value on each line. */
#pragma once

#include "base/json.h"

struct field {
    const char *label;
    const char *key, *inner_key;
    void (*add)(struct buf *out, const json_t *value); /* appends lines of escaped text */
    bool is_state;
};

/* For standard output. Leaves out what is absent or empty. */
void fields_add(struct buf *out, const json_t *object, const struct field *fields, size_t count);

/* Prints the node's answer about a sandbox, and gives the exit status. */
int fields_fetch(const char *sandbox, const char *path, bool json,
                 void (*lay_out)(struct buf *out, const json_t *answer));
