/* A sandbox's policy as it is stored, in a file and in the database, with the last receipt to say
 * what it must be. Nothing stored is used without that comparison. */
#pragma once

#include "node/record.h"

#define DRIFT_CODE "policy_mismatch"

struct kept {
    json_t *recipe;
    struct buf bytes; /* what was hashed */
};

void kept_free(struct kept *kept);

/* Fails with DRIFT_CODE if the file, the recipe or `record` is not as the last receipt has it, and
 * with another code if that cannot be told. Even then, if the receipts are sound, *ret has the
 * recipe, and what they say of `record` has been put right in memory; if they are not, it has lost
 * its digest. Completes a change that a crash cut short. */
must_check bool kept_load(struct node *node, json_t *record, struct kept *ret, struct error *err);

/* The file alone, against a record that is known to be right; or that of the revision before. */
must_check bool kept_read(const struct node *node, const json_t *record, struct buf *ret,
                          struct error *err);
must_check bool kept_read_previous(const struct node *node, const json_t *record,
                                   const char *digest, struct buf *ret, struct error *err);

/* The file in its place, to read; -1 unless it has the record's digest. */
must_check int kept_open(const struct node *node, const json_t *record);

/* A change of the file: staged before its receipt is committed, and installed after. */
must_check bool kept_stage(const struct node *node, const json_t *record, struct cursor bytes,
                           struct error *err);
void kept_install(const struct node *node, const json_t *record);

/* Waits for the disk, before a change is acknowledged: for the database and, given a sandbox's id,
 * for its file. */
must_check bool kept_sync(struct node *node, const char *id, struct error *err);

/* Sets DRIFT_CODE, and is false. */
bool kept_drifted(struct error *err, const json_t *record, const char *how);
bool kept_is_drift(const struct error *err);
