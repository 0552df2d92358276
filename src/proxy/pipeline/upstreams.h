/* A conversation's connections to its upstream: reused while they last, and made when a request
 * finds none free. They speak TLS if the client does. No other conversation shares them, since what
 * a program may reach, and what a server may tie to a connection, are its own. */
#pragma once

#include "proxy/pipeline/codecs.h"

TAILQ_HEAD(exchange_queue, exchange);

struct upstreams {
    LIST_HEAD(, upstream) open;
    LIST_HEAD(, upstream_attempt) attempts;
    struct exchange_queue waiting;
    struct task task;
    size_t attempt_count;
    int first;   /* the connection that the conversation came with, until it is needed */
    bool serial; /* the server is known to take one request at a time on a connection */
};

void upstreams_init(struct conversation *conversation, int first);
void upstreams_close(struct conversation *conversation);

/* Leads to request_forward or to exchange_fail, unless the exchange leaves its queue. */
void upstreams_request(struct exchange *exchange);

/* A leg has been released, so a waiting request may have its place. */
void upstreams_vacated(struct conversation *conversation);

bool upstreams_busy(const struct conversation *conversation);

/* For the codecs. */
void upstream_closed(struct upstream *upstream);
printf_like(2) void upstream_failed(struct error *err, const char *format, ...);
