#include "bridge/packet.h"

#include "base/wire.h"

enum packet_parse packet_parse(struct cursor *in, size_t limit, struct packet *ret)
{
    struct cursor rest = *in;
    struct packet packet = { 0 };
    uint32_t len;
    if (!cursor_u32(&rest, &len) || !cursor_u16(&rest, &packet.type) ||
        !cursor_u16(&rest, &packet.count))
        return PACKET_INCOMPLETE;
    if (len > limit || packet.count > PACKET_MAX_CHANNELS)
        return PACKET_INVALID;
    if (!cursor_slice(&rest, len, &packet.body))
        return PACKET_INCOMPLETE;
    for (size_t i = 0; i < packet.count; i++)
        if (!cursor_u32(&packet.body, &packet.channels[i]))
            return PACKET_INVALID;
    *in = rest;
    *ret = packet;
    return PACKET_COMPLETE;
}

void packet_write(struct buf *out, const struct packet *packet)
{
    frame_put_header(out, packet->type, packet->count * sizeof(uint32_t) + packet->body.len,
                     packet->count);
    for (size_t i = 0; i < packet->count; i++)
        buf_put_u32(out, packet->channels[i]);
    buf_add(out, packet->body.data, packet->body.len);
}
