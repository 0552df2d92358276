#include "fleet/hearsay.h"

#include "base/json.h"
#include "proxy/socket.h"
#include "record/setup_state.h"

enum {
    MAX_STATUS = 64 << 10, /* also what a node reads of end.json */
    MAX_PORTS = sizeof(uint32_t) << 16,
    MAX_SETUP = SETUP_KEPT_OUTPUT + 4096,
};

bool station_read_loopback(struct cursor body, struct in6_addr *ret_address, uint16_t *ret_port)
{
    uint32_t port;
    if (!cursor_copy(&body, ret_address, sizeof *ret_address) || !cursor_u32(&body, &port) ||
        !cursor_empty(&body) || port > UINT16_MAX || !socket_is_loopback(ret_address))
        return false;
    *ret_port = (uint16_t)port;
    return true;
}

static bool is_loopback(struct cursor body)
{
    return station_read_loopback(body, &(struct in6_addr){ 0 }, &(uint16_t){ 0 });
}

static bool is_object(struct cursor body)
{
    struct error malformed;
    scoped_json json_t *said = json_parse(body, &malformed);
    return json_is_object(said);
}

static const struct saying {
    uint16_t type;
    uint16_t least_channels, most_channels;
    size_t max_len;
    bool (*is_well_formed)(struct cursor body);
} sayings[] = {
    { LINK_BEAT },
    { LINK_SETUP, .max_len = MAX_SETUP },
    { LINK_WIRE, 0, 1, MAX_STATUS },
    { LINK_WIRE_END, .max_len = sizeof(uint32_t) },
    { LINK_ATTACHED, .max_len = MAX_STATUS, is_object },
    { LINK_AUDIT, .max_len = PACKET_MAX_FROM_OUTPOST },
    { LINK_OUTPUT, .max_len = PACKET_MAX_FROM_OUTPOST },
    { LINK_CHANGES, 1, 1 },
    { LINK_DONE },
    { LINK_FRAME + SUPERVISOR_LOADED, .max_len = MAX_STATUS, is_object },
    { LINK_FRAME + SUPERVISOR_PORTS, .max_len = MAX_PORTS },
    { LINK_FRAME + SUPERVISOR_ENDED, .max_len = MAX_STATUS, is_object },
    { LINK_FRAME + SUPERVISOR_APPROVAL, .max_len = PACKET_MAX_FROM_OUTPOST },
    { LINK_FRAME + SUPERVISOR_OPA },
    { LINK_FRAME + SUPERVISOR_LOOPBACK, 1, 1, MAX_STATUS, is_loopback },
};

bool station_may_say(const struct packet *packet)
{
    for (const struct saying *row = sayings; row < sayings + ARRAY_LEN(sayings); row++)
        if (row->type == packet->type)
            return packet->count >= row->least_channels && packet->count <= row->most_channels &&
                   packet->body.len <= row->max_len &&
                   (!row->is_well_formed || row->is_well_formed(packet->body));
    return false;
}
