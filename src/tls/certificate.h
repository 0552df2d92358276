/* Making certificates. Each step is false only if the library fails. */
#pragma once

#include <openssl/x509v3.h>

#include "base/buf.h"
#include "base/cursor.h"

#define scoped_certificate scoped(certificate_release)
#define scoped_key scoped(key_release)

static inline void certificate_release(X509 **certificate)
{
    X509_free(*certificate);
}

static inline void key_release(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

/* P-256, or NULL. */
must_check EVP_PKEY *key_generate(void);

/* Unsigned, with a random serial number; or NULL. `name` is its common name, and may be NULL. */
must_check X509 *certificate_new(const char *name, EVP_PKEY *key, time_t from, time_t until);

/* Adds to its subjectAltName. `type` is GEN_DNS, GEN_IPADD or GEN_URI. */
must_check bool certificate_add_name(X509 *certificate, int type, const char *name);

/* Adds the extensions of an authority that signs only leaves, and signs it with its own key. */
must_check bool certificate_sign_root(X509 *certificate, EVP_PKEY *key);

/* The same for a leaf. `usage` is its extendedKeyUsage. */
must_check bool certificate_sign_leaf(X509 *certificate, const char *usage, X509 *issuer,
                                      EVP_PKEY *issuer_key);

/* `stem` and random digits, or NULL: verifiers find an issuer or a key by its name. */
must_check char *certificate_unique_name(const char *stem);

/* DER, with nothing left over; or NULL. */
must_check X509 *certificate_parse(struct cursor der);

/* Both append. */
must_check bool certificate_write_der(struct buf *out, const X509 *certificate);
must_check bool certificate_write_pem(struct buf *out, const X509 *certificate);
