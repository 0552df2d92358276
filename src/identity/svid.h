/* X.509-SVIDs. Sections are those of the X509-SVID standard.
 *
 * A certificate's subject and DNS names say nothing of who calls. Clocks get no leeway, here or for
 * tokens. */
#pragma once

#include "identity/proof.h"

/* Self-signed, for a trust domain. NULL only if the library fails. */
must_check X509 *svid_make_authority(const char *domain, EVP_PKEY *key, time_t now, time_t until);

struct svid_request {
    const char *id;
    const struct strv *hosts; /* DNS names and IP addresses, for clients that know no SPIFFE */
    EVP_PKEY *key;
    time_t now, until;
};

must_check X509 *svid_make(const struct svid_request *request, X509 *issuer, EVP_PKEY *issuer_key);

/* `chain` is what the client sent after `leaf`, or NULL. */
must_check bool svid_check(const struct proof_context *context, X509 *leaf, STACK_OF(X509) * chain,
                           struct caller *ret, struct error *err);
