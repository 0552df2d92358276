#include "identity/bundle.h"

#include <openssl/err.h>

#include "base/alloc.h"
#include "base/text.h"
#include "credential/encode.h"
#include "tls/pem.h"

#define USE_X509 "x509-svid"
#define USE_JWT "jwt-svid"
#define invalid(err, ...) fail(err, "bundle_invalid", __VA_ARGS__)

void bundle_free(struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->authority_count; i++)
        X509_free(bundle->authorities[i]);
    for (size_t i = 0; i < bundle->key_count; i++) {
        free(bundle->keys[i].id);
        EVP_PKEY_free(bundle->keys[i].key);
    }
    free(bundle->authorities);
    free(bundle->keys);
    *bundle = (struct bundle){ 0 };
}

void bundle_add_authority(struct bundle *bundle, X509 *authority)
{
    X509_up_ref(authority);
    bundle->authorities =
        xreallocarray(bundle->authorities, bundle->authority_count + 1, sizeof(X509 *));
    bundle->authorities[bundle->authority_count++] = authority;
}

void bundle_add_key(struct bundle *bundle, const char *id, EVP_PKEY *key)
{
    EVP_PKEY_up_ref(key);
    bundle->keys = xreallocarray(bundle->keys, bundle->key_count + 1, sizeof *bundle->keys);
    bundle->keys[bundle->key_count++] = (struct token_key){ xstrdup(id), key };
}

/* `number` counts the file's entries from 1. */
static bool admit_authority(struct bundle *bundle, X509 *authority, size_t number,
                            struct error *err)
{
    const EVP_PKEY *key = authority ? X509_get0_pubkey(authority) : NULL;
    if (!key)
        return invalid(err, "entry %zu holds no certificate that can be read", number);
    if (X509_check_ca(authority) != 1)
        return invalid(err, "entry %zu is not the certificate of an authority", number);
    scoped_json json_t *jwk = jwk_write(key);
    if (!jwk)
        return invalid(err, "entry %zu has a key that is not RSA, P-256, P-384 or P-521", number);
    if (bundle->authority_count == BUNDLE_MAX_KEYS)
        return invalid(err, "it has more than %d authorities", BUNDLE_MAX_KEYS);
    bundle_add_authority(bundle, authority);
    return true;
}

/* X509-SVID, 6.2: an entry without x5c is passed over, and so are further certificates in one. */
static bool read_authority(struct bundle *bundle, const json_t *jwk, size_t number,
                           struct error *err)
{
    const json_t *first = json_array_get(json_object_get(jwk, "x5c"), 0);
    scoped_certificate X509 *authority = base64_read_certificate(json_string_value(first));
    return !first || admit_authority(bundle, authority, number, err);
}

static bool read_key(struct bundle *bundle, const json_t *jwk, size_t number, struct error *err)
{
    const char *id = json_get_string(jwk, "kid");
    if (!id || !id[0])
        return invalid(err, "entry %zu has no `kid`", number);
    scoped_key EVP_PKEY *key = jwk_read(jwk);
    if (!key)
        return invalid(err, "entry %zu is a malformed key, or RSA outside 2048 to 8192 bits",
                       number);
    if (bundle->key_count == BUNDLE_MAX_KEYS)
        return invalid(err, "it has more than %d keys for tokens", BUNDLE_MAX_KEYS);
    bundle_add_key(bundle, id, key);
    return true;
}

bool bundle_read(const json_t *document, struct bundle *ret, struct error *err)
{
    const json_t *keys = json_object_get(document, "keys");
    if (!json_is_array(keys))
        return invalid(err, "it has no list of `keys`");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *jwk = json_array_get(keys, i);
        const char *use = jwk_is_known(jwk) ? json_get_string(jwk, "use") ?: "" : "";
        if ((strcmp(use, USE_X509) == 0 && !read_authority(ret, jwk, i + 1, err)) ||
            (strcmp(use, USE_JWT) == 0 && !read_key(ret, jwk, i + 1, err)))
            return false;
    }
    return true;
}

static bool parse_json(struct cursor text, const char *domain, struct bundle *ret,
                       struct error *err)
{
    /* spiffe_sequence may use all of 64 bits, which jansson's integers do not have. */
    json_error_t fault;
    scoped_json json_t *document =
        json_loadb(text.data, text.len, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault);
    if (!document)
        return invalid(err, "it is not JSON at line %d, or repeats a name there", fault.line);
    const json_t *map = json_object_get(document, "trust_domains");
    if (map && !json_object_get(map, domain))
        return invalid(err, "it is a bundle map that does not list %s", domain);
    return bundle_read(map ? json_object_get(map, domain) : document, ret, err);
}

static bool parse_pem(struct cursor text, struct bundle *ret, struct error *err)
{
    scoped_buf struct buf der = { 0 };
    struct pem pem = { .rest = text };
    while (pem_next(&pem, &der)) {
        scoped_certificate X509 *authority = certificate_parse(view_of_buf(&der));
        if (!admit_authority(ret, authority, ret->authority_count + 1, err))
            return false;
    }
    if (pem.fault)
        return invalid(err, "in entry %zu, %s", ret->authority_count + 1, pem.fault);
    return ret->authority_count > 0 || invalid(err, "it is neither a SPIFFE bundle nor PEM");
}

bool bundle_parse(struct cursor text, const char *domain, struct bundle *ret, struct error *err)
{
    cursor_take(&text, UTF8_BOM);
    struct cursor start = cursor_trimmed(text);
    bool parsed =
        cursor_take(&start, "{") ? parse_json(text, domain, ret, err) : parse_pem(text, ret, err);
    ERR_clear_error();
    return parsed;
}

static bool write_entry(json_t *keys, const char *use, const EVP_PKEY *key, const char *name,
                        json_t *value)
{
    json_t *jwk = jwk_write(key);
    json_object_set_new(jwk, "use", json_string(use));
    json_object_set_new(jwk, name, value);
    return json_array_append_new(keys, jwk) == 0;
}

json_t *bundle_write(const struct bundle *bundle)
{
    scoped_json json_t *keys = json_array();
    for (size_t i = 0; i < bundle->authority_count; i++) {
        scoped_buf struct buf text = { 0 };
        const X509 *authority = bundle->authorities[i];
        if (!base64_write_certificate(&text, authority) ||
            !write_entry(keys, USE_X509, X509_get0_pubkey(authority), "x5c",
                         json_pack("[s]", text.data)))
            return NULL;
    }
    for (size_t i = 0; i < bundle->key_count; i++)
        if (!write_entry(keys, USE_JWT, bundle->keys[i].key, "kid",
                         json_string(bundle->keys[i].id)))
            return NULL;
    return json_pack("{s:O}", "keys", keys);
}

bool bundle_write_pem(struct buf *out, const struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->authority_count; i++)
        if (!certificate_write_pem(out, bundle->authorities[i]))
            return false;
    return true;
}
