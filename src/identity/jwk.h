/* Keys as text: public ones as JSON Web Keys (RFC 7517; RFC 7518, 6), private ones as base64. */
#pragma once

#include "base/json.h"
#include "tls/certificate.h"

/* Base64url without padding (RFC 7515, 2). Both append. Bytes have only one spelling. */
void base64url_encode(struct buf *out, struct cursor bytes);
must_check bool base64url_decode(struct buf *out, struct cursor text);

/* Whether its `kty`, and `crv` if any, are ones that an SVID can be signed with. */
bool jwk_is_known(const json_t *jwk);

/* NULL if it is malformed, or is an RSA key outside 2048 to 8192 bits. */
must_check EVP_PKEY *jwk_read(const json_t *jwk);

/* The public half. NULL for a kind of key that is not known. */
must_check json_t *jwk_write(const EVP_PKEY *key);

/* Base64 of DER, as in `x5c`. The readers give NULL, also for NULL. The writers append. */
must_check X509 *base64_read_certificate(const char *text);
must_check bool base64_write_certificate(struct buf *out, const X509 *certificate);
must_check EVP_PKEY *base64_read_private_key(const char *text);
must_check bool base64_write_private_key(struct buf *out, const EVP_PKEY *key);
