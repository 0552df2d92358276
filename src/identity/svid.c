#include "identity/svid.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "credential/encode.h"
#include "policy/address.h"

enum {
    BACKDATED_SECONDS = 5 * 60, /* for a peer whose clock is behind ours */
    SECURITY_LEVEL = 2,         /* no RSA under 2048 bits, and no SHA-1 */
    MAX_INTERMEDIATES = 8,
};

X509 *svid_make_authority(const char *domain, EVP_PKEY *key, time_t now, time_t until)
{
    scoped_free char *name = certificate_unique_name("Cordon SPIFFE CA ");
    scoped_free char *id = xasprintf(ID_SCHEME "%s", domain);
    scoped_certificate X509 *root =
        name ? certificate_new(name, key, now - BACKDATED_SECONDS, until) : NULL;
    bool made = root && certificate_add_name(root, GEN_URI, id) && certificate_sign_root(root, key);
    return made ? move_ptr(&root) : NULL;
}

/* It has no common name, which some clients would take for a host's. */
X509 *svid_make(const struct svid_request *request, X509 *issuer, EVP_PKEY *issuer_key)
{
    scoped_certificate X509 *leaf =
        certificate_new(NULL, request->key, request->now - BACKDATED_SECONDS, request->until);
    if (!leaf || !certificate_add_name(leaf, GEN_URI, request->id))
        return NULL;
    strv_foreach (host, request->hosts) {
        struct in6_addr address;
        if (!certificate_add_name(leaf, address_parse(host, &address) ? GEN_IPADD : GEN_DNS, host))
            return NULL;
    }
    bool made = certificate_sign_leaf(leaf, "serverAuth,clientAuth", issuer, issuer_key);
    return made ? move_ptr(&leaf) : NULL;
}

/* Gives their number. *ret has them all, one after the other. */
static size_t read_uris(const X509 *leaf, struct buf *ret)
{
    size_t count = 0;
    GENERAL_NAMES *names = X509_get_ext_d2i(leaf, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type;
        const ASN1_STRING *uri = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        if (type != GEN_URI)
            continue;
        buf_add(ret, ASN1_STRING_get0_data(uri), (size_t)ASN1_STRING_length(uri));
        count++;
    }
    GENERAL_NAMES_free(names);
    return count;
}

/* 5.2. Without the extension, every usage reads as set. */
static bool check_leaf(X509 *leaf, const char *id, struct error *err)
{
    if (X509_get_extension_flags(leaf) & EXFLAG_CA)
        return proof_invalid(err, "the certificate for %.600s is an authority's", id);
    uint32_t usage = X509_get_key_usage(leaf);
    if ((usage & (KU_KEY_CERT_SIGN | KU_CRL_SIGN)) || !(usage & KU_DIGITAL_SIGNATURE))
        return proof_invalid(err,
                             "the certificate for %.600s must have the key usage "
                             "digitalSignature, and neither keyCertSign nor cRLSign",
                             id);
    return true;
}

static int64_t first_expiry_ms(STACK_OF(X509) * path)
{
    int64_t first = INT64_MAX;
    for (int i = 0; i < sk_X509_num(path); i++) {
        struct tm until;
        bool read = ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(path, i)), &until);
        first = MIN(first, read ? (int64_t)timegm(&until) * 1000 : 0);
    }
    return first;
}

/* RFC 5280, 6. Whatever the bundle lists is an anchor, though it be an intermediate. Gives an
 * X509_V_ code. */
static int validate_path(const struct bundle *bundle, X509 *leaf, STACK_OF(X509) * chain,
                         time_t now, int64_t *ret_expires_ms)
{
    int outcome = X509_V_ERR_OUT_OF_MEM;
    STACK_OF(X509) *anchors = sk_X509_new_reserve(NULL, (int)bundle->authority_count + 1);
    X509_STORE_CTX *path = X509_STORE_CTX_new();
    if (anchors && path && X509_STORE_CTX_init(path, NULL, leaf, chain) &&
        X509_STORE_CTX_set_purpose(path, X509_PURPOSE_SSL_CLIENT)) {
        for (size_t i = 0; i < bundle->authority_count; i++)
            sk_X509_push(anchors, bundle->authorities[i]);
        X509_STORE_CTX_set0_trusted_stack(path, anchors);
        X509_VERIFY_PARAM *param = X509_STORE_CTX_get0_param(path);
        X509_VERIFY_PARAM_set_flags(param, X509_V_FLAG_PARTIAL_CHAIN);
        X509_VERIFY_PARAM_set_auth_level(param, SECURITY_LEVEL);
        X509_VERIFY_PARAM_set_depth(param, MAX_INTERMEDIATES);
        X509_VERIFY_PARAM_set_time(param, now);
        outcome = X509_verify_cert(path) == 1
                      ? X509_V_OK
                      : X509_STORE_CTX_get_error(path) ?: X509_V_ERR_UNSPECIFIED;
        *ret_expires_ms = first_expiry_ms(X509_STORE_CTX_get0_chain(path));
    }
    X509_STORE_CTX_free(path);
    sk_X509_free(anchors);
    return outcome;
}

bool svid_check(const struct proof_context *context, X509 *leaf, STACK_OF(X509) * chain,
                struct caller *ret, struct error *err)
{
    scoped_buf struct buf uri = { 0 };
    size_t count = read_uris(leaf, &uri);
    if (count != 1)
        return proof_invalid(err, "the certificate has %zu URI names, and an SVID has one", count);
    struct spiffe_id id;
    const char *why;
    if (!id_parse_workload(view_of_buf(&uri), &id, &why))
        return proof_invalid(err, "the certificate's URI is no SPIFFE ID: it %s", why);
    const struct bundle *bundle = context->find(context->owner, id.domain, err);
    if (!bundle || !check_leaf(leaf, uri.data, err))
        return false;

    int64_t expires_ms = 0;
    int outcome = validate_path(bundle, leaf, chain, context->now_ms / 1000, &expires_ms);
    if (outcome == X509_V_ERR_CERT_HAS_EXPIRED)
        return proof_expired(err, "the certificate for %.600s, or its authority, has expired",
                             uri.data);
    if (outcome != X509_V_OK)
        return proof_invalid(err, "its trust domain's bundle does not vouch for %.600s: %s",
                             uri.data, X509_verify_cert_error_string(outcome));
    *ret = (struct caller){ buf_take(&uri), expires_ms };
    return true;
}
