#include "proxy/dns.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "proxy/dns_message.h"
#include "proxy/listener.h"

enum {
    READ_SIZE = 4096,
    DATAGRAMS_PER_TURN = 32,
    MAX_STREAMS = 64,
    STREAM_IDLE_MS = 10000,
};

struct stream {
    struct dns *dns;
    int fd;
    struct event *readable;
    struct buf in; /* less than one message and one read */
    LIST_ENTRY(stream) link;
};

struct dns {
    struct event_base *loop;
    struct names *names;
    int udp;
    struct event *datagrams;
    struct listener *listener;
    LIST_HEAD(, stream) streams;
    size_t stream_count;
};

static void on_datagram(int fd, short what, void *arg)
{
    struct dns *dns = arg;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        char query[READ_SIZE];
        struct sockaddr_storage from;
        socklen_t from_len = sizeof from;
        ssize_t len = recvfrom(fd, query, sizeof query, 0, (struct sockaddr *)&from, &from_len);
        if (len < 0)
            return;
        scoped_buf struct buf reply = { 0 };
        if (dns_answer(dns->names, (struct cursor){ query, (size_t)len }, &reply))
            sendto(fd, reply.data, reply.len, 0, (struct sockaddr *)&from, from_len);
    }
}

static void stream_free(struct stream *stream)
{
    LIST_REMOVE(stream, link);
    stream->dns->stream_count--;
    loop_drop(&stream->readable);
    close_fd(&stream->fd);
    buf_free(&stream->in);
    free(stream);
}

/* RFC 1035, 4.2.2. A client that leaves a whole socket buffer of replies unread is dropped. */
static bool stream_answer(struct stream *stream)
{
    scoped_buf struct buf out = { 0 };
    struct cursor in = { stream->in.data, stream->in.len }, query;
    for (uint16_t len; cursor_u16(&in, &len) && cursor_slice(&in, len, &query);) {
        scoped_buf struct buf reply = { 0 };
        if (!dns_answer(stream->dns->names, query, &reply))
            return false;
        buf_add(&out, &(uint16_t){ htons((uint16_t)reply.len) }, sizeof len);
        buf_add(&out, reply.data, reply.len);
        buf_consume(&stream->in, sizeof len + len);
    }
    return out.len == 0 || send(stream->fd, out.data, out.len, MSG_NOSIGNAL) == (ssize_t)out.len;
}

static bool stream_read(struct stream *stream)
{
    ssize_t len = recv(stream->fd, buf_reserve(&stream->in, READ_SIZE), READ_SIZE, 0);
    if (len <= 0)
        return len < 0 && errno == EAGAIN;
    buf_commit(&stream->in, (size_t)len);
    return stream_answer(stream);
}

static void on_stream(int fd, short what, void *stream)
{
    if (!(what & EV_READ) || !stream_read(stream))
        stream_free(stream);
}

static void on_accepted(void *owner, int fd)
{
    struct dns *dns = owner;
    if (dns->stream_count == MAX_STREAMS) {
        close(fd);
        return;
    }
    struct stream *stream = xnew(struct stream);
    stream->dns = dns;
    stream->fd = fd;
    stream->readable = loop_event(dns->loop, fd, EV_READ | EV_PERSIST, on_stream, stream);
    loop_after(stream->readable, STREAM_IDLE_MS);
    LIST_INSERT_HEAD(&dns->streams, stream, link);
    dns->stream_count++;
}

struct dns *dns_new(struct event_base *loop, struct names *names, int udp, int tcp)
{
    struct dns *dns = xnew(struct dns);
    *dns = (struct dns){
        .loop = loop,
        .names = names,
        .udp = udp,
        .datagrams = loop_event(loop, udp, EV_READ | EV_PERSIST, on_datagram, dns),
        .listener = listener_new(loop, tcp, on_accepted, dns),
    };
    event_add(dns->datagrams, NULL);
    return dns;
}

void dns_free(struct dns *dns)
{
    if (!dns)
        return;
    for (struct stream *stream = LIST_FIRST(&dns->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_free(stream);
    }
    listener_free(dns->listener);
    loop_drop(&dns->datagrams);
    close_fd(&dns->udp);
    free(dns);
}
