/* Who a caller from outside is, by its X.509-SVID or JWT-SVID, for one sandbox's listeners. */
#pragma once

#include <openssl/ssl.h>

#include "base/cursor.h"
#include "base/error.h"

struct verifier;

struct caller {
    char *id;           /* a well-formed SPIFFE ID, to free() */
    int64_t expires_ms; /* by CLOCK_REALTIME: from then on the proof is worth nothing */
};

enum caller_proof {
    CALLER_ABSENT,
    CALLER_VERIFIED,
    CALLER_INVALID,
};

/* For the sandbox `id`, which is the audience that a token must name. It trusts nobody yet. */
must_check struct verifier *verifier_new(const char *id);

/* Takes the sandbox's own SVID and the bundles, all or nothing. `delivery` is three strings: the
 * key and the certificate as base64 DER, then JSON {TRUST_DOMAIN: bundle, or why there is none}. */
must_check bool verifier_load(struct verifier *verifier, struct cursor delivery, struct error *err);

/* Changes with the bundles. Whatever was verified before must then be checked again. */
unsigned verifier_generation(const struct verifier *verifier);

/* As tls_accept, offering HTTP/2 and HTTP/1.1. It presents the sandbox's SVID and asks for the
 * client's, but a bad or missing one does not fail the handshake. No session is ever resumed. */
must_check SSL *verifier_accept(struct verifier *verifier);

/* The client's end of that, with no protocol offered. Whoever answers is yet to be checked. */
must_check SSL *verifier_connect(struct verifier *verifier);

/* The errors have the code identity_invalid or identity_expired. A message may quote a well-formed
 * SPIFFE ID, and nothing else of the caller's. *ret is set only on success. */

/* At any time after the handshake, by the present bundles. Validates the chain each time. */
must_check enum caller_proof verifier_check_peer(struct verifier *verifier, const SSL *ssl,
                                                 struct caller *ret, struct error *err);

/* `token` is what follows "Bearer ". One that was seen lately costs a hash. */
must_check bool verifier_check_token(struct verifier *verifier, struct cursor token,
                                     struct caller *ret, struct error *err);
