/* How receipts lie in the store. Each has a seal, an HMAC by which the node knows it for its own;
 * and the sandbox's row has the sealed head of their chain, so that none can go missing. */
#pragma once

#include "node/store.h"
#include "record/chain.h"

struct head {
    json_int_t count;          /* of receipts */
    json_int_t unsigned_count; /* the first so many are from a release that did not sign */
    struct hash last;          /* see receipt_advance */
    struct hash last_alone;    /* the receipt_hash of the last */
    struct hash recipe, row;   /* of STORE_RECIPE and STORE_ROW, each with its NUL */
    struct chain_link audit;   /* the last event that the node knows of */
    bool broken;               /* the node has found the store changed behind its back */
};

struct stored_head {
    struct head head;
    bool has_row, sealed; /* without both, `head` is zero */
};

must_check bool head_load(struct store *store, const struct hash *key, const json_t *record,
                          struct stored_head *ret, struct error *err);

/* Which of the things that a sealed head vouches for are as the node stored them. */
struct head_match {
    bool recipe, row;
};

must_check bool head_compare(struct store *store, const char *name, const struct head *head,
                             struct head_match *ret, struct error *err);

/* As the store keeps it; and for an export, without the seal. */
must_check char *head_seal(const struct hash *key, const json_t *record, const struct head *head);
must_check json_t *head_to_json(const struct head *head);

/* Gives a head to each sandbox that has only unsigned receipts. */
must_check bool heads_adopt_unsigned(struct store *store, const struct hash *key,
                                     struct error *err);

/* As the store keeps it, with the member `seal`. *ret_hash is its receipt_hash. */
must_check char *receipt_seal(const struct hash *key, const json_t *receipt, struct hash *ret_hash);

/* A stored receipt without its seal; as a JSON string if it is not an object. */
must_check json_t *receipt_unseal(const struct hash *key, const char *text, bool *ret_sealed);
