/* HTTP/2 on a transport, by nghttp2: what its two ends have in common.
 *
 * Back-pressure is a stream's window, which is given back only while its exchange is not blocked.
 * The connection's window is always given back, so a stalled stream holds up no other. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "proxy/pipeline/leg.h"
#include "proxy/pipeline/transport.h"

struct h2_stream {
    struct leg leg; /* first, so that a leg is its stream */
    struct h2 *h2;
    int32_t id;
    bool got_head, got_end; /* the final head, that is */
    size_t owed;            /* window that has not been given back */

    struct buf out;
    struct buf trailers; /* names and values, each ending in NUL */
    bool sent_head, ended, aborted, hung_up;
    LIST_ENTRY(h2_stream) link;
};

/* The fields of a header block as they came, pseudo-fields aside. */
struct h2_block {
    struct http_head head;
    struct cursor authority;
    const struct error *fault; /* why it cannot be used, or NULL */
};

struct h2_role {
    const struct leg_ops *ops;
    bool serves;     /* it faces a client */
    uint32_t window; /* for each stream */
    void (*head)(struct h2_stream *stream, struct h2_block *block, bool has_body);
    void (*lost)(struct h2_stream *stream, uint32_t code, const char *why); /* has an exchange */
};

struct h2 {
    const struct h2_role *role;
    struct conversation *conversation;
    struct transport *transport;
    nghttp2_session *session;
    LIST_HEAD(, h2_stream) streams;
    size_t stream_count;
    struct buf block; /* that is being received, in the form of `trailers` above */
};

void h2_init(struct h2 *h2, const struct h2_role *role, struct conversation *conversation,
             struct transport *transport);
void h2_close(struct h2 *h2);

/* Reads, writes, and closes the transport when the session is over. */
void h2_serve(struct h2 *h2);

/* It lasts until nghttp2 closes the stream that is given its id, or the session ends. */
struct h2_stream *h2_stream_new(struct h2 *h2);
void h2_stream_reset(struct h2_stream *stream, uint32_t code);

/* Where nghttp2 finds a stream's body. */
nghttp2_data_provider h2_body_of(struct h2_stream *stream);

void h2_data(struct leg *leg, struct cursor data);
void h2_end(struct leg *leg, const struct http_head *trailers);
bool h2_congested(const struct leg *leg);
void h2_resume(struct leg *leg);
