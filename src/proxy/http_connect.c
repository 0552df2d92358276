#include "proxy/http_connect.h"

#include <string.h>
#include <sys/socket.h>

#include "base/buf.h"
#include "http/head.h"
#include "policy/host.h"

enum {
    PATIENCE_MS = 30000,
    READ_SIZE = 4096,
};

struct http_connect {
    int fd;
    bool has_credentials;
    struct buf request, answer;
    size_t passed_over; /* of the answer: interim responses */
    struct event *ready, *deadline;
    void (*done)(void *owner, int fd, const struct error *why);
    void *owner;
};

/* Nothing that the proxy wrote is repeated but its status: the rest could echo the credentials. */
static void give_up(struct http_connect *attempt, const char *what, unsigned status)
{
    struct error why;
    if (status == 0)
        error_set(&why, "proxy_failed", "the upstream proxy %s", what);
    else
        error_set(&why, "proxy_refused", "the upstream proxy %s with status %u", what, status);
    if (status == 407)
        error_set_hint(&why, attempt->has_credentials
                                 ? "check the user and password in the proxy's URL"
                                 : "give the proxy's URL as http://USER:PASSWORD@HOST:PORT");
    else if (status != 0)
        error_set_hint(&why, "have the proxy allow CONNECT there, or list the host under no_proxy");
    else
        error_set_hint(&why, "check that upstream_proxy or HTTPS_PROXY names an HTTP proxy");
    attempt->done(attempt->owner, -1, &why);
}

/* Looks before it takes: a server that speaks first may have done so right behind the head. */
static void on_readable(int fd, short what, void *arg)
{
    struct http_connect *attempt = arg;
    struct buf *answer = &attempt->answer;
    char *room = buf_reserve(answer, READ_SIZE);
    ssize_t seen = recv(fd, room, READ_SIZE, MSG_PEEK);
    if (seen < 0 && errno == EAGAIN)
        return;
    if (seen <= 0) {
        give_up(attempt, "closed the connection without an answer", 0);
        return;
    }
    struct http_head head;
    struct error unused;
    struct cursor pending = { answer->data + attempt->passed_over,
                              answer->len - attempt->passed_over + (size_t)seen };
    enum http_parse parsed = http_parse_response(pending, &head, &unused);
    ssize_t ours = parsed == HTTP_COMPLETE ? seen - (ssize_t)(pending.len - head.len) : seen;
    if (parsed == HTTP_INVALID || answer->len > HTTP_MAX_HEAD ||
        recv(fd, room, (size_t)ours, 0) != ours) {
        give_up(attempt, "did not answer in HTTP", 0);
        return;
    }
    buf_commit(answer, (size_t)ours);
    if (parsed == HTTP_PARTIAL)
        return;
    if (head.status < 200)
        attempt->passed_over = answer->len;
    else if (head.status < 300)
        attempt->done(attempt->owner, move_fd(&attempt->fd), NULL);
    else
        give_up(attempt, "refused the connection", head.status);
}

static void on_writable(int fd, short what, void *arg)
{
    struct http_connect *attempt = arg;
    ssize_t sent = send(fd, attempt->request.data, attempt->request.len, MSG_NOSIGNAL);
    if (sent > 0)
        buf_consume(&attempt->request, (size_t)sent);
    if (attempt->request.len > 0 && (sent > 0 || errno == EAGAIN))
        return;
    /* After a failure too: reading finds out what the proxy had to say. */
    struct event_base *loop = event_get_base(attempt->ready);
    loop_drop(&attempt->ready);
    attempt->ready = loop_event(loop, fd, EV_READ | EV_PERSIST, on_readable, attempt);
    event_add(attempt->ready, NULL);
}

static void on_deadline(int fd, short what, void *attempt)
{
    give_up(attempt, "did not answer in time", 0);
}

static void write_request(struct buf *out, const struct http_connect_config *config)
{
    scoped_free char *target = host_with_port(config->host, config->port);
    buf_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (config->credentials)
        buf_printf(out, "Proxy-Authorization: Basic %s\r\n", config->credentials);
    buf_add_text(out, "\r\n");
}

struct http_connect *http_connect_new(const struct http_connect_config *config)
{
    struct http_connect *attempt = xnew(struct http_connect);
    *attempt = (struct http_connect){
        .fd = config->fd,
        .has_credentials = config->credentials != NULL,
        .ready = loop_event(config->loop, config->fd, EV_WRITE | EV_PERSIST, on_writable, attempt),
        .deadline = loop_timer(config->loop, on_deadline, attempt),
        .done = config->done,
        .owner = config->owner,
    };
    write_request(&attempt->request, config);
    event_add(attempt->ready, NULL);
    loop_after(attempt->deadline, PATIENCE_MS);
    return attempt;
}

void http_connect_free(struct http_connect *attempt)
{
    if (!attempt)
        return;
    loop_drop(&attempt->ready);
    loop_drop(&attempt->deadline);
    close_fd(&attempt->fd);
    buf_free(&attempt->request);
    buf_free(&attempt->answer);
    free(attempt);
}
