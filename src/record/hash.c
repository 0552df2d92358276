#define OPENSSL_SUPPRESS_DEPRECATED

#include "record/hash.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    BLOCK = SHA256_CBLOCK,
    REMEMBERED_BLOCKS = 16,
};

struct hasher {
    SHA256_CTX state;
};

struct hash_memory {
    size_t count;
    char blocks[REMEMBERED_BLOCKS][BLOCK];
    SHA256_CTX before[REMEMBERED_BLOCKS + 1];
};

static struct hash finish(SHA256_CTX *state, const void *bytes, size_t len)
{
    struct hash hash;
    SHA256_Update(state, bytes, len);
    SHA256_Final(hash.bytes, state);
    return hash;
}

struct hash hash_of(struct cursor bytes)
{
    SHA256_CTX state;
    SHA256_Init(&state);
    return finish(&state, bytes.data, bytes.len);
}

static void begin_keyed(SHA256_CTX *state, const struct hash *key, uint8_t pad)
{
    uint8_t block[BLOCK];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = pad ^ (i < sizeof key->bytes ? key->bytes[i] : 0);
    SHA256_Init(state);
    SHA256_Update(state, block, sizeof block);
    explicit_bzero(block, sizeof block);
}

struct hash hash_keyed(const struct hash *key, const char *purpose, struct cursor bytes)
{
    SHA256_CTX state;
    begin_keyed(&state, key, 0x36);
    SHA256_Update(&state, purpose, strlen(purpose) + 1);
    struct hash inner = finish(&state, bytes.data, bytes.len);
    begin_keyed(&state, key, 0x5c);
    return finish(&state, &inner, sizeof inner);
}

bool hash_equal(const struct hash *a, const struct hash *b)
{
    return CRYPTO_memcmp(a, b, sizeof *a) == 0;
}

struct hash_text hash_to_text(const struct hash *hash)
{
    struct hash_text text;
    text_hex(text.hex, hash, sizeof *hash);
    return text;
}

bool cursor_hex(struct cursor *in, uint8_t *ret, size_t len)
{
    if (in->len < 2 * len)
        return false;
    for (size_t i = 0; i < 2 * len; i++) {
        int digit = text_hex_digit(in->data[i]);
        if (digit < 0 || (in->data[i] >= 'A' && in->data[i] <= 'F'))
            return false;
        ret[i / 2] = (uint8_t)(i % 2 ? ret[i / 2] | digit : digit << 4);
    }
    return cursor_skip(in, 2 * len);
}

bool hash_from_text(const char *hex, struct hash *ret)
{
    struct cursor in = { hex, hex ? strlen(hex) : 0 };
    return cursor_hex(&in, ret->bytes, sizeof ret->bytes) && cursor_empty(&in);
}

struct hasher *hasher_new(void)
{
    struct hasher *hasher = xnew(struct hasher);
    SHA256_Init(&hasher->state);
    return hasher;
}

void hasher_add(struct hasher *hasher, struct cursor bytes)
{
    SHA256_Update(&hasher->state, bytes.data, bytes.len);
}

struct hash hasher_peek(const struct hasher *hasher)
{
    SHA256_CTX state = hasher->state;
    return finish(&state, "", 0);
}

struct hash_memory *hash_memory_new(void)
{
    struct hash_memory *memory = xnew(struct hash_memory);
    SHA256_Init(&memory->before[0]);
    return memory;
}

/* Gives the number of leading blocks that it has the state after. Learning one more each time finds
 * a shared start of any length, and leaves the rest to be hashed in one fast run. */
static size_t recall(struct hash_memory *memory, struct cursor bytes)
{
    size_t most = MIN(bytes.len / BLOCK, REMEMBERED_BLOCKS), known = 0;
    while (known < MIN(most, memory->count) &&
           memcmp(memory->blocks[known], bytes.data + known * BLOCK, BLOCK) == 0)
        known++;
    if (known == most)
        return known;
    memcpy(memory->blocks[known], bytes.data + known * BLOCK, BLOCK);
    memory->before[known + 1] = memory->before[known];
    SHA256_Update(&memory->before[known + 1], memory->blocks[known], BLOCK);
    return memory->count = known + 1;
}

struct hash hash_joined(struct hash_memory *memory, struct cursor bytes, const struct hash *last)
{
    SHA256_CTX state;
    size_t known = memory ? recall(memory, bytes) : 0;
    if (memory)
        state = memory->before[known];
    else
        SHA256_Init(&state);
    SHA256_Update(&state, bytes.data + known * BLOCK, bytes.len - known * BLOCK);
    return finish(&state, last, sizeof *last);
}
