/* What of a receipt is hashed, and the node's signatures (Ed25519, RFC 8032). No I/O. */
#pragma once

#include "base/json.h"
#include "record/hash.h"

#define SIGNED_RECEIPT "cordon receipt 2"
#define KEY_PREFIX "ed25519:"

enum {
    UNSIGNED_RECEIPT_VERSION = 1,
    SIGNED_RECEIPT_VERSION = 2,
};

/* Of its canonical JSON, without the `signature`. */
struct hash receipt_hash(const json_t *receipt);

/* Moves `last` on by one receipt. One that is unsigned does not name what it follows, so that goes
 * into the hash here. */
void receipt_advance(struct hash *last, const json_t *receipt);

/* A private key is any 32 bytes. These three start OpenSSL, which takes milliseconds. What is
 * signed is `purpose`, a NUL and the hash; a signature is in hex. */
must_check bool signature_public_key(const struct hash *private_key, struct hash *ret);
must_check json_t *signature_make(const struct hash *private_key, const char *purpose,
                                  const struct hash *hash);
bool signature_holds(const struct hash *public_key, const char *purpose, const struct hash *hash,
                     const char *signature);

/* KEY_PREFIX and hex. */
must_check json_t *public_key_to_json(const struct hash *key);
must_check bool public_key_from_text(struct cursor text, struct hash *ret);
