#include "bridge/mux.h"

#include "base/loop.h"
#include "base/wire.h"
#include "bridge/channel.h"

enum {
    READ_SIZE = 256 << 10,
    KEPT_ROOM = 1 << 20,
};

static void greet(struct mux *mux)
{
    mux_send(mux, &(struct packet){ PACKET_HELLO, .body = CURSOR_OF(PACKET_GREETING) });
}

struct mux *mux_new(struct event_base *loop, enum mux_side side,
                    const struct mux_handlers *handlers, void *owner)
{
    struct mux *mux = xnew(struct mux);
    *mux = (struct mux){ loop, side, handlers, owner };
    mux->channels = channels_new(mux);
    if (side == MUX_BRIDGE)
        greet(mux);
    return mux;
}

void mux_hang_up(struct mux *mux)
{
    mux->ended = true;
    loop_close(&mux->readable);
    loop_close(&mux->writable);
    buf_free(&mux->out);
    channels_abandon(mux->channels);
}

void mux_free(struct mux *mux)
{
    mux_hang_up(mux);
    channels_free(mux->channels);
    buf_free(&mux->in);
    free(mux);
}

static void end(struct mux *mux, bool nonsense)
{
    mux_hang_up(mux);
    mux->handlers->ended(mux->owner, nonsense);
}

static void trim(struct buf *buf)
{
    if (buf->len == 0 && buf->consumed + buf->capacity > KEPT_ROOM)
        buf_free(buf);
}

static bool dispatch(struct mux *mux, const struct packet *packet)
{
    if (!mux->greeted) {
        mux->greeted = packet->type == PACKET_HELLO && cursor_is(packet->body, PACKET_GREETING);
        if (mux->side == MUX_OUTPOST)
            greet(mux);
        return mux->greeted;
    }
    if (packet->type >= PACKET_DATA && packet->type <= PACKET_LAST)
        return channels_hear(mux->channels, packet);
    return mux->handlers->packet(mux->owner, packet);
}

/* A stranger's first bytes are refused at once, and not waited for as a long packet. */
static size_t limit_of(const struct mux *mux)
{
    if (!mux->greeted)
        return sizeof PACKET_GREETING;
    return mux->side == MUX_BRIDGE ? PACKET_MAX_FROM_OUTPOST : WIRE_MAX_BODY;
}

static void dispatch_all(struct mux *mux)
{
    while (!mux->paused && !mux->ended) {
        struct cursor in = buf_view(&mux->in);
        struct packet packet;
        enum packet_parse parsed = packet_parse(&in, limit_of(mux), &packet);
        if (parsed == PACKET_INCOMPLETE)
            break;
        buf_consume(&mux->in, mux->in.len - in.len);
        if (parsed == PACKET_INVALID || !dispatch(mux, &packet))
            end(mux, true);
    }
    trim(&mux->in);
}

/* What a pause has left over comes before the end of the stream. */
static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct mux *mux = arg;
    dispatch_all(mux);
    if (!mux->paused && !mux->ended) {
        ssize_t got = read(fd, buf_reserve(&mux->in, READ_SIZE), READ_SIZE);
        buf_commit(&mux->in, got > 0 ? (size_t)got : 0);
        if (got > 0)
            dispatch_all(mux);
        else if (got == 0 || errno != EAGAIN)
            end(mux, false);
    }
    mux->handlers->turned(mux->owner);
}

/* A peer that no longer reads may yet have said why, so only reading ends the stream. */
static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct mux *mux = arg;
    for (ssize_t wrote = 1; wrote > 0 && mux->out.len > 0;) {
        wrote = write(fd, mux->out.data, mux->out.len);
        buf_consume(&mux->out, wrote >= 0 ? (size_t)wrote : errno == EAGAIN ? 0 : mux->out.len);
    }
    trim(&mux->out);
    if (mux->out.len > 0)
        event_add(mux->writable, NULL);
    if (mux->starving && !mux_busy(mux)) {
        mux->starving = false;
        channels_resume(mux->channels);
    }
    mux->handlers->turned(mux->owner);
}

void mux_connect(struct mux *mux, int in, int out)
{
    evutil_make_socket_nonblocking(in);
    evutil_make_socket_nonblocking(out);
    mux->readable = loop_event(mux->loop, in, EV_READ | EV_PERSIST, on_readable, mux);
    mux->writable = loop_event(mux->loop, out, EV_WRITE, on_writable, mux);
    if (mux->out.len > 0)
        event_add(mux->writable, NULL);
    if (!mux->paused)
        event_add(mux->readable, NULL);
}

/* All that one turn of the loop sends shares a write. */
void mux_send(struct mux *mux, const struct packet *packet)
{
    if (mux->ended)
        return;
    if (mux->out.len == 0 && mux->writable)
        event_active(mux->writable, EV_WRITE, 0);
    packet_write(&mux->out, packet);
}

void mux_pause(struct mux *mux, bool paused)
{
    bool changed = mux->paused != paused && mux->readable;
    mux->paused = paused;
    if (changed && paused) {
        event_del(mux->readable);
    } else if (changed) {
        event_add(mux->readable, NULL);
        event_active(mux->readable, EV_READ, 0);
    }
}
