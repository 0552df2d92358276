/* One connection as a stream of clear bytes, with TLS or without.
 *
 * Whatever happens to it, its handler is served, and looks at the state below. No function here
 * calls the handler: what is written leaves at the end of the turn. The socket stays registered for
 * reading, so a request costs one recv and one send, and an idle connection holds no buffer. */
#pragma once

#include <openssl/ssl.h>

#include "base/cursor.h"
#include "proxy/pipeline/turn.h"

enum {
    TRANSPORT_BACKLOG = 64 << 10, /* unsent bytes at which a connection is congested */
};

struct transport_handler {
    void (*serve)(void *owner);  /* may not free the transport */
    void (*closed)(void *owner); /* follows transport_close or transport_abort, and frees it */
};

enum transport_input {
    TRANSPORT_OPEN,
    TRANSPORT_ENDED,
    TRANSPORT_BROKEN,
};

struct transport {
    /* For the handler, while it is served. */
    struct cursor input;        /* it takes what it can use, and finds the rest here next time */
    enum transport_input state; /* of what would follow `input` */
    bool paused;                /* the handler's to set: read no more bytes for now */
    bool handshaking;
    bool write_failed; /* what is written from now on is dropped */
    bool timed_out;    /* see transport_set_timeout */
    SSL *ssl;

    const struct transport_handler *handler;
    void *owner;
    struct turn *turn;
    int fd;
    struct event *readable, *writable;
    bool reading, writing;
    struct buf in;        /* what the handler left */
    struct buf out;       /* for the socket */
    struct buf clear;     /* for TLS, gathered so that records are few */
    struct cursor sealed; /* from the socket, while TLS reads it */
    struct task task;
    struct alarm alarm;
    bool finishing, finished, closing, aborting;
};

/* Takes over `fd`. */
must_check struct transport *transport_new(struct turn *turn, int fd,
                                           const struct transport_handler *handler, void *owner);

/* At once: with a reset if it was aborted or cannot send what it has, and else in good order. */
void transport_free(struct transport *transport);

/* Also wakes the new handler. */
void transport_hand_to(struct transport *transport, const struct transport_handler *handler,
                       void *owner);

/* Takes over `ssl`, before any input has been left or taken. */
void transport_start_tls(struct transport *transport, SSL *ssl);

/* Has the handler served in this turn. */
void transport_wake(struct transport *transport);

/* Sets `timed_out` after so long. Zero is for ever. */
void transport_set_timeout(struct transport *transport, unsigned seconds);

/* Two ways to write: add a little to this buffer, or hand over any amount. */
struct buf *transport_output(struct transport *transport);
void transport_write(struct transport *transport, struct cursor data);

size_t transport_backlog(const struct transport *transport);

/* Once that is no longer so, the handler is served. */
static inline bool transport_congested(const struct transport *transport)
{
    return transport_backlog(transport) >= TRANSPORT_BACKLOG;
}

/* Each first sends what was written. `finish` is a half-close. `close` then waits a little for the
 * peer's own end, and `abort` resets; after either of those, the handler is served no more. */
void transport_finish(struct transport *transport);
void transport_close(struct transport *transport);
void transport_abort(struct transport *transport);
