/* Reading a tree by tables of keys, with errors that say where and suggest what. Each function
 * takes `key`, the name under which the value was written, for its messages. */
#pragma once

#include "policy/tree.h"

typedef bool schema_reader(const char *key, const struct tree *value, void *target,
                           struct error *err);

/* A table ends with an empty row. */
struct schema_key {
    const char *name;
    schema_reader *read; /* NULL for a key that is known but not enforced, and so refused */
};

/* Null counts as an empty map or list. */
must_check bool schema_map(const char *key, const struct tree *value, const struct schema_key *keys,
                           void *target, struct error *err);
must_check bool schema_list(const char *key, const struct tree *value, schema_reader *read,
                            void *target, struct error *err);

/* A map whose keys the author chooses. */
typedef bool schema_entry_reader(const struct tree *name, const struct tree *value, void *target,
                                 struct error *err);
must_check bool schema_entries(const char *key, const struct tree *value, schema_entry_reader *read,
                               void *target, struct error *err);

must_check bool schema_text(const char *key, const struct tree *value, struct error *err);
must_check bool schema_bool(const char *key, const struct tree *value, bool *ret,
                            struct error *err);
must_check bool schema_number(const char *key, const struct tree *value, uint64_t min, uint64_t max,
                              uint64_t *ret, struct error *err);

/* The index of the value, in any letter case, among `words`, which ends with NULL. */
must_check bool schema_word(const char *key, const struct tree *value, const char *const *words,
                            size_t *ret, struct error *err);

/* Text with no space at either end, and no control or other invisible character. */
must_check bool schema_visible(const char *key, const struct tree *value, struct error *err);

/* Absolute, or starting with `~/` or `./`, and without `..`. */
must_check bool schema_path(const char *key, const struct tree *value, struct error *err);

/* Text for people, such as a description: checked and dropped. */
schema_reader schema_label;

/* For a target that is JSON: the first two append to an array, and the third sets `key`. */
schema_reader schema_add_text, schema_add_port, schema_set_bool;

/* Always false: the error policy_unsupported, about `what` and its `name`. */
must_check bool schema_unsupported(const struct origin *at, const char *what, const char *name,
                                   struct error *err);
