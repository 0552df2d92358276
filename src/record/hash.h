/* SHA-256, without the start-up of OpenSSL's providers: see policy/policy.c. */
#pragma once

#include "base/cursor.h"

struct hash {
    uint8_t bytes[32];
};

enum {
    HASH_HEX = 2 * sizeof(struct hash),
};

struct hash_text {
    char hex[HASH_HEX + 1];
};

struct hash hash_of(struct cursor bytes);

/* HMAC (RFC 2104) of `purpose`, a NUL and `bytes`. */
struct hash hash_keyed(const struct hash *key, const char *purpose, struct cursor bytes);

/* In constant time. */
bool hash_equal(const struct hash *a, const struct hash *b);

struct hash_text hash_to_text(const struct hash *hash);
must_check bool hash_from_text(const char *hex, struct hash *ret); /* `hex` may be NULL */

/* `len` bytes, from twice as many lower-case digits. */
must_check bool cursor_hex(struct cursor *in, uint8_t *ret, size_t len);

/* Of more bytes than are at hand at once. hasher_peek leaves it as it was. */
struct hasher;
must_check struct hasher *hasher_new(void); /* to free() */
void hasher_add(struct hasher *hasher, struct cursor bytes);
struct hash hasher_peek(const struct hasher *hasher);

/* Of `bytes` and then `last`, for messages that mostly start as the one before did: the blocks that
 * they share are not hashed again. `memory` may be NULL. */
struct hash_memory;
must_check struct hash_memory *hash_memory_new(void); /* to free() */
struct hash hash_joined(struct hash_memory *memory, struct cursor bytes, const struct hash *last);
