#include "protocol/protobuf.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_DELIMITED = 2,
    WIRE_32_BITS = 5,
};

/* Some parsers drop the bits beyond `bits`, and would then see another tag or length. */
static bool take_varint(struct cursor *in, unsigned bits, uint64_t *ret)
{
    uint8_t byte;
    *ret = 0;
    for (unsigned shift = 0; shift < bits && cursor_u8(in, &byte); shift += 7) {
        if (bits - shift < 7 && byte >> (bits - shift))
            return false;
        *ret |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_value(struct cursor *in, unsigned type, struct cursor *ret)
{
    uint64_t number;
    *ret = (struct cursor){ 0 };
    switch (type) {
    case WIRE_VARINT:
        return take_varint(in, 64, &number);
    case WIRE_64_BITS:
        return cursor_skip(in, 8);
    case WIRE_32_BITS:
        return cursor_skip(in, 4);
    case WIRE_DELIMITED:
        return take_varint(in, 31, &number) && cursor_slice(in, number, ret);
    default:
        return false;
    }
}

bool protobuf_next(struct cursor *rest, struct protobuf_field *ret)
{
    struct cursor in = *rest;
    uint64_t tag;
    if (!take_varint(&in, 32, &tag) || tag >> 3 == 0 || !take_value(&in, tag & 7, &ret->value))
        return false;
    ret->number = (uint32_t)(tag >> 3);
    ret->delimited = (tag & 7) == WIRE_DELIMITED;
    return cursor_slice(rest, rest->len - in.len, &ret->whole);
}

static void add_varint(struct buf *out, uint64_t number)
{
    do {
        uint8_t byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
        buf_add(out, &byte, 1);
    } while (number >>= 7);
}

void protobuf_add_delimited(struct buf *out, uint32_t number, struct cursor value)
{
    add_varint(out, (uint64_t)number << 3 | WIRE_DELIMITED);
    add_varint(out, value.len);
    buf_add(out, value.data, value.len);
}

bool grpc_unframe(struct cursor body, struct cursor *ret)
{
    uint8_t compressed;
    uint32_t len;
    if (!cursor_u8(&body, &compressed) || compressed || !cursor_u32(&body, &len) || len != body.len)
        return false;
    *ret = body;
    return true;
}

void grpc_add_frame(struct buf *out, struct cursor message)
{
    buf_add(out, "", 1);
    buf_put_u32(out, (uint32_t)message.len);
    buf_add(out, message.data, message.len);
}
