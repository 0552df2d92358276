/* Writing policy files: values that stay values, and one more rule in a person's own file. */
#pragma once

#include "base/json.h"

/* Appends it on one line, in YAML's flow style, with every string quoted and in ASCII. */
void amend_write_value(struct buf *out, const json_t *value);

/* Whether a file can hold the subject of this `approved` rule, which needs all of it to be text. */
bool amend_can_write(const json_t *ruling);

/* The same rule as an author writes it, with its keys in one order. */
must_check json_t *amend_as_authored(const json_t *ruling);
void amend_write_ruling(struct buf *out, const json_t *ruling);

/* Gives `text` with the rule added to `rules`, and every other byte as it was. Fails with
 * save_refused if the file is laid out in a way that leaves no safe place. */
must_check bool amend_add_ruling(const char *file, struct cursor text, const json_t *ruling,
                                 struct buf *out, struct error *err);
