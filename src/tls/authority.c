#include "tls/authority.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "tls/cache.h"
#include "tls/pem.h"

enum {
    DAY = 24 * 60 * 60,
    /* For a clock that is set back, or a guest's that differs from ours. */
    BACKDATED_DAYS = 7,
    /* Programs read their roots once, so this is how long one can run without reading them again.
     */
    AUTHORITY_DAYS = 30,
    LEAF_DAYS = 30,
    SERIAL_BITS = 127, /* positive, and within 20 octets (RFC 5280, 4.1.2.2) */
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

struct extension {
    int nid;
    const char *value;
};

/* Strict verifiers insist on the key identifiers and usages (RFC 5280, 4.2.1.1 to 4.2.1.3). */
static const struct extension of_authority[] = {
    { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
    { NID_key_usage, "critical,keyCertSign,cRLSign" },
    { NID_subject_key_identifier, "hash" },
    { 0 },
};
static const struct extension of_leaf[] = {
    { NID_basic_constraints, "critical,CA:FALSE" },
    { NID_key_usage, "critical,digitalSignature" },
    { NID_ext_key_usage, "serverAuth" },
    { NID_subject_key_identifier, "hash" },
    { NID_authority_key_identifier, "keyid:always" },
    { 0 },
};

static bool set_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool set = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return set;
}

static bool add_to_subject(X509 *certificate, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_ASC,
                                      (const uint8_t *)text, -1, -1, 0);
}

/* A name too long to be the common name is in subjectAltName alone, where clients look. */
static bool describe(X509 *certificate, const char *name, EVP_PKEY *key, time_t now, int days)
{
    return X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
           add_to_subject(certificate, NID_organizationName, "Cordon") &&
           (strlen(name) > ub_common_name || add_to_subject(certificate, NID_commonName, name)) &&
           ASN1_TIME_adj(X509_getm_notBefore(certificate), now, -BACKDATED_DAYS, 0) &&
           ASN1_TIME_adj(X509_getm_notAfter(certificate), now, days, 0) &&
           X509_set_pubkey(certificate, key);
}

static bool sign(const struct authority *authority, X509 *issuer, X509 *certificate,
                 const struct extension *extensions)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *row = extensions; row->nid; row++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, row->nid, row->value);
        bool added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added)
            return false;
    }
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           X509_sign(certificate, authority->key, EVP_sha256()) > 0;
}

static bool add_host(X509 *certificate, const struct host *host)
{
    int type = host->kind == HOST_ADDRESS ? GEN_IPADD : GEN_DNS;
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, host->name, 0);
    bool added = names && name && sk_GENERAL_NAME_push(names, move_ptr(&name)) &&
                 X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
    GENERAL_NAME_free(name);
    GENERAL_NAMES_free(names);
    return added;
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
    *leaf = (struct leaf){ X509_new(), now };
    if (!leaf->certificate ||
        !describe(leaf->certificate, host->name, authority->leaf_key, now, LEAF_DAYS) ||
        !add_host(leaf->certificate, host) ||
        !sign(authority, authority->certificate, leaf->certificate, of_leaf)) {
        leaf_free(leaf);
        return NULL;
    }
    cache_put(&authority->leaves, host->name, leaf);
    return leaf->certificate;
}

bool authority_renew(struct authority *authority, time_t now)
{
    uint8_t *der = NULL;
    X509 *certificate = X509_new();
    bool made = certificate &&
                describe(certificate, authority->name, authority->key, now, AUTHORITY_DAYS) &&
                sign(authority, certificate, certificate, of_authority);
    int len = made ? i2d_X509(certificate, &der) : 0;
    if (len <= 0) {
        X509_free(certificate);
        return false;
    }
    struct buf pem = { 0 };
    pem_write(&pem, (struct cursor){ (const char *)der, (size_t)len });
    OPENSSL_free(der);
    X509_free(authority->certificate);
    free(authority->pem);
    authority->certificate = certificate;
    authority->pem = buf_take(&pem);
    return true;
}

/* Its name is its own, since verifiers find an issuer by name and may know another sandbox's. */
static char *make_name(void)
{
    uint8_t id[8];
    char hex[2 * sizeof id + 1];
    if (RAND_bytes(id, sizeof id) != 1)
        return NULL;
    text_hex(hex, id, sizeof id);
    return xasprintf("Cordon sandbox CA %s", hex);
}

struct authority *authority_new(time_t now)
{
    struct authority *authority = xnew(struct authority);
    cache_init(&authority->leaves, AUTHORITY_MAX_LEAVES, leaf_free);
    authority->key = EVP_EC_gen(SN_X9_62_prime256v1);
    authority->leaf_key = EVP_EC_gen(SN_X9_62_prime256v1);
    authority->name = make_name();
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
