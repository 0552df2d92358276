/* The node as the SPIFFE authority of a trust domain. Its keys are made when they are first needed,
 * and are in memory only while they are used. */
#pragma once

#include "identity/keys.h"
#include "node/node.h"

struct signer {
    struct keys keys;
    const struct generation *current;
    char *domain;
    time_t now, lifetime;
    bool rotated; /* by opening it: the bundle is new */
};

#define scoped_signer scoped(signer_close)

/* For the trust domain of `id`, an ID or a prefix. What is due is rotated, and on the disk before
 * it signs anything. `settings` is the identity section. Close *ret in any case. */
must_check bool signer_open(struct node *node, const json_t *settings, const char *id,
                            struct signer *ret, struct error *err);
void signer_close(struct signer *signer);

struct svid {
    X509 *certificate;
    EVP_PKEY *key;
};

#define scoped_svid scoped(svid_free)
void svid_free(struct svid *svid);

/* `seconds` is at most the lifetime over KEYS_OVERLAPS. Free *ret in any case. */
must_check bool signer_certify(const struct signer *signer, const char *id,
                               const struct strv *hosts, time_t seconds, struct svid *ret,
                               struct error *err);
must_check bool signer_write_token(const struct signer *signer, const char *id,
                                   const json_t *audiences, time_t seconds, struct buf *out,
                                   struct error *err);

/* The SPIFFE bundle. Its authorities are appended to `pem`, if that is given. */
must_check json_t *signer_bundle(const struct signer *signer, struct buf *pem, struct error *err);

/* Always false: the error identity_failed, for when OpenSSL could not `act`. */
bool signer_fail(const char *act, struct error *err);
