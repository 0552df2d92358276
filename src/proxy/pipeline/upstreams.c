#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "proxy/pipeline/exchange.h"
#include "proxy/socket.h"

enum {
    HANDSHAKE_SECONDS = 30,
};

struct upstream_attempt {
    struct conversation *conversation;
    bool http1_only;
    void *dial;
    struct transport *transport;
    LIST_ENTRY(upstream_attempt) link;
};

void upstream_failed(struct error *err, const char *format, ...)
{
    char what[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    error_set(err, "upstream_failed", "%s", what);
    error_set_hint(err, "The server may have acted on the request. Check it, and try again.");
}

static bool place(struct exchange *exchange)
{
    struct upstream *upstream;
    LIST_FOREACH (upstream, &exchange->conversation->upstreams.open, link) {
        bool suits = !upstream->multiplexes || !exchange->needs_http1;
        struct leg *leg = suits ? upstream->open(upstream) : NULL;
        if (leg) {
            exchange_enqueue(exchange, NULL);
            request_forward(exchange, leg);
            return true;
        }
    }
    return false;
}

static void attempt_free(struct upstream_attempt *attempt)
{
    if (attempt->dial)
        attempt->conversation->config.ops->drop_dial(attempt->dial);
    transport_free(attempt->transport);
    attempt->conversation->upstreams.attempt_count--;
    LIST_REMOVE(attempt, link);
    free(attempt);
}

/* Requests fail that no other attempt stands for. */
static void fail_waiting(struct conversation *conversation, size_t others, unsigned status,
                         const struct error *why)
{
    for (struct exchange *exchange = TAILQ_FIRST(&conversation->upstreams.waiting), *next; exchange;
         exchange = next) {
        next = TAILQ_NEXT(exchange, queue_link);
        if (others > 0) {
            others--;
        } else {
            exchange_fail(exchange, status, why);
            exchange_settle(exchange);
        }
    }
}

static void attempt_fail(struct upstream_attempt *attempt, unsigned status, const struct error *why)
{
    struct conversation *conversation = attempt->conversation;
    fail_waiting(conversation, conversation->upstreams.attempt_count - 1, status, why);
}

/* Returns how many still wait. */
static size_t place_waiting(struct upstreams *upstreams, bool *ret_need_http1)
{
    size_t left = 0;
    *ret_need_http1 = false;
    for (struct exchange *exchange = TAILQ_FIRST(&upstreams->waiting), *next; exchange;
         exchange = next) {
        next = TAILQ_NEXT(exchange, queue_link);
        if (!place(exchange)) {
            *ret_need_http1 |= exchange->needs_http1;
            left++;
        }
    }
    return left;
}

/* Requests are placed before the server is heard, so each new connection takes at least one. */
static void attempt_succeed(struct upstream_attempt *attempt, enum tls_protocol protocol)
{
    struct conversation *conversation = attempt->conversation;
    struct upstreams *upstreams = &conversation->upstreams;
    struct transport *transport = move_ptr(&attempt->transport);
    struct upstream *upstream = protocol == TLS_HTTP2 ? h2_upstream_new(conversation, transport)
                                                      : h1_upstream_new(transport);
    upstream->conversation = conversation;
    LIST_INSERT_HEAD(&upstreams->open, upstream, link);
    upstreams->serial = !upstream->multiplexes;
    attempt_free(attempt);
    bool need_http1;
    if (place_waiting(upstreams, &need_http1) > 0)
        upstreams_vacated(conversation);
}

static void serve_handshake(void *owner)
{
    struct upstream_attempt *attempt = owner;
    struct transport *transport = attempt->transport;
    struct error err;
    if (!transport->handshaking && transport->state == TRANSPORT_OPEN) {
        attempt_succeed(attempt, tls_protocol(transport->ssl));
    } else if (transport->state != TRANSPORT_OPEN) {
        tls_explain(transport->ssl, &err);
        attempt_fail(attempt, 502, &err);
        transport_abort(transport);
    } else if (transport->timed_out) {
        error_set(&err, "upstream_tls_failed",
                  "the server did not finish its TLS handshake in %d s", HANDSHAKE_SECONDS);
        error_set_hint(&err, "Check that this port speaks TLS.");
        attempt_fail(attempt, 504, &err);
        transport_abort(transport);
    }
}

static void on_handshake_closed(void *owner)
{
    struct upstream_attempt *attempt = owner;
    upstreams_vacated(attempt->conversation);
    attempt_free(attempt);
}

/* Without TLS there is no way to ask, so the server gets the version that the client chose. */
static void attempt_connected(struct upstream_attempt *attempt, int fd)
{
    static const struct transport_handler handler = { serve_handshake, on_handshake_closed };
    struct conversation *conversation = attempt->conversation;
    const struct conversation_config *config = &conversation->config;
    attempt->transport = transport_new(&conversation->pipeline->turn, fd, &handler, attempt);
    if (!conversation->transport->ssl || !config->tls) {
        bool http2 = conversation->client->multiplexes && !attempt->http1_only;
        attempt_succeed(attempt, http2 ? TLS_HTTP2 : TLS_HTTP1);
        return;
    }
    SSL *ssl = tls_connect(config->tls, config->host, config->port,
                           TLS_HTTP1 | (attempt->http1_only ? 0 : TLS_HTTP2));
    if (ssl) {
        transport_start_tls(attempt->transport, ssl);
        transport_set_timeout(attempt->transport, HANDSHAKE_SECONDS);
        return;
    }
    struct error err;
    error_set(&err, "upstream_tls_failed", "TLS towards the server cannot be set up");
    attempt_fail(attempt, 502, &err);
    attempt_free(attempt);
}

void upstream_dialled(struct upstream_attempt *attempt, int fd, const struct error *why)
{
    attempt->conversation->config.ops->drop_dial(move_ptr(&attempt->dial));
    if (fd >= 0) {
        attempt_connected(attempt, fd);
    } else {
        attempt_fail(attempt, 502, why);
        attempt_free(attempt);
    }
}

/* While the client made up its mind, the server may have given up on it. */
static bool is_untouched(int fd)
{
    char byte;
    return recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

static void attempt_start(struct conversation *conversation, bool http1_only)
{
    struct upstreams *upstreams = &conversation->upstreams;
    struct upstream_attempt *attempt = xnew(struct upstream_attempt);
    *attempt = (struct upstream_attempt){ conversation, http1_only };
    LIST_INSERT_HEAD(&upstreams->attempts, attempt, link);
    upstreams->attempt_count++;
    if (upstreams->first >= 0 && is_untouched(upstreams->first)) {
        attempt_connected(attempt, move_fd(&upstreams->first));
    } else {
        close_fd(&upstreams->first);
        attempt->dial = conversation->config.ops->dial(conversation->config.owner, attempt);
    }
}

static void serve_waiting(void *arg)
{
    struct conversation *conversation = arg;
    struct upstreams *upstreams = &conversation->upstreams;
    bool need_http1;
    size_t left = place_waiting(upstreams, &need_http1);
    size_t wanted = upstreams->serial || left == 0 ? left : 1;
    for (size_t i = upstreams->attempt_count; i < wanted; i++)
        attempt_start(conversation, need_http1);
}

void upstreams_request(struct exchange *exchange)
{
    struct upstreams *upstreams = &exchange->conversation->upstreams;
    if (TAILQ_EMPTY(&upstreams->waiting) && place(exchange))
        return;
    exchange_enqueue(exchange, &upstreams->waiting);
    upstreams_vacated(exchange->conversation);
}

void upstreams_vacated(struct conversation *conversation)
{
    if (!TAILQ_EMPTY(&conversation->upstreams.waiting))
        turn_defer(&conversation->pipeline->turn, &conversation->upstreams.task);
}

void upstream_closed(struct upstream *upstream)
{
    struct transport *transport = upstream->transport;
    LIST_REMOVE(upstream, link);
    upstream->free(upstream);
    transport_free(transport);
}

void upstreams_init(struct conversation *conversation, int first)
{
    struct upstreams *upstreams = &conversation->upstreams;
    *upstreams = (struct upstreams){ .task = { serve_waiting, conversation }, .first = first };
    TAILQ_INIT(&upstreams->waiting);
}

void upstreams_close(struct conversation *conversation)
{
    struct upstreams *upstreams = &conversation->upstreams;
    while (!LIST_EMPTY(&upstreams->attempts))
        attempt_free(LIST_FIRST(&upstreams->attempts));
    while (!LIST_EMPTY(&upstreams->open))
        upstream_closed(LIST_FIRST(&upstreams->open));
    turn_cancel(&conversation->pipeline->turn, &upstreams->task);
    close_fd(&upstreams->first);
}

bool upstreams_busy(const struct conversation *conversation)
{
    const struct upstream *upstream;
    LIST_FOREACH (upstream, &conversation->upstreams.open, link)
        if (transport_backlog(upstream->transport) > 0 ||
            socket_has_unsent(upstream->transport->fd))
            return true;
    return false;
}
