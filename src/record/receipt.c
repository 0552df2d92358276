#include "record/receipt.h"

#include <ctype.h>
#include <openssl/evp.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/canonical.h"

enum {
    SIGNATURE_SIZE = 64,
};

struct hash receipt_hash(const json_t *receipt)
{
    scoped_buf struct buf text = { 0 };
    scoped_json json_t *bare =
        json_object_get(receipt, "signature") ? json_copy((json_t *)receipt) : NULL;
    json_object_del(bare, "signature");
    canonical_write(&text, bare ?: receipt);
    return hash_of(buf_view(&text));
}

void receipt_advance(struct hash *last, const json_t *receipt)
{
    struct hash own = receipt_hash(receipt);
    *last = json_get_integer(receipt, "version") == SIGNED_RECEIPT_VERSION
                ? own
                : hash_joined(NULL, (struct cursor){ (const char *)&own, sizeof own }, last);
}

static void free_key(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void free_context(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
}

static EVP_PKEY *load_private(const struct hash *key)
{
    return EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key->bytes, sizeof key->bytes);
}

static void put_message(struct buf *out, const char *purpose, const struct hash *hash)
{
    buf_put_string(out, purpose);
    buf_add(out, hash, sizeof *hash);
}

bool signature_public_key(const struct hash *private_key, struct hash *ret)
{
    scoped(free_key) EVP_PKEY *key = load_private(private_key);
    return key && EVP_PKEY_get_raw_public_key(key, ret->bytes, &(size_t){ sizeof *ret }) == 1;
}

json_t *signature_make(const struct hash *private_key, const char *purpose, const struct hash *hash)
{
    uint8_t signature[SIGNATURE_SIZE];
    char hex[2 * sizeof signature + 1];
    scoped_buf struct buf message = { 0 };
    scoped(free_key) EVP_PKEY *key = load_private(private_key);
    scoped(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
    put_message(&message, purpose, hash);
    if (!key || !context || EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &(size_t){ sizeof signature }, (uint8_t *)message.data,
                       message.len) != 1)
        return NULL;
    text_hex(hex, signature, sizeof signature);
    return json_string(hex);
}

bool signature_holds(const struct hash *public_key, const char *purpose, const struct hash *hash,
                     const char *signature)
{
    uint8_t bytes[SIGNATURE_SIZE];
    struct cursor hex = { signature, signature ? strlen(signature) : 0 };
    if (!cursor_hex(&hex, bytes, sizeof bytes) || !cursor_empty(&hex))
        return false;
    scoped_buf struct buf message = { 0 };
    scoped(free_key) EVP_PKEY *key =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public_key->bytes, sizeof *public_key);
    scoped(free_context) EVP_MD_CTX *context = EVP_MD_CTX_new();
    put_message(&message, purpose, hash);
    return key && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
           EVP_DigestVerify(context, bytes, sizeof bytes, (uint8_t *)message.data, message.len) ==
               1;
}

json_t *public_key_to_json(const struct hash *key)
{
    struct hash_text text = hash_to_text(key);
    return json_sprintf(KEY_PREFIX "%s", text.hex);
}

bool public_key_from_text(struct cursor text, struct hash *ret)
{
    cursor_take(&text, UTF8_BOM);
    text = cursor_trimmed(text);
    scoped_free char *lower = xstrndup(text.data ?: "", text.len);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return hash_from_text(text_after(lower, KEY_PREFIX), ret);
}
