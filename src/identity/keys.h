/* The signing keys of one trust domain, in generations that overlap. Each has an X.509 authority
 * and a key for tokens. In fractions of its lifetime:
 *
 *     0     made, and in the bundle
 *     1/4   signs, once the one before has less than a quarter left
 *     1/2   the next is made
 *     3/4   signs no more
 *     1     leaves the bundle, with all that it signed
 *
 * So whoever fetches the bundle every quarter of a lifetime never meets an unknown key. */
#pragma once

#include "identity/bundle.h"

enum {
    KEYS_VERSION = 1,
    KEYS_OVERLAPS = 4, /* no SVID lasts longer than this part of an authority's lifetime */
};

struct generation {
    X509 *certificate;
    EVP_PKEY *key;
    struct token_key token_key;
    time_t expires;
};

/* Zero-initialized has no generation yet. */
struct keys {
    struct generation *generations; /* oldest first */
    size_t count;
    json_int_t sequence; /* rises with each change */
};

void keys_free(struct keys *keys);

/* As they are stored, secrets and all. Free *ret in any case. */
must_check bool keys_read(const json_t *stored, struct keys *ret, struct error *err);
must_check json_t *keys_write(const struct keys *keys);

/* Drops and adds what is due. False only if the library fails. */
must_check bool keys_rotate(struct keys *keys, const char *domain, time_t now, time_t lifetime);

/* These take keys that were rotated at `now`. */
time_t keys_next_rotation(const struct keys *keys, time_t lifetime);
const struct generation *keys_signer(const struct keys *keys, time_t now, time_t lifetime);

/* Adds the public halves. */
void keys_publish(const struct keys *keys, struct bundle *bundle);
