#include "node/identity_authority.h"

#include <openssl/err.h>
#include <sys/param.h>

#include "base/wipe.h"
#include "identity/jwt.h"
#include "identity/svid.h"
#include "node/store.h"
#include "tls/tls.h"

#define STORE_KIND "spiffe_authority" /* by trust domain */

enum {
    MAX_REFRESH_HINT = 60 * 60,
};

bool signer_fail(const char *act, struct error *err)
{
    error_set(err, "identity_failed", "cannot %s: %s", act,
              ERR_reason_error_string(ERR_peek_last_error()) ?: "OpenSSL failed");
    ERR_clear_error();
    return fail_hint(err, "check that this machine's OpenSSL has P-256 and SHA-256");
}

static bool save(struct node *node, const struct signer *signer, struct error *err)
{
    scoped_json json_t *stored = keys_write(&signer->keys);
    return (stored || signer_fail("write the authority's keys", err)) &&
           store_put(node->store, STORE_KIND, signer->domain, stored, err) &&
           store_purge(node->store, err);
}

bool signer_open(struct node *node, const json_t *settings, const char *id, struct signer *ret,
                 struct error *err)
{
    WIPE_JSON_IF(true);
    *ret = (struct signer){
        .domain = id_domain(id),
        .now = time(NULL),
        .lifetime = (time_t)json_get_integer(json_object_get(settings, "lifetimes"), "authority"),
    };
    if (!tls_init())
        return signer_fail("start OpenSSL", err);
    scoped_json json_t *stored = store_get(node->store, STORE_KIND, ret->domain, err);
    if (!stored || (!json_is_null(stored) && !keys_read(stored, &ret->keys, err)))
        return false;
    json_int_t before = ret->keys.sequence;
    if (!keys_rotate(&ret->keys, ret->domain, ret->now, ret->lifetime))
        return signer_fail("make the authority's keys", err);
    ret->current = keys_signer(&ret->keys, ret->now, ret->lifetime);
    ret->rotated = ret->keys.sequence != before;
    return !ret->rotated || save(node, ret, err);
}

void signer_close(struct signer *signer)
{
    keys_free(&signer->keys);
    free(signer->domain);
}

void svid_free(struct svid *svid)
{
    X509_free(svid->certificate);
    EVP_PKEY_free(svid->key);
}

bool signer_certify(const struct signer *signer, const char *id, const struct strv *hosts,
                    time_t seconds, struct svid *ret, struct error *err)
{
    ret->key = key_generate();
    struct svid_request request = { id, hosts, ret->key, signer->now, signer->now + seconds };
    if (ret->key)
        ret->certificate = svid_make(&request, signer->current->certificate, signer->current->key);
    return ret->certificate || signer_fail("make a certificate", err);
}

bool signer_write_token(const struct signer *signer, const char *id, const json_t *audiences,
                        time_t seconds, struct buf *out, struct error *err)
{
    json_int_t now = signer->now;
    scoped_json json_t *claims = json_pack("{s:s, s:O, s:I, s:I}", "sub", id, "aud", audiences,
                                           "iat", now, "exp", now + seconds);
    return jwt_make(out, claims, &signer->current->token_key) || signer_fail("sign a token", err);
}

json_t *signer_bundle(const struct signer *signer, struct buf *pem, struct error *err)
{
    scoped_bundle struct bundle bundle = { 0 };
    keys_publish(&signer->keys, &bundle);
    json_t *document = !pem || bundle_write_pem(pem, &bundle) ? bundle_write(&bundle) : NULL;
    if (!document) {
        signer_fail("write the bundle", err);
        return NULL;
    }
    time_t hint = MIN(signer->lifetime / KEYS_OVERLAPS / 2, MAX_REFRESH_HINT);
    json_object_set_new(document, "spiffe_sequence", json_integer(signer->keys.sequence));
    json_object_set_new(document, "spiffe_refresh_hint", json_integer(hint));
    return document;
}
