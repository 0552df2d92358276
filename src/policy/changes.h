/* How two effective policies differ, in words that a person can check. */
#pragma once

#include "policy/policy.h"

/* Each document comes with its loaded form. Gives {"widens": [TEXT], "narrows": [TEXT]}, sorted and
 * safe to print. What may do either is listed as widening. */
must_check json_t *changes_between(const json_t *old_document, const struct policy *old,
                                   const json_t *new_document, const struct policy *new);

/* The text for one of `rules` that was added. */
must_check json_t *changes_tell_ruling(const json_t *ruling);

/* Appends the key of each thing that differs and is fixed when a sandbox is made. */
void changes_fixed(const json_t *old_document, const struct policy *old, const json_t *new_document,
                   const struct policy *new, struct strv *keys);
