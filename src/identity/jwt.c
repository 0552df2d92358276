#include "identity/jwt.h"

#include <openssl/ecdsa.h>
#include <openssl/rsa.h>

#include "base/alloc.h"
#include "credential/encode.h"

#define LAST_SECOND 253402300799.0 /* of the year 9999 */

/* 2.1. Never `none`, an HMAC or EdDSA. */
static const struct algorithm {
    const char *name, *digest;
    int curve_bits; /* 0 for RSA */
    bool pss;
} algorithms[] = {
    { "ES256", "SHA256", 256 },     { "ES384", "SHA384", 384 },     { "ES512", "SHA512", 521 },
    { "RS256", "SHA256" },          { "RS384", "SHA384" },          { "RS512", "SHA512" },
    { "PS256", "SHA256", 0, true }, { "PS384", "SHA384", 0, true }, { "PS512", "SHA512", 0, true },
};

struct token {
    json_t *header, *claims;
    struct cursor signed_text;
    struct buf signature;
};

static void token_free(struct token *token)
{
    json_decref(token->header);
    json_decref(token->claims);
    buf_free(&token->signature);
}

/* An ECDSA signature is R and S side by side in a token (RFC 7518, 3.4), and DER to OpenSSL. */

static int half_len(const struct algorithm *algorithm)
{
    return (algorithm->curve_bits + 7) / 8;
}

static bool pair_from_der(struct buf *out, const uint8_t *der, size_t len, int half)
{
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)len);
    uint8_t *room = (uint8_t *)buf_reserve(out, 2 * (size_t)half);
    bool made = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), room, half) == half &&
                BN_bn2binpad(ECDSA_SIG_get0_s(pair), room + half, half) == half;
    buf_commit(out, made ? 2 * (size_t)half : 0);
    ECDSA_SIG_free(pair);
    return made;
}

static bool pair_to_der(struct buf *out, struct cursor bytes, int half)
{
    if (bytes.len != 2 * (size_t)half)
        return false;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn((const uint8_t *)bytes.data, half, NULL);
    BIGNUM *s = BN_bin2bn((const uint8_t *)bytes.data + half, half, NULL);
    uint8_t *der = NULL;
    int len = pair && r && s && ECDSA_SIG_set0(pair, move_ptr(&r), move_ptr(&s))
                  ? i2d_ECDSA_SIG(pair, &der)
                  : 0;
    if (len > 0)
        buf_add(out, der, (size_t)len);
    OPENSSL_free(der);
    BN_free(r);
    BN_free(s);
    ECDSA_SIG_free(pair);
    return len > 0;
}

static void write_part(struct buf *out, const json_t *object)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, object);
    base64url_encode(out, view_of_buf(&text));
}

bool jwt_make(struct buf *out, const json_t *claims, const struct token_key *key)
{
    const struct algorithm *algorithm = &algorithms[0];
    scoped_json json_t *header =
        json_pack("{s:s, s:s, s:s}", "alg", algorithm->name, "kid", key->id, "typ", "JWT");
    scoped_buf struct buf text = { 0 }, pair = { 0 };
    write_part(&text, header);
    buf_add_text(&text, ".");
    write_part(&text, claims);

    uint8_t der[80];
    size_t len = sizeof der;
    EVP_MD_CTX *signing = EVP_MD_CTX_new();
    bool made =
        signing &&
        EVP_DigestSignInit_ex(signing, NULL, algorithm->digest, NULL, NULL, key->key, NULL) == 1 &&
        EVP_DigestSign(signing, der, &len, (uint8_t *)text.data, text.len) == 1 &&
        pair_from_der(&pair, der, len, half_len(algorithm));
    EVP_MD_CTX_free(signing);
    if (made) {
        buf_printf(out, "%s.", text.data);
        base64url_encode(out, view_of_buf(&pair));
    }
    return made;
}

static json_t *read_part(struct cursor *in)
{
    struct cursor part;
    struct error unheard; /* it would quote the caller's text */
    scoped_buf struct buf text = { 0 };
    if (!cursor_until(in, '.', &part) || !base64url_decode(&text, part))
        return NULL;
    scoped_json json_t *object = json_parse(view_of_buf(&text), &unheard);
    return json_is_object(object) ? move_ptr(&object) : NULL;
}

static bool read_token(struct cursor text, struct token *ret, struct error *err)
{
    if (text.len > JWT_MAX_BYTES)
        return proof_invalid(err, "the token is longer than %d bytes", JWT_MAX_BYTES);
    struct cursor rest = text;
    ret->header = read_part(&rest);
    ret->claims = ret->header ? read_part(&rest) : NULL;
    if (!ret->claims || !base64url_decode(&ret->signature, rest))
        return proof_invalid(err, "the token is not a JWT in compact form");
    ret->signed_text = (struct cursor){ text.data, text.len - rest.len - 1 };
    return true;
}

/* 2. So no token brings its own key, by jwk, jku or x5c, nor a `crit`. */
static bool check_header(const json_t *header, const struct algorithm **ret, struct error *err)
{
    const char *type = json_get_string(header, "typ"), *name = json_get_string(header, "alg");
    size_t known = (size_t) !!type + !!name + !!json_get_string(header, "kid");
    if (json_object_size(header) != known)
        return proof_invalid(err, "the token's header may hold only the strings alg, kid and typ");
    if (type && strcmp(type, "JWT") != 0 && strcmp(type, "JOSE") != 0)
        return proof_invalid(err, "the token's typ is neither JWT nor JOSE");
    for (*ret = algorithms; name && *ret < algorithms + ARRAY_LEN(algorithms); ++*ret)
        if (strcmp(name, (*ret)->name) == 0)
            return true;
    return proof_invalid(err, "the token's alg is not one of RS, ES or PS with 256, 384 or 512");
}

static bool is_signed_by(const struct token *token, const struct algorithm *algorithm,
                         EVP_PKEY *key)
{
    scoped_buf struct buf der = { 0 };
    const struct buf *signature = algorithm->curve_bits ? &der : &token->signature;
    bool suits =
        algorithm->curve_bits
            ? EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_bits(key) == algorithm->curve_bits &&
                  pair_to_der(&der, view_of_buf(&token->signature), half_len(algorithm))
            : EVP_PKEY_is_a(key, "RSA") && signature->len == (size_t)EVP_PKEY_get_size(key);
    EVP_PKEY_CTX *options;
    EVP_MD_CTX *checking = suits ? EVP_MD_CTX_new() : NULL;
    bool verified =
        checking &&
        EVP_DigestVerifyInit_ex(checking, &options, algorithm->digest, NULL, NULL, key, NULL) ==
            1 &&
        (!algorithm->pss || /* RFC 7518, 3.5 */
         (EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) > 0 &&
          EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST) > 0)) &&
        EVP_DigestVerify(checking, (const uint8_t *)signature->data, signature->len,
                         (const uint8_t *)token->signed_text.data, token->signed_text.len) == 1;
    EVP_MD_CTX_free(checking);
    return verified;
}

static bool check_signature(const struct token *token, const struct algorithm *algorithm,
                            const struct bundle *bundle)
{
    const char *id = json_get_string(token->header, "kid");
    for (size_t i = 0; i < bundle->key_count; i++)
        if ((!id || strcmp(id, bundle->keys[i].id) == 0) &&
            is_signed_by(token, algorithm, bundle->keys[i].key))
            return true;
    return false;
}

static bool is_string(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

/* 3.2; one string or a list (RFC 7519, 4.1.3). */
static bool names_audience(const json_t *claim, const char *audience)
{
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (is_string(json_array_get(claim, i), audience))
            return true;
    return is_string(claim, audience);
}

static int64_t date_ms(const json_t *claim)
{
    double seconds = json_number_value(claim);
    return (int64_t)((seconds < 0 ? 0 : seconds > LAST_SECOND ? LAST_SECOND : seconds) * 1000);
}

static bool check_claims(const struct proof_context *context, const json_t *claims, const char *id,
                         struct error *err)
{
    const json_t *until = json_object_get(claims, "exp"), *from = json_object_get(claims, "nbf");
    if (!names_audience(json_object_get(claims, "aud"), context->audience))
        return proof_invalid(err, "the token for %.400s does not have the audience %.400s", id,
                             context->audience);
    if (!json_is_number(until))
        return proof_invalid(err, "the token for %.600s does not say when it expires", id);
    if (date_ms(until) <= context->now_ms)
        return proof_expired(err, "the token for %.600s has expired", id);
    if (from && (!json_is_number(from) || date_ms(from) > context->now_ms))
        return proof_invalid(err, "the token for %.600s is not valid yet", id);
    return true;
}

bool jwt_check(const struct proof_context *context, struct cursor text, struct caller *ret,
               struct error *err)
{
    scoped(token_free) struct token token = { 0 };
    const struct algorithm *algorithm;
    if (!read_token(text, &token, err) || !check_header(token.header, &algorithm, err))
        return false;
    struct spiffe_id id;
    const char *subject = json_get_string(token.claims, "sub") ?: "", *why;
    if (!id_parse_workload(cursor_of(subject), &id, &why))
        return proof_invalid(err, "the token's subject is no SPIFFE ID: it %s", why);
    const struct bundle *bundle = context->find(context->owner, id.domain, err);
    if (!bundle)
        return false;
    if (!check_signature(&token, algorithm, bundle))
        return proof_invalid(err, "no key in its trust domain's bundle signed the token for %.600s",
                             subject);
    if (!check_claims(context, token.claims, subject, err))
        return false;
    *ret = (struct caller){ xstrdup(subject), date_ms(json_object_get(token.claims, "exp")) };
    return true;
}
