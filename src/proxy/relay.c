/* Each direction is a flow, which reads only when it has nothing left to write: back-pressure needs
 * no more than that. Small messages are copied, which takes fewer system calls. A read that fills
 * the buffer switches the flow to splice(), until the bulk is over. */
#include "proxy/relay.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "proxy/socket.h"

enum {
    COPY_SIZE = 16 << 10,
    LONG_RUN = 16 << 20,
    BATCH_WAIT_MS = 2,
    WIND_DOWN_TICK_MS = 10,
    WIND_DOWN_TICKS = 1000, /* without progress */
};

struct flow {
    struct relay *relay;
    struct flow *opposite;
    int from, to;
    struct event *readable, *writable;
    struct buf copied;
    struct pipe_ends pipe; /* borrowed while `piped` is not 0 */
    size_t piped;
    uint64_t unseen; /* bytes that may pass before the gate must look again */
    uint64_t run;    /* bytes spliced without a pause or a word in return */
    bool bulk, batching, spoke;
    bool ended; /* nothing more will be read */
    bool mute;  /* the end is not passed on as a half-close */
    bool lost;  /* `to` has been reset */
};

struct relay {
    struct relay_config config;
    struct flow up, down;
    enum relay_gate gate;
    bool aborted;
    struct event *wind_down;
    unsigned idle_ticks;
};

static bool flow_holds_bytes(const struct flow *flow)
{
    return flow->copied.len > 0 || flow->piped > 0;
}

static bool flow_finished(const struct flow *flow)
{
    return flow->ended && !flow_holds_bytes(flow);
}

static bool flow_undelivered(const struct flow *flow)
{
    return flow_holds_bytes(flow) || (!flow->ended && socket_has_unread(flow->from));
}

static bool flow_owes(const struct flow *flow)
{
    return !flow->lost && (flow_undelivered(flow) || socket_has_unsent(flow->to));
}

static void flow_stop(struct flow *flow)
{
    event_del(flow->readable);
    event_del(flow->writable);
    buf_free(&flow->copied);
    if (flow->piped > 0)
        pipes_return(flow->relay->config.pipes, flow->pipe, false);
    flow->piped = 0;
    flow->ended = true;
}

/* A reset discards what the kernel has not sent, so it waits for that. */
static bool relay_finished(const struct relay *relay)
{
    return flow_finished(&relay->up) && flow_finished(&relay->down) &&
           !(relay->aborted && (flow_owes(&relay->up) || flow_owes(&relay->down)));
}

static void on_wind_down_tick(int fd, short what, void *arg)
{
    struct relay *relay = arg;
    bool stalled = ++relay->idle_ticks > WIND_DOWN_TICKS;
    relay->aborted |= stalled;
    if (stalled || relay_finished(relay))
        relay->config.done(relay->config.owner);
    else
        loop_after(relay->wind_down, WIND_DOWN_TICK_MS);
}

/* No event says that a send queue is empty, and a peer may never take its last bytes. */
static void wind_down(struct relay *relay)
{
    if (relay->wind_down)
        return;
    relay->wind_down = loop_timer(relay->config.pipes->loop, on_wind_down_tick, relay);
    loop_after(relay->wind_down, WIND_DOWN_TICK_MS);
}

/* The socket that `flow` writes to is dead, but what it had received can still be read. The kernel
 * reports the error once, and then an ordinary end. EPIPE means that a real one came first. */
static void flow_lose(struct flow *flow, int error)
{
    flow_stop(flow);
    flow->lost = true;
    flow->opposite->mute |= error != EPIPE;
    flow->relay->aborted = true;
    wind_down(flow->relay);
}

static ssize_t flow_write(struct flow *flow)
{
    if (flow->piped == 0) {
        ssize_t sent = send(flow->to, flow->copied.data, flow->copied.len, MSG_NOSIGNAL);
        if (sent > 0)
            buf_consume(&flow->copied, (size_t)sent);
        return sent;
    }
    ssize_t sent = splice(flow->pipe.read, NULL, flow->to, NULL, flow->piped, SPLICE_F_NONBLOCK);
    if (sent > 0)
        flow->piped -= (size_t)sent;
    if (flow->piped == 0)
        pipes_return(flow->relay->config.pipes, flow->pipe, true);
    return sent;
}

/* A long download is cheapest in large batches. Nothing else waits for one: the run starts afresh
 * as soon as the other side speaks, or a batch is not full within a tick. */
static void flow_await_bytes(struct flow *flow)
{
    bool batching = flow->run >= LONG_RUN;
    if (batching != flow->batching)
        socket_await_batch(flow->from, batching ? PIPES_CAPACITY : 1);
    if (batching && !flow->batching)
        socket_widen(flow->to);
    flow->batching = batching;
    if (batching) {
        loop_after(flow->readable, BATCH_WAIT_MS);
    } else {
        event_add(flow->readable, NULL);
        event_remove_timer(flow->readable);
    }
}

/* Writes what it can, and waits for whatever must come next. */
static void flow_push(struct flow *flow)
{
    if (flow_holds_bytes(flow)) {
        if (flow_write(flow) < 0 && errno != EAGAIN) {
            flow_lose(flow, errno);
            return;
        }
        flow->spoke = true;
        flow->relay->idle_ticks = 0;
    }
    if (flow_holds_bytes(flow)) {
        event_del(flow->readable);
        event_add(flow->writable, NULL);
    } else if (flow->ended) {
        flow_stop(flow);
        if (!flow->mute)
            shutdown(flow->to, SHUT_WR);
    } else {
        buf_free(&flow->copied);
        event_del(flow->writable);
        flow_await_bytes(flow);
    }
}

/* False leaves the socket to recv(). That also steps over TCP's urgent mark, at which splice()
 * reports nothing to read, or the end, for ever. */
static bool flow_splice_in(struct flow *flow)
{
    struct pipes *pipes = flow->relay->config.pipes;
    if (!flow->bulk || flow->unseen < COPY_SIZE || !pipes_borrow(pipes, &flow->pipe))
        return false;
    size_t most = flow->unseen < PIPES_CAPACITY ? flow->unseen : PIPES_CAPACITY;
    ssize_t got = splice(flow->from, NULL, flow->pipe.write, NULL, most, SPLICE_F_NONBLOCK);
    flow->bulk = got >= COPY_SIZE;
    if (got > 0) {
        flow->piped = (size_t)got;
        flow->unseen -= flow->piped;
        flow->run += flow->piped;
        return true;
    }
    if (got < 0 && errno != EAGAIN)
        flow_lose(flow->opposite, errno);
    pipes_return(pipes, flow->pipe, true);
    return false;
}

static void flow_ask_gate(struct flow *flow, struct cursor in)
{
    struct relay *relay = flow->relay;
    relay->gate = relay->config.gate(relay->config.owner, in, &flow->copied, &flow->unseen);
    if (relay->gate == RELAY_PASS)
        return;
    flow->ended = flow->opposite->mute = true;
    wind_down(relay);
}

static void flow_copy_in(struct flow *flow)
{
    char bytes[COPY_SIZE];
    size_t most = flow->unseen > 0 && flow->unseen < sizeof bytes ? flow->unseen : sizeof bytes;
    ssize_t got = recv(flow->from, bytes, most, 0);
    if (got < 0) {
        if (errno != EAGAIN) {
            flow_lose(flow->opposite, errno);
            flow->ended = true;
        }
        return;
    }
    flow->ended = got == 0;
    flow->bulk = got == COPY_SIZE;
    if (flow->unseen == 0) {
        flow_ask_gate(flow, (struct cursor){ bytes, (size_t)got });
    } else {
        buf_add(&flow->copied, bytes, (size_t)got);
        flow->unseen -= (size_t)got;
    }
}

static void on_ready(int fd, short what, void *arg)
{
    struct flow *flow = arg;
    struct relay *relay = flow->relay;
    flow->opposite->run = 0;
    if (!(what & (EV_READ | EV_WRITE)))
        flow->run = 0;
    if ((what & EV_READ) && !flow_splice_in(flow))
        flow_copy_in(flow);
    if (relay->gate != RELAY_ABORT)
        flow_push(flow);
    if (relay->gate == RELAY_ABORT || relay_finished(relay))
        relay->config.done(relay->config.owner);
}

static void flow_start(struct flow *flow, struct relay *relay, int from, int to, bool gated)
{
    struct event_base *loop = relay->config.pipes->loop;
    *flow = (struct flow){
        .relay = relay,
        .opposite = flow == &relay->up ? &relay->down : &relay->up,
        .from = from,
        .to = to,
        .readable = loop_event(loop, from, EV_READ | EV_PERSIST, on_ready, flow),
        .writable = loop_event(loop, to, EV_WRITE | EV_PERSIST, on_ready, flow),
        .unseen = gated ? 0 : UINT64_MAX,
    };
    socket_adopt(from);
    event_add(flow->readable, NULL);
}

struct relay *relay_new(const struct relay_config *config)
{
    struct relay *relay = xnew(struct relay);
    relay->config = *config;
    flow_start(&relay->up, relay, config->client, config->server, config->gate != NULL);
    flow_start(&relay->down, relay, config->server, config->client, false);
    return relay;
}

static void flow_free(struct flow *flow)
{
    flow_stop(flow);
    loop_drop(&flow->readable);
    loop_drop(&flow->writable);
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    bool cut = relay->aborted || relay->gate == RELAY_ABORT || flow_undelivered(&relay->up) ||
               flow_undelivered(&relay->down);
    flow_free(&relay->up);
    flow_free(&relay->down);
    loop_drop(&relay->wind_down);
    void (*release)(int *) = cut ? socket_reset : close_fd;
    release(&relay->config.client);
    release(&relay->config.server);
    free(relay);
}

int relay_take_client(struct relay *relay)
{
    if (relay->gate == RELAY_END ? relay->aborted : relay->down.spoke)
        return -1;
    return move_fd(&relay->config.client);
}

bool relay_owes_server(const struct relay *relay)
{
    return flow_owes(&relay->up);
}

bool relay_owes_client(const struct relay *relay)
{
    return flow_owes(&relay->down);
}
