/* A sandbox's record (docs/api.md), and the receipts that are made from it. */
#pragma once

#include "node/node.h"

/* A number in its "policy" or "enforced". */
static inline json_int_t record_number(const json_t *record, const char *part, const char *member)
{
    return json_get_integer(json_object_get(record, part), member);
}

static inline const char *record_digest(const json_t *record)
{
    return json_get_string(json_object_get(record, "policy"), "digest") ?: "";
}

/* Whether there is such a sandbox is for the caller to see: *ret is NULL if not. */
must_check bool record_load(struct node *node, const char *name, json_t **ret, struct error *err);

/* For a change that is stored first: makes `record`, which others hold too, the same as `next`. */
void record_replace(json_t *record, json_t *next);

/* A receipt's common members. */
must_check json_t *record_receipt(const json_t *record, const char *kind, json_int_t time);

/* Takes in what a supervisor says that it enforces, as in SUPERVISOR_LOADED or SUPERVISOR_ENDED. */
void record_enforced(json_t *record, const json_t *said);

/* What the supervisor left in its file, as in SUPERVISOR_ENDED; or NULL. */
must_check json_t *record_last_words(const struct node *node, const json_t *record);

/* {reason, error}: why the node ends a sandbox. */
must_check json_t *record_verdict(const char *reason, const struct error *why);

/* The same as the body of a SUPERVISOR_STOP. */
void buf_put_verdict(struct buf *out, const char *reason, const struct error *why);

/* Stores it as stopped, with the end receipt. `said` is NULL for a supervisor that has vanished,
 * `verdict` for one that was not condemned, and `recipe` to leave the stored one. */
must_check bool record_close(struct node *node, json_t *record, const json_t *recipe,
                             const json_t *said, const json_t *verdict, struct error *err);

/* How a node proves itself to this sandbox's supervisor. */
must_check bool record_proof(struct node *node, const char *id, uint8_t *ret, struct error *err);
