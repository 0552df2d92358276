#include "tls/authority.h"

#include "base/alloc.h"
#include "tls/cache.h"
#include "tls/certificate.h"

enum {
    DAY = 24 * 60 * 60,
    /* For a clock that is set back, or a guest's that differs from ours. */
    BACKDATED_DAYS = 7,
    /* Programs read their roots once, so this is how long one can run on what it read. */
    AUTHORITY_DAYS = 30,
    LEAF_DAYS = 30,
};

struct authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    char *name, *pem;
    struct cache leaves;
};

struct leaf {
    X509 *certificate;
    time_t issued;
};

static X509 *describe(const char *name, EVP_PKEY *key, time_t now, time_t days)
{
    return certificate_new(name, key, now - (time_t)BACKDATED_DAYS * DAY, now + days * DAY);
}

static void leaf_free(void *value)
{
    struct leaf *leaf = value;
    X509_free(leaf->certificate);
    free(leaf);
}

X509 *authority_leaf(struct authority *authority, const struct host *host, time_t now)
{
    struct leaf *leaf = cache_get(&authority->leaves, host->name);
    if (leaf && llabs(now - leaf->issued) < DAY)
        return leaf->certificate;

    leaf = xnew(struct leaf);
    *leaf = (struct leaf){ describe(host->name, authority->leaf_key, now, LEAF_DAYS), now };
    int type = host->kind == HOST_ADDRESS ? GEN_IPADD : GEN_DNS;
    if (!leaf->certificate || !certificate_add_name(leaf->certificate, type, host->name) ||
        !certificate_sign_leaf(leaf->certificate, "serverAuth", authority->certificate,
                               authority->key)) {
        leaf_free(leaf);
        return NULL;
    }
    cache_put(&authority->leaves, host->name, leaf);
    return leaf->certificate;
}

bool authority_renew(struct authority *authority, time_t now)
{
    scoped_buf struct buf pem = { 0 };
    scoped_certificate X509 *certificate =
        describe(authority->name, authority->key, now, AUTHORITY_DAYS);
    if (!certificate || !certificate_sign_root(certificate, authority->key) ||
        !certificate_write_pem(&pem, certificate))
        return false;
    X509_free(authority->certificate);
    free(authority->pem);
    authority->certificate = move_ptr(&certificate);
    authority->pem = buf_take(&pem);
    return true;
}

struct authority *authority_new(time_t now)
{
    struct authority *authority = xnew(struct authority);
    cache_init(&authority->leaves, AUTHORITY_MAX_LEAVES, leaf_free);
    authority->key = key_generate();
    authority->leaf_key = key_generate();
    authority->name = certificate_unique_name("Cordon sandbox CA ");
    if (!authority->key || !authority->leaf_key || !authority->name ||
        !authority_renew(authority, now))
        authority_free(move_ptr(&authority));
    return authority;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    cache_clear(&authority->leaves);
    EVP_PKEY_free(authority->key);
    EVP_PKEY_free(authority->leaf_key);
    X509_free(authority->certificate);
    free(authority->name);
    free(authority->pem);
    free(authority);
}

const char *authority_pem(const struct authority *authority)
{
    return authority->pem;
}

EVP_PKEY *authority_leaf_key(const struct authority *authority)
{
    return authority->leaf_key;
}
