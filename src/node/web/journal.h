/* What has happened on the node, in order. Each entry is committed with the change that it tells
 * of, so a crash can neither lose nor repeat one. An entry is an event of docs/openapi.yaml, less
 * its id. It holds nothing that a workload or a caller wrote, and outlasts its sandbox.
 *
 * Audit events stay in their logs. An entry only gives them their place in the order, before its
 * own event if it has one: `logs` is [{name, id, after, last}], ranges of sequence numbers. Those
 * of running sandboxes are entered only while someone follows them. */
#pragma once

#include "node/node.h"
#include "record/hash.h"

#define SANDBOX_STARTED "sandbox.started"
#define SANDBOX_REVISED "sandbox.revised"
#define SANDBOX_ENDED "sandbox.ended"
#define SANDBOX_REMOVED "sandbox.removed"
#define APPROVAL_RAISED "approval.raised"
#define APPROVAL_CHANGED "approval.changed"
#define APPROVAL_SETTLED "approval.settled"

/* Entries, for the caller to store and then to announce. */
must_check json_t *journal_of_receipt(struct node *node, const json_t *record,
                                      const json_t *receipt, const struct hash *hash);
must_check json_t *journal_of_approval(const json_t *approval, const char *type);
void journal_announce(const json_t *entry);

/* Takes a sandbox out of the store. */
must_check bool journal_remove(struct node *node, const json_t *record, struct error *err);

/* Enter the audit events that are new: of one sandbox, and of all that run. */
void journal_note_log(struct node *node, const json_t *record);
void journal_note_logs(struct node *node);
