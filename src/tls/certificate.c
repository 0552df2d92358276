#include "tls/certificate.h"

#include <openssl/rand.h>

#include "base/alloc.h"
#include "base/text.h"
#include "tls/pem.h"

enum {
    SERIAL_BITS = 127, /* positive, and within 20 octets (RFC 5280, 4.1.2.2) */
};

/* Strict verifiers insist on the key identifiers and usages (RFC 5280, 4.2.1.1 to 4.2.1.3). */
struct extension {
    int nid;
    const char *value;
};

EVP_PKEY *key_generate(void)
{
    return EVP_EC_gen(SN_X9_62_prime256v1);
}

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
X509 *certificate_new(const char *name, EVP_PKEY *key, time_t from, time_t until)
{
    scoped_certificate X509 *certificate = X509_new();
    bool named = name && strlen(name) <= ub_common_name;
    bool made =
        certificate && X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
        add_to_subject(certificate, NID_organizationName, "Cordon") &&
        (!named || add_to_subject(certificate, NID_commonName, name)) &&
        ASN1_TIME_set(X509_getm_notBefore(certificate), from) &&
        ASN1_TIME_set(X509_getm_notAfter(certificate), until) && X509_set_pubkey(certificate, key);
    return made ? move_ptr(&certificate) : NULL;
}

bool certificate_add_name(X509 *certificate, int type, const char *text)
{
    GENERAL_NAMES *names =
        X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL) ?: GENERAL_NAMES_new();
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);
    bool added =
        names && name && sk_GENERAL_NAME_push(names, move_ptr(&name)) &&
        X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_REPLACE) == 1;
    GENERAL_NAME_free(name);
    GENERAL_NAMES_free(names);
    return added;
}

static bool sign(X509 *certificate, const struct extension *extensions, X509 *issuer, EVP_PKEY *key)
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
           X509_sign(certificate, key, EVP_sha256()) > 0;
}

bool certificate_sign_root(X509 *certificate, EVP_PKEY *key)
{
    static const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
        { 0 },
    };
    return sign(certificate, extensions, certificate, key);
}

bool certificate_sign_leaf(X509 *certificate, const char *usage, X509 *issuer, EVP_PKEY *issuer_key)
{
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, usage },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { 0 },
    };
    return sign(certificate, extensions, issuer, issuer_key);
}

char *certificate_unique_name(const char *stem)
{
    uint8_t id[8];
    char hex[2 * sizeof id + 1];
    if (RAND_bytes(id, sizeof id) != 1)
        return NULL;
    text_hex(hex, id, sizeof id);
    return xasprintf("%s%s", stem, hex);
}

X509 *certificate_parse(struct cursor der)
{
    const uint8_t *at = (const uint8_t *)der.data;
    scoped_certificate X509 *certificate = der.len > 0 ? d2i_X509(NULL, &at, (long)der.len) : NULL;
    return certificate && (const char *)at == der.data + der.len ? move_ptr(&certificate) : NULL;
}

bool certificate_write_der(struct buf *out, const X509 *certificate)
{
    uint8_t *der = NULL;
    int len = i2d_X509(certificate, &der);
    if (len > 0)
        buf_add(out, der, (size_t)len);
    OPENSSL_free(der);
    return len > 0;
}

bool certificate_write_pem(struct buf *out, const X509 *certificate)
{
    scoped_buf struct buf der = { 0 };
    if (!certificate_write_der(&der, certificate))
        return false;
    pem_write(out, buf_view(&der));
    return true;
}
