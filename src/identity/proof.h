/* What checking either kind of SVID takes and gives. */
#pragma once

#include "identity/bundle.h"
#include "identity/verify.h"

struct proof_context {
    /* The one bundle that can vouch for a trust domain; or NULL, with an error. */
    const struct bundle *(*find)(void *owner, struct cursor domain, struct error *err);
    void *owner;
    const char *audience; /* that a token must name */
    int64_t now_ms;
};

#define proof_invalid(err, ...) fail(err, "identity_invalid", __VA_ARGS__)
#define proof_expired(err, ...) fail(err, "identity_expired", __VA_ARGS__)
