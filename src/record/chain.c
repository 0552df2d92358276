#include "record/chain.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

#define METADATA ",\"metadata\":{"
#define SEQUENCE "\"sequence\":"
#define UID ",\"uid\":\""
#define CLOSE "\"}}"
#define DROPPED ",\"unmapped\":{\"last_dropped\":{"
#define TIME ",\"time\":"

enum {
    MAX_DIGITS = 18,
};

void audit_put_number(struct buf *out, uint64_t value)
{
    char digits[20];
    size_t at = sizeof digits;
    do
        digits[--at] = (char)('0' + value % 10);
    while (value /= 10);
    buf_add(out, digits + at, sizeof digits - at);
}

static void put_hash(struct buf *out, const struct hash *hash)
{
    buf_add_text(out, UID);
    text_hex(buf_reserve(out, HASH_HEX + 1), hash, sizeof *hash);
    buf_commit(out, HASH_HEX);
    buf_add_text(out, CLOSE);
}

void chain_add(struct buf *out, struct cursor event, struct chain_link *head,
               struct hash_memory *memory)
{
    size_t start = out->len;
    buf_add(out, event.data, event.len);
    buf_add_text(out, METADATA "\"version\":\"1.8.0\",\"product\":{\"name\":\"Cordon\","
                               "\"version\":\"" CORDON_VERSION "\"},"
                               "\"profiles\":[\"host\",\"security_control\"]," SEQUENCE);
    audit_put_number(out, ++head->sequence);
    head->hash =
        hash_joined(memory, (struct cursor){ out->data + start, out->len - start }, &head->hash);
    put_hash(out, &head->hash);
    buf_add_text(out, "\n");
}

void chain_put_time(struct buf *event)
{
    buf_add_text(event, TIME);
    audit_put_number(event, (uint64_t)clock_ms(CLOCK_REALTIME));
}

void chain_put_rotation(struct buf *event, const struct chain_link *last_dropped)
{
    buf_add_text(event, DROPPED SEQUENCE);
    audit_put_number(event, last_dropped->sequence);
    put_hash(event, &last_dropped->hash);
    chain_put_time(event);
}

/* A line is read from its end, where nothing of a workload's can be. */

static bool take_last(struct cursor *in, const char *suffix)
{
    size_t len = strlen(suffix);
    if (in->len < len || memcmp(in->data + in->len - len, suffix, len) != 0)
        return false;
    in->len -= len;
    return true;
}

static bool take_last_number(struct cursor *in, uint64_t *ret)
{
    size_t digits = 0;
    *ret = 0;
    for (uint64_t worth = 1; in->len > 0 && digits < MAX_DIGITS; in->len--, digits++, worth *= 10) {
        char digit = in->data[in->len - 1];
        if (digit < '0' || digit > '9')
            break;
        *ret += worth * (uint64_t)(digit - '0');
    }
    return digits > 0;
}

static bool take_last_link(struct cursor *in, struct chain_link *ret, struct cursor *ret_hashed)
{
    if (!take_last(in, CLOSE) || in->len < HASH_HEX)
        return false;
    in->len -= HASH_HEX;
    struct cursor hex = { in->data + in->len, HASH_HEX };
    if (!cursor_hex(&hex, ret->hash.bytes, sizeof ret->hash) || !take_last(in, UID))
        return false;
    *ret_hashed = *in;
    return take_last_number(in, &ret->sequence) && take_last(in, SEQUENCE);
}

/* Its other members vary with the release that wrote it. */
static bool take_last_metadata(struct cursor *in)
{
    size_t near = MIN(in->len, CHAIN_TAIL / 3);
    const char *found = memmem(in->data + in->len - near, near, METADATA, strlen(METADATA));
    if (found)
        in->len = (size_t)(found - in->data);
    return found != NULL;
}

bool chain_read(struct cursor line, struct chain_line *ret)
{
    uint64_t time;
    struct cursor unused;
    if (!take_last_link(&line, &ret->link, &ret->hashed) || ret->link.sequence == 0)
        return false;
    ret->rotates = take_last_metadata(&line) && take_last_number(&line, &time) &&
                   take_last(&line, TIME) && take_last_link(&line, &ret->last_dropped, &unused) &&
                   take_last(&line, DROPPED);
    return true;
}

bool chain_follows(const struct chain_line *line, const struct chain_link *before,
                   struct hash_memory *memory)
{
    struct hash hash = hash_joined(memory, line->hashed, &before->hash);
    return line->link.sequence == before->sequence + 1 && hash_equal(&hash, &line->link.hash);
}

json_t *chain_link_to_json(const struct chain_link *link)
{
    struct hash_text uid = hash_to_text(&link->hash);
    return json_pack("{s:I, s:s}", "sequence", (json_int_t)link->sequence, "uid", uid.hex);
}

bool chain_link_from_json(const json_t *object, struct chain_link *ret)
{
    json_int_t sequence = json_get_integer(object, "sequence");
    ret->sequence = (uint64_t)sequence;
    return sequence >= 0 && hash_from_text(json_get_string(object, "uid"), &ret->hash);
}
