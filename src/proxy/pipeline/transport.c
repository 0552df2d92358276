#include "proxy/pipeline/transport.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "proxy/pipeline/transport_tls.h"
#include "proxy/socket.h"

enum {
    DIRECT_SIZE = 32 << 10, /* from here on, a copy costs more than a send of its own */
    PARTING_SECONDS = 10,
};

static void watch(struct event *event, bool *watched, bool wanted)
{
    if (wanted && !*watched)
        event_add(event, NULL);
    else if (!wanted && *watched)
        event_del(event);
    *watched = wanted;
}

static void serve(struct transport *transport, struct cursor fresh)
{
    struct buf *in = &transport->in;
    bool kept = in->len > 0;
    if (transport->closing)
        return;
    if (kept)
        buf_add(in, fresh.data, fresh.len);
    transport->input = kept ? buf_view(in) : fresh;
    transport->handler->serve(transport->owner);

    if (cursor_empty(&transport->input) || transport->closing)
        buf_free(in);
    else if (kept)
        buf_consume(in, in->len - transport->input.len);
    else
        buf_add(in, transport->input.data, transport->input.len);
    if (transport->state != TRANSPORT_OPEN || !transport->paused)
        watch(transport->readable, &transport->reading, transport->state == TRANSPORT_OPEN);
}

/* A failed send has taken the error that would have told a reset from an end. */
static enum transport_input how_it_ended(const struct transport *transport, ssize_t result)
{
    bool cut = transport->ssl && (transport->handshaking || SSL_has_pending(transport->ssl));
    return result < 0 || transport->write_failed || cut ? TRANSPORT_BROKEN : TRANSPORT_ENDED;
}

static void on_readable(int fd, short what, void *arg)
{
    struct transport *transport = arg;
    /* A pause costs nothing until bytes come, and an end is still noticed during one. TLS ends with
     * bytes, and so is given one read. */
    bool full = transport->in.len > 0 || !transport->ssl;
    if (transport->paused && full && socket_has_unread(fd)) {
        watch(transport->readable, &transport->reading, false);
        return;
    }
    char *scratch = turn_scratch(transport->turn);
    ssize_t len = recv(fd, scratch, TURN_READ_SIZE, 0);
    if (len < 0 && errno == EAGAIN)
        return;
    struct cursor fresh = { scratch, len > 0 ? (size_t)len : 0 };
    if (len <= 0)
        transport->state = how_it_ended(transport, len);
    else if (transport->ssl && !transport->closing)
        fresh = transport_tls_open(transport, fresh);
    if (transport->closing && len <= 0)
        transport_wake(transport);
    serve(transport, fresh);
}

/* Sends what is waiting and then `more`, and keeps what the socket did not take. */
static void send_out(struct transport *transport, struct cursor more)
{
    struct buf *out = &transport->out;
    struct iovec parts[] = { { out->data, out->len }, { (char *)more.data, more.len } };
    ssize_t sent = 0;
    if (!transport->write_failed && more.len > 0)
        sent = sendmsg(transport->fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
                       MSG_NOSIGNAL);
    else if (!transport->write_failed && out->len > 0)
        sent = send(transport->fd, out->data, out->len, MSG_NOSIGNAL);
    transport->write_failed |= sent < 0 && errno != EAGAIN;

    size_t done = transport->write_failed ? out->len + more.len : sent > 0 ? (size_t)sent : 0;
    size_t own = done < out->len ? done : out->len;
    buf_consume(out, own);
    if (cursor_skip(&more, done - own) && more.len > 0) {
        turn_lend(transport->turn, out);
        buf_add(out, more.data, more.len);
    }
    if (out->len == 0)
        turn_reclaim(transport->turn, out);
}

static void seal_gathered(struct transport *transport)
{
    if (transport->clear.len == 0)
        return;
    transport_tls_seal(transport, buf_view(&transport->clear));
    turn_reclaim(transport->turn, &transport->clear);
}

static void notify_close(struct transport *transport)
{
    SSL *ssl = transport->ssl;
    if (ssl && !transport->handshaking && !(SSL_get_shutdown(ssl) & SSL_SENT_SHUTDOWN) &&
        SSL_shutdown(ssl) < 0)
        ERR_clear_error();
}

static void flush(struct transport *transport)
{
    seal_gathered(transport);
    if (transport->finishing)
        notify_close(transport);
    send_out(transport, (struct cursor){ 0 });
    if (transport->out.len == 0 && transport->finishing && !transport->finished) {
        transport->finished = true;
        shutdown(transport->fd, SHUT_WR);
    }
}

/* A reset discards what is unsent, and so does closing with bytes unread (RFC 9112, 9.6). */
static bool may_leave(struct transport *transport)
{
    if (transport->timed_out || transport->write_failed)
        return true;
    if (transport->out.len > 0)
        return false;
    if (transport->aborting)
        return transport->state == TRANSPORT_BROKEN || !socket_has_unsent(transport->fd);
    if (transport->alarm.ticks == 0)
        transport_set_timeout(transport, PARTING_SECONDS);
    return transport->state != TRANSPORT_OPEN;
}

static void run(void *arg)
{
    struct transport *transport = arg;
    serve(transport, (struct cursor){ 0 });
    bool congested = transport_congested(transport), write_failed = transport->write_failed;
    flush(transport);
    if (transport->closing && may_leave(transport)) {
        transport->handler->closed(transport->owner);
        return;
    }
    if (congested != transport_congested(transport) || write_failed != transport->write_failed)
        transport_wake(transport);
    watch(transport->writable, &transport->writing, transport->out.len > 0 || transport->aborting);
    if (transport->closing)
        watch(transport->readable, &transport->reading, transport->state == TRANSPORT_OPEN);
}

static void on_writable(int fd, short what, void *transport)
{
    transport_wake(transport);
}

static void on_alarm(void *arg)
{
    struct transport *transport = arg;
    transport->timed_out = true;
    transport_wake(transport);
}

struct transport *transport_new(struct turn *turn, int fd, const struct transport_handler *handler,
                                void *owner)
{
    struct transport *transport = xnew(struct transport);
    *transport = (struct transport){
        .handler = handler,
        .owner = owner,
        .turn = turn,
        .fd = fd,
        .readable = loop_event(turn->loop, fd, EV_READ | EV_PERSIST, on_readable, transport),
        .writable = loop_event(turn->loop, fd, EV_WRITE | EV_PERSIST, on_writable, transport),
        .task = { run, transport },
        .alarm.task = { on_alarm, transport },
    };
    socket_adopt(fd);
    watch(transport->readable, &transport->reading, true);
    return transport;
}

void transport_free(struct transport *transport)
{
    if (!transport)
        return;
    loop_drop(&transport->readable);
    loop_drop(&transport->writable);
    if (!transport->aborting) {
        seal_gathered(transport);
        notify_close(transport);
        send_out(transport, (struct cursor){ 0 });
    }
    if (transport->aborting || transport->out.len > 0)
        socket_reset(&transport->fd);
    close_fd(&transport->fd);
    SSL_free(transport->ssl);
    turn_cancel(transport->turn, &transport->task);
    turn_set_alarm(transport->turn, &transport->alarm, 0);
    buf_free(&transport->in);
    buf_free(&transport->out);
    buf_free(&transport->clear);
    free(transport);
}

void transport_hand_to(struct transport *transport, const struct transport_handler *handler,
                       void *owner)
{
    transport->handler = handler;
    transport->owner = owner;
    transport_set_timeout(transport, 0);
    transport_wake(transport);
}

void transport_start_tls(struct transport *transport, SSL *ssl)
{
    transport_tls_attach(transport, ssl);
    transport->input = transport_tls_open(transport, transport->input);
}

void transport_wake(struct transport *transport)
{
    turn_defer(transport->turn, &transport->task);
}

void transport_set_timeout(struct transport *transport, unsigned seconds)
{
    transport->timed_out = false;
    turn_set_alarm(transport->turn, &transport->alarm, seconds);
}

struct buf *transport_output(struct transport *transport)
{
    struct buf *buf = transport->ssl ? &transport->clear : &transport->out;
    turn_lend(transport->turn, buf);
    transport_wake(transport);
    return buf;
}

void transport_write(struct transport *transport, struct cursor data)
{
    if (data.len < DIRECT_SIZE || transport->writing) {
        buf_add(transport_output(transport), data.data, data.len);
        return;
    }
    if (transport->ssl) {
        seal_gathered(transport);
        transport_tls_seal(transport, data);
        data.len = 0;
    }
    send_out(transport, data);
    transport_wake(transport);
}

size_t transport_backlog(const struct transport *transport)
{
    return transport->out.len + transport->clear.len;
}

void transport_finish(struct transport *transport)
{
    transport->finishing = true;
    transport_wake(transport);
}

void transport_close(struct transport *transport)
{
    if (transport->closing)
        return;
    transport->closing = true;
    transport->paused = false;
    transport_set_timeout(transport, 0);
    transport_finish(transport);
}

void transport_abort(struct transport *transport)
{
    if (transport->closing)
        return;
    transport->closing = transport->aborting = true;
    transport->paused = false;
    socket_await_sent(transport->fd);
    transport_set_timeout(transport, PARTING_SECONDS);
    transport_wake(transport);
}
