/* JWT-SVIDs. Sections are those of the JWT-SVID standard. */
#pragma once

#include "identity/proof.h"

enum {
    JWT_MAX_BYTES = 16 << 10,
};

/* Appends a token with these claims, signed by ES256. False only if the library fails. */
must_check bool jwt_make(struct buf *out, const json_t *claims, const struct token_key *key);

must_check bool jwt_check(const struct proof_context *context, struct cursor token,
                          struct caller *ret, struct error *err);
