#include "fleet/carrier.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "proxy/peer_wire.h"
#include "proxy/socket.h"
#include "sandbox/messages.h"

enum {
    MAX_WIRE_BODY = 4096,
    MAX_WIRE_BACKLOG = 1 << 20,
};

struct far_wire {
    LIST_ENTRY(far_wire) entry;
    struct carrier *carrier;
    uint32_t id;
    struct link *link;
};

/* Either end may have sent a secret. */
static void send_packet(const struct carrier *carrier, const struct packet *packet)
{
    carrier->mux->out.secret = true;
    mux_send(carrier->mux, packet);
}

void carrier_say(const struct carrier *carrier, enum link_packet type, struct cursor body)
{
    send_packet(carrier, &(struct packet){ type, .body = body });
}

/* Descriptors */

enum likeness {
    LIKE_UNIX,
    LIKE_TCP,
    LIKE_PIPE, /* to read */
};

/* After its client, a SUPERVISOR_RUN has a gate and standard input. */
static enum likeness likeness_of(uint16_t frame, size_t index)
{
    if (frame == SUPERVISOR_VISITOR)
        return LIKE_TCP;
    return frame == SUPERVISOR_RUN && index > 0 ? LIKE_PIPE : LIKE_UNIX;
}

static void add_channel(const struct carrier *carrier, struct packet *packet, enum likeness like,
                        int fd)
{
    enum channel_kind kind = like == LIKE_PIPE ? CHANNEL_LENDER : CHANNEL_TCP;
    packet->channels[packet->count++] = channel_open(carrier->mux, kind, fd);
}

/* *ret stands for the descriptor at the other end. It is -1 if none can be had. */
static bool take_channel(const struct carrier *carrier, uint32_t id, enum likeness like, int *ret)
{
    int ends[2] = { -1, -1 };
    if (like == LIKE_PIPE)
        (void)!pipe2(ends, O_CLOEXEC);
    else if (like == LIKE_TCP)
        (void)!socket_pair(ends);
    else
        (void)!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    *ret = ends[0];
    return channel_accept(carrier->mux, id, like == LIKE_PIPE ? CHANNEL_BORROWER : CHANNEL_TCP,
                          ends[1]);
}

/* Wires between sandboxes */

static void wire_free(struct far_wire *wire)
{
    LIST_REMOVE(wire, entry);
    link_free(wire->link);
    free(wire);
}

static void on_wire_closed(void *owner)
{
    struct far_wire *wire = owner;
    carrier_say(wire->carrier, LINK_WIRE_END, NUMBERS(wire->id));
    wire_free(wire);
}

static bool on_wire_frame(void *owner, struct frame *frame)
{
    const struct far_wire *wire = owner;
    scoped_buf struct buf body = { 0 };
    if (frame->body.len > MAX_WIRE_BODY)
        return false;
    buf_put_u32(&body, wire->id);
    buf_put_u32(&body, frame->type);
    buf_add(&body, frame->body.data, frame->body.len);
    struct packet packet = { LINK_WIRE, .body = buf_view(&body) };
    if (frame->fds[0] >= 0)
        add_channel(wire->carrier, &packet, LIKE_TCP, move_fd(&frame->fds[0]));
    send_packet(wire->carrier, &packet);
    return true;
}

static void wire_add(struct carrier *carrier, uint32_t id, int fd)
{
    static const struct link_handlers handlers = { on_wire_frame, on_wire_closed };
    struct far_wire *wire = xnew(struct far_wire);
    *wire = (struct far_wire){ .carrier = carrier, id };
    wire->link = link_new(carrier->mux->loop, fd, &handlers, wire);
    LIST_INSERT_HEAD(&carrier->wires, wire, entry);
}

static struct far_wire *wire_find(const struct carrier *carrier, uint32_t id)
{
    struct far_wire *wire;
    LIST_FOREACH (wire, &carrier->wires, entry)
        if (wire->id == id)
            break;
    return wire;
}

/* A packet may cross the one that ended its wire. */
static bool hear_wire(struct carrier *carrier, const struct packet *packet)
{
    uint32_t id, type;
    struct cursor body = packet->body;
    scoped_fd int fd = -1;
    if (!cursor_u32(&body, &id))
        return false;
    struct far_wire *wire = wire_find(carrier, id);
    if (packet->type == LINK_WIRE_END) {
        if (wire)
            wire_free(wire);
        return packet->count == 0 && cursor_empty(&body);
    }
    if (!cursor_u32(&body, &type) || type < PEER_CALL || type > PEER_DROP ||
        body.len > MAX_WIRE_BODY || packet->count > (type == PEER_CARRY) ||
        (packet->count > 0 && !take_channel(carrier, packet->channels[0], LIKE_TCP, &fd)))
        return false;
    size_t count = fd >= 0;
    if (wire)
        link_send(wire->link, (uint16_t)type, body, &(int){ move_fd(&fd) }, count);
    if (wire && link_backlog(wire->link) > MAX_WIRE_BACKLOG)
        on_wire_closed(wire);
    return true;
}

bool carrier_hear(struct carrier *carrier, const struct packet *packet)
{
    if (packet->type == LINK_WIRE || packet->type == LINK_WIRE_END)
        return hear_wire(carrier, packet);
    carrier->missed_beats = 0;
    return packet->type == LINK_BEAT && packet->count == 0 && cursor_empty(&packet->body);
}

/* Frames */

uint32_t carrier_send(struct carrier *carrier, struct frame *frame)
{
    scoped_buf struct buf body = { 0 };
    struct packet packet = { LINK_FRAME + frame->type, .body = frame->body };
    if (frame->type == SUPERVISOR_PEER) {
        if (frame->fds[0] < 0)
            return 0;
        wire_add(carrier, ++carrier->last_wire, move_fd(&frame->fds[0]));
        buf_put_u32(&body, carrier->last_wire);
        buf_add(&body, frame->body.data, frame->body.len);
        packet.body = buf_view(&body);
    }
    for (size_t i = 0; i < PACKET_MAX_CHANNELS && frame->fds[i] >= 0; i++)
        add_channel(carrier, &packet, likeness_of(frame->type, i), move_fd(&frame->fds[i]));
    send_packet(carrier, &packet);
    return packet.channels[0];
}

static bool receive_peer(struct carrier *carrier, struct frame *frame)
{
    uint32_t id;
    int ends[2];
    if (!cursor_u32(&frame->body, &id) || wire_find(carrier, id))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
        wire_add(carrier, id, ends[0]);
        frame->fds[0] = ends[1];
    }
    return true;
}

bool carrier_receive(struct carrier *carrier, const struct packet *packet, struct frame *ret)
{
    *ret = (struct frame){ packet->type - LINK_FRAME, packet->body };
    memset(ret->fds, -1, sizeof ret->fds);
    if (ret->type == SUPERVISOR_PEER)
        return packet->count == 0 && receive_peer(carrier, ret);
    for (size_t i = 0; i < packet->count; i++)
        if (!take_channel(carrier, packet->channels[i], likeness_of(ret->type, i), &ret->fds[i]))
            return false;
    return true;
}

void carrier_deliver(struct link *to, struct frame *frame)
{
    int fds[WIRE_MAX_FDS];
    size_t count = 0;
    for (; count < WIRE_MAX_FDS && frame->fds[count] >= 0; count++)
        fds[count] = move_fd(&frame->fds[count]);
    if (count > 0)
        link_send(to, frame->type, frame->body, fds, count);
    else
        link_send_secret(to, frame->type, frame->body);
}

/* The link itself */

static void on_beat(evutil_socket_t fd, short what, void *arg)
{
    struct carrier *carrier = arg;
    struct mux *mux = carrier->mux;
    if (mux->ended)
        return;
    if (++carrier->missed_beats <= LINK_MISSED_BEATS) {
        carrier_say(carrier, LINK_BEAT, NO_BODY);
        loop_after(carrier->beat, LINK_BEAT_MS);
        return;
    }
    mux_hang_up(mux);
    mux->handlers->ended(mux->owner, false);
    mux->handlers->turned(mux->owner);
}

void carrier_open(struct carrier *carrier, struct event_base *loop, enum mux_side side,
                  const struct mux_handlers *handlers, void *owner)
{
    *carrier = (struct carrier){ mux_new(loop, side, handlers, owner),
                                 loop_timer(loop, on_beat, carrier) };
    carrier->mux->in.secret = true;
}

void carrier_connect(struct carrier *carrier, int in, int out)
{
    mux_connect(carrier->mux, in, out);
    loop_after(carrier->beat, LINK_BEAT_MS);
}

void carrier_close(struct carrier *carrier)
{
    for (struct far_wire *wire = LIST_FIRST(&carrier->wires), *next; wire; wire = next) {
        next = LIST_NEXT(wire, entry);
        wire_free(wire);
    }
    loop_drop(&carrier->beat);
    mux_free(move_ptr(&carrier->mux));
}

bool carrier_is_busy(const struct carrier *carrier)
{
    return channels_reading(carrier->mux) || channels_writing(carrier->mux);
}
