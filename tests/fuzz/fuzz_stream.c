/* What an outpost sends after its greeting. Packets are written as they were read, a well-formed
 * message has no byte to spare, and a bridge hears the same however the bytes are cut. */
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/wire.h"
#include "bridge/channel.h"
#include "bridge/hearsay.h"

enum {
    MAX_HEARD = 64 << 10, /* a socket takes that at once */
    MAX_OPENED = 16,
};

struct hearing {
    struct mux *mux;
    struct buf heard;
    int others[MAX_OPENED]; /* the far ends of its channels */
    size_t opened;
};

static void hearing_free(struct hearing *hearing)
{
    mux_free(hearing->mux);
    buf_free(&hearing->heard);
    while (hearing->opened > 0)
        close(hearing->others[--hearing->opened]);
}

static void check_packets(struct cursor in)
{
    struct packet packet;
    for (struct cursor before = in;
         packet_parse(&in, PACKET_MAX_FROM_OUTPOST, &packet) == PACKET_COMPLETE; before = in) {
        scoped_buf struct buf again = { 0 };
        packet_write(&again, &packet);
        if (!cursor_equal(buf_view(&again), (struct cursor){ before.data, before.len - in.len }))
            abort();
        if (!hearsay_is_well_formed(&packet) || packet.body.len == 0)
            continue;
        packet.body.len--;
        if (packet.type < PACKET_INIT || hearsay_is_well_formed(&packet))
            abort();
    }
}

static bool on_packet(void *owner, const struct packet *packet)
{
    struct hearing *hearing = owner;
    packet_write(&hearing->heard, packet);
    for (size_t i = 0; i < packet->count; i++) {
        int pair[2] = { -1, -1 };
        if (hearing->opened < MAX_OPENED && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0)
            hearing->others[hearing->opened++] = pair[1];
        if (!channel_accept(hearing->mux, packet->channels[i],
                            packet->type % 2 ? CHANNEL_TCP : CHANNEL_STAND_IN, pair[0]))
            return false;
    }
    return true;
}

static void on_ended(void *owner, bool nonsense)
{
    buf_put_u32(&((struct hearing *)owner)->heard, nonsense);
}

static void on_turned(void *owner)
{
}

static void hear(struct hearing *hearing, struct cursor in, size_t step)
{
    static const struct mux_handlers handlers = { on_packet, on_ended, on_turned };
    static struct event_base *loop;
    int stream[2];
    loop = loop ?: event_base_new();
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, stream) < 0)
        abort();
    hearing->mux = mux_new(loop, MUX_BRIDGE, &handlers, hearing);
    mux_connect(hearing->mux, stream[0], dup(stream[0]));
    for (struct cursor part; in.len > 0 && cursor_slice(&in, MIN(in.len, step), &part);) {
        (void)!write(stream[1], part.data, part.len);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    close(stream[1]);
    while (!hearing->mux->ended)
        event_base_loop(loop, EVLOOP_ONCE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    signal(SIGPIPE, SIG_IGN);
    check_packets((struct cursor){ (const char *)data, size });
    scoped_buf struct buf all = { 0 };
    packet_write(&all, &(struct packet){ PACKET_HELLO, .body = CURSOR_OF(PACKET_GREETING) });
    buf_add(&all, data, MIN(size, MAX_HEARD));
    scoped(hearing_free) struct hearing whole = { 0 };
    scoped(hearing_free) struct hearing cut = { 0 };
    hear(&whole, buf_view(&all), SIZE_MAX);
    hear(&cut, buf_view(&all), 1 + all.len / 7);
    if (!cursor_equal(buf_view(&whole.heard), buf_view(&cut.heard)))
        abort();
    return 0;
}
