/* Every change to a channel ends in `advance`, which decides from its state alone what to wait for,
 * and whether it is done. */
#include "bridge/channel.h"

#include <search.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "base/wire.h"
#include "bridge/pipes.h"
#include "proxy/socket.h"
#include "sandbox/messages.h"

enum {
    CHUNK = 64 << 10,
    CREDIT_BATCH = CHANNEL_WINDOW / 4,
};

struct channel {
    uint32_t id;
    enum channel_kind kind;
    struct channels *all;
    LIST_ENTRY(channel) entry;
    int fd;
    struct event *readable, *writable;

    /* From the descriptor */
    bool reading;
    size_t in_flight; /* sent, and not yet credited */
    uint64_t sent;

    /* To the descriptor */
    bool receiving; /* until the peer's end */
    bool shut;      /* and the descriptor has been told */
    bool reset;     /* by the peer */
    int broken;     /* the errno of a write; later bytes are dropped */
    struct buf pending;
    size_t owed; /* written, and not yet credited */
};

struct channels {
    struct mux *mux;
    LIST_HEAD(, channel) list;
    void *tree;
    size_t count, held;
    uint32_t last_id;
};

static int compare_ids(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static struct channel *find(const struct channels *all, uint32_t id)
{
    struct channel **found = tfind(&id, &all->tree, compare_ids);
    return found ? *found : NULL;
}

static void tell(const struct channel *channel, enum packet_type type, struct cursor body)
{
    mux_send(channel->all->mux, &(struct packet){ type, 1, { channel->id }, body });
}

static void channel_free(struct channel *channel)
{
    struct channels *all = channel->all;
    tdelete(channel, &all->tree, compare_ids);
    LIST_REMOVE(channel, entry);
    all->count--;
    all->held -= channel->pending.len;
    loop_drop(&channel->readable);
    loop_drop(&channel->writable);
    if (channel->kind == CHANNEL_TCP && channel->reset)
        socket_reset(&channel->fd);
    close_fd(&channel->fd);
    buf_free(&channel->pending);
    free(channel);
}

static void take_pending(struct channel *channel, size_t len)
{
    buf_consume(&channel->pending, len);
    channel->all->held -= len;
    channel->owed += len;
    if (channel->pending.len == 0)
        buf_free(&channel->pending);
}

static void give_credit(struct channel *channel, size_t len)
{
    if (len > 0)
        tell(channel, PACKET_CREDIT, NUMBERS((uint32_t)len));
    channel->owed -= len;
}

/* What the peer has sent still gets written. */
static void take_reset(struct channel *channel)
{
    channel->reset = true;
    channel->reading = channel->receiving = false;
}

/* It is of no more use at this end. */
static void give_up(struct channel *channel)
{
    tell(channel, PACKET_RESET, NO_BODY);
    take_pending(channel, channel->pending.len);
    channel->broken = channel->broken ?: EPIPE;
    take_reset(channel);
}

/* Reading */

static size_t room_to_read(const struct channel *channel)
{
    if (!channel->reading || (channel->kind == CHANNEL_LENDER && channel->in_flight > 0))
        return 0;
    return MIN(CHUNK, CHANNEL_WINDOW - channel->in_flight);
}

/* A socket reports a reset once, to a write too, and from then on an ordinary end. */
static void end_reading(struct channel *channel, bool cleanly)
{
    bool cut = channel->kind == CHANNEL_TCP && (!cleanly || channel->broken == ECONNRESET);
    channel->reading = false;
    if (cut || channel->kind == CHANNEL_STAND_IN)
        give_up(channel);
    else
        tell(channel, PACKET_END, NO_BODY);
}

/* Gives how many bytes it sent. */
static size_t send_some(struct channel *channel, enum packet_type type, size_t room)
{
    static char chunk[CHUNK];
    if (room == 0)
        return 0;
    ssize_t got = (channel->kind == CHANNEL_LENDER ? pipe_peek(channel->fd, chunk, room)
                                                   : read(channel->fd, chunk, room));
    struct mux *mux = channel->all->mux;
    if (got > 0 && mux->handlers->sending)
        mux->handlers->sending(mux->owner);
    if (got > 0)
        tell(channel, type, (struct cursor){ chunk, (size_t)got });
    else if (got == 0 || errno != EAGAIN)
        end_reading(channel, got == 0);
    size_t len = got > 0 ? (size_t)got : 0;
    channel->in_flight += len;
    channel->sent += len;
    return len;
}

static bool take_credit(struct channel *channel, struct cursor body)
{
    uint32_t len;
    if (!cursor_u32(&body, &len) || !cursor_empty(&body) || len > channel->in_flight)
        return false;
    channel->in_flight -= len;
    if (channel->kind == CHANNEL_LENDER)
        pipe_discard(channel->fd, len);
    return true;
}

/* Writing */

static void write_some(struct channel *channel)
{
    struct buf *pending = &channel->pending;
    ssize_t wrote =
        pending->len > 0 && !channel->broken ? write(channel->fd, pending->data, pending->len) : 0;
    if (wrote < 0 && errno != EAGAIN)
        channel->broken = errno;
    take_pending(channel, channel->broken ? pending->len : (size_t)MAX(wrote, 0));
    if (channel->owed >= CREDIT_BATCH && !channel->reset)
        give_credit(channel, channel->owed);
}

static void settle_loan(struct channel *channel, size_t unread)
{
    give_credit(channel, channel->owed - MIN(unread, channel->owed));
}

/* The pipe is writable, so it is empty or has lost its reader. A workload that has widened it is
 * taken to have read what it holds. */
static void lend_some(struct channel *channel)
{
    size_t unread = pipe_unread(channel->fd);
    if (unread > 0 && !pipe_has_reader(channel->fd)) {
        settle_loan(channel, unread);
        give_up(channel);
        return;
    }
    if (channel->pending.len == 0) {
        settle_loan(channel, 0);
        return;
    }
    ssize_t wrote = write(channel->fd, channel->pending.data, channel->pending.len);
    if (wrote > 0) {
        take_pending(channel, (size_t)wrote);
    } else if (errno != EAGAIN) {
        settle_loan(channel, unread);
        give_up(channel);
    }
}

static bool take_data(struct channel *channel, const struct packet *packet)
{
    bool last = packet->type == PACKET_LAST;
    size_t room = CHANNEL_WINDOW + (last ? CHANNEL_MAX_LAST : 0);
    if (!channel->receiving || (last && channel->kind != CHANNEL_STAND_IN) ||
        channel->pending.len + channel->owed + packet->body.len > room)
        return false;
    bool waiting = channel->pending.len > 0;
    buf_add(&channel->pending, packet->body.data, packet->body.len);
    channel->all->held += packet->body.len;
    if (!waiting && channel->kind != CHANNEL_BORROWER)
        write_some(channel);
    if (channel->kind == CHANNEL_TCP && channel->pending.len > 0 &&
        channel->all->held > CHANNELS_MAX_HELD)
        give_up(channel);
    return true;
}

/* A reset throws away what the socket has not sent, so it waits for that. */
static bool has_more_to_write(const struct channel *channel)
{
    if (channel->broken)
        return false;
    if (channel->kind == CHANNEL_TCP && channel->reset && channel->pending.len == 0) {
        socket_await_sent(channel->fd);
        return socket_has_unsent(channel->fd);
    }
    return channel->pending.len > 0 ||
           (channel->kind == CHANNEL_BORROWER && channel->owed > 0 && channel->receiving);
}

/* Both ways */

static void set_event(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

static void advance(struct channel *channel)
{
    if (channel->broken && !channel->reading && !channel->reset &&
        channel->kind != CHANNEL_TERMINAL)
        give_up(channel);
    bool writing = has_more_to_write(channel);
    if (!writing && !channel->receiving && !channel->reading)
        return channel_free(channel);
    if (!writing && !channel->receiving && !channel->shut)
        channel->shut = shutdown(channel->fd, SHUT_WR) <= 0;

    struct mux *mux = channel->all->mux;
    bool has_room = room_to_read(channel) > 0;
    mux->starving |= has_room && mux_busy(mux);
    set_event(channel->readable, has_room && !mux_busy(mux));
    set_event(channel->writable, writing);
}

static void on_ready(evutil_socket_t fd, short what, void *arg)
{
    struct channel *channel = arg;
    struct mux *mux = channel->all->mux;
    if (what & EV_READ)
        send_some(channel, PACKET_DATA, mux_busy(mux) ? 0 : room_to_read(channel));
    else if (channel->kind == CHANNEL_BORROWER)
        lend_some(channel);
    else if (channel->pending.len == 0 && channel->reset)
        channel->broken = EPIPE; /* all is sent, or never will be */
    else
        write_some(channel);
    advance(channel);
    mux->handlers->turned(mux->owner);
}

static void add(struct channels *all, uint32_t id, enum channel_kind kind, int fd)
{
    struct channel *channel = xnew(struct channel);
    bool receives = kind != CHANNEL_SOURCE && kind != CHANNEL_LENDER;
    *channel = (struct channel){
        .id = id,
        .kind = kind,
        .all = all,
        .fd = fd,
        .readable = loop_event(all->mux->loop, fd, EV_READ | EV_PERSIST, on_ready, channel),
        .writable = loop_event(all->mux->loop, fd, EV_WRITE | EV_PERSIST, on_ready, channel),
        .reading = kind != CHANNEL_SINK && kind != CHANNEL_BORROWER,
        .receiving = receives,
        .shut = !receives,
    };
    if (kind == CHANNEL_TCP)
        socket_adopt(fd);
    else if (kind != CHANNEL_LENDER) /* that shares its flags with whoever lent it */
        evutil_make_socket_nonblocking(fd);
    if (kind == CHANNEL_BORROWER)
        pipe_narrow(fd);
    if (!tsearch(channel, &all->tree, compare_ids))
        abort();
    LIST_INSERT_HEAD(&all->list, channel, entry);
    all->count++;
    advance(channel);
}

uint32_t channel_open(struct mux *mux, enum channel_kind kind, int fd)
{
    struct channels *all = mux->channels;
    do
        all->last_id += 2;
    while (all->last_id == 0 || find(all, all->last_id));
    add(all, all->last_id, kind, fd);
    return all->last_id;
}

bool channel_accept(struct mux *mux, uint32_t id, enum channel_kind kind, int fd)
{
    struct channels *all = mux->channels;
    bool rightful = id != 0 && id % 2 != mux->side && !find(all, id);
    if (rightful && fd >= 0 && all->count < CHANNELS_MAX) {
        add(all, id, kind, fd);
        return true;
    }
    socket_reset(&fd);
    mux_send(mux, &(struct packet){ PACKET_RESET, 1, { id } });
    return rightful;
}

void channel_pump(struct mux *mux, uint32_t id)
{
    struct channel *channel = find(mux->channels, id);
    if (!channel)
        return;
    send_some(channel, PACKET_DATA, room_to_read(channel));
    advance(channel);
}

uint64_t channel_sent(const struct mux *mux, uint32_t id)
{
    const struct channel *channel = find(mux->channels, id);
    return channel ? channel->sent : 0;
}

void channel_conclude(struct mux *mux, uint32_t id)
{
    struct channel *channel = find(mux->channels, id);
    if (!channel)
        return;
    if (channel->kind == CHANNEL_BORROWER)
        settle_loan(channel, pipe_unread(channel->fd));
    for (size_t left = CHANNEL_MAX_LAST, sent = 1; channel->reading && sent > 0; left -= sent)
        sent = send_some(channel, PACKET_LAST, MIN(left, CHUNK));
    channel_free(channel);
}

int channel_reclaim(struct mux *mux, uint32_t id, struct buf *ret_unwritten)
{
    struct channel *channel = find(mux->channels, id);
    if (!channel)
        return -1;
    buf_add(ret_unwritten, channel->pending.data, channel->pending.len);
    int fd = move_fd(&channel->fd);
    channel_free(channel);
    return fd;
}

/* The whole set */

struct channels *channels_new(struct mux *mux)
{
    struct channels *all = xnew(struct channels);
    *all = (struct channels){ mux, .last_id = mux->side };
    return all;
}

/* A packet may cross the one that closed its channel. */
bool channels_hear(struct channels *all, const struct packet *packet)
{
    struct channel *channel = find(all, packet->channels[0]);
    if (packet->count != 1 || !channel || channel->reset)
        return packet->count == 1;
    bool sensible = cursor_empty(&packet->body);
    if (packet->type == PACKET_RESET)
        take_reset(channel);
    else if (packet->type == PACKET_END)
        channel->receiving = false;
    else if (packet->type == PACKET_CREDIT)
        sensible = take_credit(channel, packet->body);
    else
        sensible = take_data(channel, packet);
    advance(channel);
    return sensible;
}

void channels_resume(struct channels *all)
{
    for (struct channel *channel = LIST_FIRST(&all->list), *next; channel; channel = next) {
        next = LIST_NEXT(channel, entry);
        advance(channel);
    }
}

/* A connection whose bytes have all come ends as it would have. */
void channels_abandon(struct channels *all)
{
    struct channel *channel;
    LIST_FOREACH (channel, &all->list, entry)
        if (channel->receiving || channel->kind != CHANNEL_TCP)
            take_reset(channel);
    channels_resume(all);
}

void channels_free(struct channels *all)
{
    for (struct channel *channel = LIST_FIRST(&all->list), *next; channel; channel = next) {
        next = LIST_NEXT(channel, entry);
        channel_free(channel);
    }
    free(all);
}

bool channels_reading(const struct mux *mux)
{
    const struct channel *channel;
    LIST_FOREACH (channel, &mux->channels->list, entry)
        if (channel->kind == CHANNEL_TCP && channel->reading)
            return true;
    return false;
}

bool channels_writing(const struct mux *mux)
{
    return mux->channels->held > 0;
}
