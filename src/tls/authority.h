/* A sandbox's certificate authority. Its key is made here, is never written out, and ends with the
 * process. */
#pragma once

#include <openssl/x509.h>

#include "policy/host.h"

enum {
    AUTHORITY_MAX_LEAVES = 256,
};

struct authority;

/* NULL only if the library fails. */
must_check struct authority *authority_new(time_t now);
void authority_free(struct authority *authority);

/* Dates its certificate from `now`. The key and the name stay, so old and new vouch for the same
 * leaves. A failure changes nothing. */
must_check bool authority_renew(struct authority *authority, time_t now);

/* Borrowed until it is renewed. */
const char *authority_pem(const struct authority *authority);

/* A server's certificate for the name or address, good for days either side of `now`, or NULL.
 * Borrowed until the next call. All of them are for one key, which is not the authority's own. */
X509 *authority_leaf(struct authority *authority, const struct host *host, time_t now);
EVP_PKEY *authority_leaf_key(const struct authority *authority);
