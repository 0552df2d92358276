#include "identity/jwk.h"

#include <openssl/core_names.h>
#include <openssl/param_build.h>

#include "credential/encode.h"

enum {
    MIN_RSA_BITS = 2048, /* RFC 7518, 3.3 */
    MAX_RSA_BITS = 8192,
};

static const struct curve {
    const char *name, *group;
    int bytes; /* of a coordinate */
} curves[] = {
    { "P-256", SN_X9_62_prime256v1, 32 },
    { "P-384", SN_secp384r1, 48 },
    { "P-521", SN_secp521r1, 66 },
};

static void translate(char *text, size_t len, const char from[2], const char to[2])
{
    for (size_t i = 0; i < len; i++)
        if (text[i] == from[0] || text[i] == from[1])
            text[i] = to[text[i] == from[1]];
}

void base64url_encode(struct buf *out, struct cursor bytes)
{
    scoped_buf struct buf text = { 0 };
    encode_base64(&text, bytes);
    translate(text.data, text.len, "+/", "-_");
    buf_add(out, text.data, text.data ? strcspn(text.data, "=") : 0);
}

bool base64url_decode(struct buf *out, struct cursor text)
{
    scoped_buf struct buf plain = { 0 }, bytes = { 0 }, again = { 0 };
    buf_add(&plain, text.data, text.len);
    translate(plain.data, plain.len, "-_", "+/");
    if (!decode_base64(&bytes, view_of_buf(&plain)))
        return false;
    base64url_encode(&again, view_of_buf(&bytes));
    buf_add(out, bytes.data, bytes.len);
    return cursor_equal(view_of_buf(&again), text);
}

static const struct curve *curve_of(const json_t *jwk)
{
    for (size_t i = 0; json_member_is(jwk, "kty", "EC") && i < ARRAY_LEN(curves); i++)
        if (json_member_is(jwk, "crv", curves[i].name))
            return &curves[i];
    return NULL;
}

bool jwk_is_known(const json_t *jwk)
{
    return curve_of(jwk) || json_member_is(jwk, "kty", "RSA");
}

static bool read_bytes(const json_t *jwk, const char *key, struct buf *out)
{
    const char *text = json_get_string(jwk, key);
    return text && text[0] && base64url_decode(out, cursor_of(text));
}

static EVP_PKEY *build(const char *type, OSSL_PARAM_BLD *builder)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    if (params && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(params);
    return key;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *read_point(const json_t *jwk, const struct curve *curve, OSSL_PARAM_BLD *builder)
{
    scoped_buf struct buf point = { 0 };
    size_t bytes = (size_t)curve->bytes;
    buf_add_text(&point, "\4"); /* uncompressed (SEC 1, 2.3.3) */
    bool read =
        read_bytes(jwk, "x", &point) && point.len == 1 + bytes && read_bytes(jwk, "y", &point) &&
        point.len == 1 + 2 * bytes &&
        OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, curve->group, 0) &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len);
    return read ? build("EC", builder) : NULL;
}

static BIGNUM *read_number(const json_t *jwk, const char *key)
{
    scoped_buf struct buf bytes = { 0 };
    return read_bytes(jwk, key, &bytes) ? BN_bin2bn((uint8_t *)bytes.data, (int)bytes.len, NULL)
                                        : NULL;
}

/* With an exponent of 1, anybody could sign. */
static EVP_PKEY *read_rsa(const json_t *jwk, OSSL_PARAM_BLD *builder)
{
    BIGNUM *n = read_number(jwk, "n"), *e = read_number(jwk, "e");
    bool read = n && e && BN_num_bits(n) >= MIN_RSA_BITS && BN_num_bits(n) <= MAX_RSA_BITS &&
                BN_is_odd(e) && !BN_is_one(e) && BN_num_bits(e) <= 64 &&
                OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
                OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e);
    EVP_PKEY *key = read ? build("RSA", builder) : NULL;
    BN_free(n);
    BN_free(e);
    return key;
}

EVP_PKEY *jwk_read(const json_t *jwk)
{
    OSSL_PARAM_BLD *builder = jwk_is_known(jwk) ? OSSL_PARAM_BLD_new() : NULL;
    if (!builder)
        return NULL;
    const struct curve *curve = curve_of(jwk);
    EVP_PKEY *key = curve ? read_point(jwk, curve, builder) : read_rsa(jwk, builder);
    OSSL_PARAM_BLD_free(builder);
    return key;
}

/* In `width` bytes or, with 0, as few as it takes. */
static json_t *write_number(const EVP_PKEY *key, const char *name, int width)
{
    BIGNUM *number = NULL;
    if (!EVP_PKEY_get_bn_param(key, name, &number))
        return NULL;
    scoped_buf struct buf bytes = { 0 }, text = { 0 };
    width = width ?: BN_num_bytes(number);
    int len = BN_bn2binpad(number, (uint8_t *)buf_reserve(&bytes, (size_t)width), width);
    BN_free(number);
    if (len <= 0)
        return NULL;
    base64url_encode(&text, (struct cursor){ bytes.data, (size_t)len });
    return json_string(text.data);
}

json_t *jwk_write(const EVP_PKEY *key)
{
    if (EVP_PKEY_is_a(key, "RSA"))
        return json_pack("{s:s, s:o, s:o}", "kty", "RSA", "n",
                         write_number(key, OSSL_PKEY_PARAM_RSA_N, 0), "e",
                         write_number(key, OSSL_PKEY_PARAM_RSA_E, 0));
    char group[32];
    if (!EVP_PKEY_get_group_name(key, group, sizeof group, NULL))
        return NULL;
    for (const struct curve *curve = curves; curve < curves + ARRAY_LEN(curves); curve++)
        if (strcmp(group, curve->group) == 0)
            return json_pack("{s:s, s:s, s:o, s:o}", "kty", "EC", "crv", curve->name, "x",
                             write_number(key, OSSL_PKEY_PARAM_EC_PUB_X, curve->bytes), "y",
                             write_number(key, OSSL_PKEY_PARAM_EC_PUB_Y, curve->bytes));
    return NULL;
}

X509 *base64_read_certificate(const char *text)
{
    scoped_buf struct buf der = { 0 };
    return text && decode_base64(&der, cursor_of(text)) ? certificate_parse(view_of_buf(&der))
                                                        : NULL;
}

bool base64_write_certificate(struct buf *out, const X509 *certificate)
{
    scoped_buf struct buf der = { 0 };
    bool written = certificate_write_der(&der, certificate);
    encode_base64(out, view_of_buf(&der));
    return written;
}

EVP_PKEY *base64_read_private_key(const char *text)
{
    scoped_buf struct buf der = { .secret = true };
    if (!text || !decode_base64(&der, cursor_of(text)))
        return NULL;
    const uint8_t *at = (const uint8_t *)der.data;
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &at, (long)der.len);
}

bool base64_write_private_key(struct buf *out, const EVP_PKEY *key)
{
    uint8_t *der = NULL;
    int len = i2d_PrivateKey(key, &der);
    if (len <= 0)
        return false;
    encode_base64(out, (struct cursor){ (const char *)der, (size_t)len });
    OPENSSL_clear_free(der, (size_t)len);
    return true;
}
