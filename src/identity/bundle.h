/* What verifies the identities of one trust domain (SPIFFE Trust Domain and Bundle, 4). */
#pragma once

#include "identity/id.h"
#include "identity/jwk.h"

enum {
    BUNDLE_MAX_BYTES = 1 << 20,
    BUNDLE_MAX_KEYS = 256, /* of each use */
};

struct token_key {
    char *id;
    EVP_PKEY *key;
};

/* Zero-initialized is empty, and verifies nothing. */
struct bundle {
    X509 **authorities;
    size_t authority_count;
    struct token_key *keys;
    size_t key_count;
};

#define scoped_bundle scoped(bundle_free)

void bundle_free(struct bundle *bundle);

/* Both take a reference of their own. */
void bundle_add_authority(struct bundle *bundle, X509 *authority);
void bundle_add_key(struct bundle *bundle, const char *id, EVP_PKEY *key);

/* A file as people have them: a SPIFFE bundle, a bundle map that lists `domain`, or PEM
 * certificates. The error is bundle_invalid. Free *ret in any case. */
must_check bool bundle_parse(struct cursor text, const char *domain, struct bundle *ret,
                             struct error *err);

/* {"keys": [...]}, both ways. Entries of an unknown use or type are passed over. */
must_check bool bundle_read(const json_t *document, struct bundle *ret, struct error *err);
must_check json_t *bundle_write(const struct bundle *bundle);

/* The authorities alone. */
must_check bool bundle_write_pem(struct buf *out, const struct bundle *bundle);
