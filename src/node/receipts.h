/* A sandbox's receipts: a hash chain that only the node can extend. docs/audit.md has the
 * format.
 *
 * A signature would cost a launch more than it has to spare. So a receipt is stored with a seal,
 * which takes a microsecond, and is signed when it leaves the node, if that seal holds. */
#pragma once

#include "base/json.h"
#include "node/receipts_key.h"

/* Stores the record and its next receipt, which gets its place in the chain here, all or nothing.
 * A `recipe` is stored too; NULL keeps the last. It extends a chain that was tampered with, which
 * stays evident. An `end` without `audit` gets the head that the log's files have; and
 * one that fails for a full disk is tried again until it is stored. */
must_check bool receipts_commit(struct node *node, json_t *record, const json_t *recipe,
                                json_t *receipt, struct error *err);

/* A chain begins with a launch, or else has lost its start; unless the recipe has this member. */
#define RECIPE_FOUNDLING "foundling"

/* Fails with RECEIPTS_BROKEN unless that receipt and the recipe are what the node last stored. Any
 * other code says nothing about them. With a receipt, *ret_edited says whether the record
 * is not. */
must_check json_t *receipts_last(struct node *node, const char *name, bool *ret_edited,
                                 struct error *err);
#define RECEIPTS_BROKEN "receipts_broken"

/* Adds an event, as audit_note takes it, to the log of a sandbox that does not run. */
must_check bool receipts_note(struct node *node, const json_t *record, const json_t *note,
                              struct error *err);

/* All that `cordond verify ...` does. */
int receipts_verify_main(char **words);
