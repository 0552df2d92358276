#include "proxy/rebuff.h"

#include <string.h>
#include <sys/socket.h>

#include "http/head.h"
#include "proxy/hello.h"
#include "proxy/socket.h"

enum {
    PATIENCE_MS = 10000,
    DISCARD_SIZE = 16 << 10,
};

struct rebuff {
    int fd;
    const struct notice *notice;
    struct event *readable, *writable, *deadline;
    struct buf reply;
    bool composed, client_ended, told;
    void (*done)(void *owner);
    void *owner;
};

static void compose(struct rebuff *rebuff, enum rebuff_protocol protocol)
{
    /* RFC 8446, 5.1 and 6: two bytes in a record of version 3.3, `fatal` and `access_denied`. */
    static const char alert[] = { TLS_ALERT, 3, 3, 0, 2, 2, 49 };
    const struct notice *notice = rebuff->notice;
    if (protocol == REBUFF_TLS)
        buf_add(&rebuff->reply, alert, sizeof alert);
    else
        buf_printf(&rebuff->reply,
                   "HTTP/1.1 %u %s\r\n"
                   "Content-Type: text/plain; charset=utf-8\r\n"
                   "Content-Length: %zu\r\n"
                   "Cache-Control: no-store\r\n"
                   "Connection: close\r\n\r\n%s",
                   notice->status, http_reason(notice->status), strlen(notice->text), notice->text);
    rebuff->composed = true;
    event_add(rebuff->writable, NULL);
}

/* RFC 9112, 9.6: closing with bytes unread would reset the connection and could lose the reply. */
static void on_readable(int fd, short what, void *arg)
{
    struct rebuff *rebuff = arg;
    char bytes[DISCARD_SIZE];
    ssize_t len = recv(fd, bytes, sizeof bytes, 0);
    if (len > 0 && !rebuff->composed)
        compose(rebuff, bytes[0] == TLS_HANDSHAKE ? REBUFF_TLS : REBUFF_HTTP);
    if (len > 0 || (len < 0 && errno == EAGAIN))
        return;
    rebuff->client_ended = true;
    event_del(rebuff->readable);
    if (rebuff->told || !rebuff->composed)
        rebuff->done(rebuff->owner);
}

static void on_writable(int fd, short what, void *arg)
{
    struct rebuff *rebuff = arg;
    ssize_t sent = send(fd, rebuff->reply.data, rebuff->reply.len, MSG_NOSIGNAL);
    if (sent < 0) {
        if (errno != EAGAIN)
            rebuff->done(rebuff->owner);
        return;
    }
    buf_consume(&rebuff->reply, (size_t)sent);
    if (rebuff->reply.len > 0)
        return;
    rebuff->told = true;
    event_del(rebuff->writable);
    shutdown(fd, SHUT_WR);
    if (rebuff->client_ended)
        rebuff->done(rebuff->owner);
}

static void on_deadline(int fd, short what, void *arg)
{
    struct rebuff *rebuff = arg;
    rebuff->done(rebuff->owner);
}

struct rebuff *rebuff_new(struct event_base *loop, int fd, const struct notice *notice,
                          void (*done)(void *owner), void *owner)
{
    struct rebuff *rebuff = xnew(struct rebuff);
    *rebuff = (struct rebuff){
        .fd = fd,
        .notice = notice,
        .readable = loop_event(loop, fd, EV_READ | EV_PERSIST, on_readable, rebuff),
        .writable = loop_event(loop, fd, EV_WRITE | EV_PERSIST, on_writable, rebuff),
        .deadline = loop_timer(loop, on_deadline, rebuff),
        .done = done,
        .owner = owner,
    };
    socket_adopt(fd);
    event_add(rebuff->readable, NULL);
    loop_after(rebuff->deadline, PATIENCE_MS);
    if (notice->protocol != REBUFF_UNKNOWN)
        compose(rebuff, notice->protocol);
    return rebuff;
}

void rebuff_free(struct rebuff *rebuff)
{
    if (!rebuff)
        return;
    loop_drop(&rebuff->readable);
    loop_drop(&rebuff->writable);
    loop_drop(&rebuff->deadline);
    if (rebuff->told)
        close_fd(&rebuff->fd);
    else
        socket_reset(&rebuff->fd);
    buf_free(&rebuff->reply);
    free(rebuff);
}
