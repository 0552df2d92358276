/* Faces an upstream in HTTP/2. */
#include "proxy/pipeline/codecs.h"
#include "proxy/pipeline/h2_fields.h"
#include "proxy/pipeline/upstreams.h"

enum {
    WINDOW = 4 << 20, /* 80 MB/s from 50 ms away */
};

struct h2_upstream {
    struct h2 h2; /* first, so that a stream's h2 leads here */
    struct upstream upstream;
    bool idle, reused;
    bool has_hung_up; /* some stream may have */
};

static struct h2_upstream *of_upstream(struct upstream *upstream)
{
    return (struct h2_upstream *)((char *)upstream - offsetof(struct h2_upstream, upstream));
}

static void write_head(struct leg *leg, const struct http_head *head, bool has_body)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    struct transport *transport = stream->h2->transport;
    nghttp2_data_provider body = h2_body_of(stream);
    struct h2_fields fields;
    h2_fields_from(&fields, head, transport->ssl ? "https" : "http");
    stream->id = nghttp2_submit_request(stream->h2->session, NULL, fields.items, fields.count,
                                        has_body ? &body : NULL, stream);
    if (stream->id < 0) /* open_leg has ruled out all but a lack of memory */
        abort();
    transport_wake(transport);
}

static void hang_up(struct leg *leg)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    stream->hung_up = ((struct h2_upstream *)stream->h2)->has_hung_up = true;
    transport_wake(stream->h2->transport);
}

static void release(struct leg *leg)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    if (stream->id > 0 && !(stream->got_end && stream->ended))
        h2_stream_reset(stream, NGHTTP2_CANCEL);
}

static void lost(struct h2_stream *stream, uint32_t code, const char *why)
{
    bool reused = ((struct h2_upstream *)stream->h2)->reused;
    enum leg_loss loss = LEG_FAILED;
    if (code == NGHTTP2_REFUSED_STREAM) /* RFC 9113, 8.7 */
        loss = LEG_UNTOUCHED;
    else if (code == NGHTTP2_HTTP_1_1_REQUIRED)
        loss = LEG_NEEDS_HTTP1;
    else if (stream->h2->transport->closing && reused)
        loss = LEG_STALE;
    struct error err;
    upstream_failed(&err, "the server's HTTP/2 stream ended early: %s", why);
    exchange_lose(&stream->leg, loss, &err);
}

static void take_head(struct h2_stream *stream, struct h2_block *block, bool has_body)
{
    stream->got_head = block->head.status >= 200;
    if (!stream->leg.exchange)
        return;
    if (block->fault)
        lost(stream, NGHTTP2_PROTOCOL_ERROR, block->fault->message);
    else
        exchange_response(&stream->leg, &block->head, has_body);
}

/* HTTP/2 has no half-close to pass on, and a client that has gone should not be worked for. */
static void cancel_hung_up(struct h2_upstream *server)
{
    struct h2_stream *stream;
    server->has_hung_up = false;
    LIST_FOREACH (stream, &server->h2.streams, link) {
        if (!stream->hung_up || !stream->leg.exchange)
            continue;
        if (nghttp2_session_get_stream_local_close(server->h2.session, stream->id) == 1)
            lost(stream, NGHTTP2_CANCEL, "the client closed its side of the connection");
        else
            server->has_hung_up = true;
    }
}

static void serve(void *owner)
{
    struct h2_upstream *server = owner;
    struct transport *transport = server->h2.transport;
    h2_serve(&server->h2);
    if (server->has_hung_up)
        cancel_hung_up(server);
    if (server->h2.stream_count == 0 && !server->idle && !transport->closing) {
        server->idle = server->reused = true;
        transport_set_timeout(transport, UPSTREAM_IDLE_SECONDS);
    }
}

static struct leg *open_leg(struct upstream *upstream)
{
    struct h2_upstream *server = of_upstream(upstream);
    struct h2 *h2 = &server->h2;
    if (h2->transport->closing || !nghttp2_session_check_request_allowed(h2->session) ||
        h2->stream_count >= nghttp2_session_get_remote_settings(
                                h2->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS))
        return NULL;
    transport_set_timeout(h2->transport, 0);
    server->idle = false;
    return &h2_stream_new(h2)->leg;
}

static void closed(void *owner)
{
    upstream_closed(&((struct h2_upstream *)owner)->upstream);
}

static void upstream_free(struct upstream *upstream)
{
    struct h2_upstream *server = of_upstream(upstream);
    if (server->h2.stream_count > 0)
        transport_abort(upstream->transport);
    h2_close(&server->h2);
    free(server);
}

struct upstream *h2_upstream_new(struct conversation *conversation, struct transport *transport)
{
    static const struct leg_ops ops = {
        write_head, h2_data, h2_end, h2_congested, h2_resume, hang_up, release,
    };
    static const struct h2_role role = { &ops, false, WINDOW, take_head, lost };
    static const struct transport_handler handler = { serve, closed };
    struct h2_upstream *server = xnew(struct h2_upstream);
    h2_init(&server->h2, &role, conversation, transport);
    server->upstream =
        (struct upstream){ open_leg, upstream_free, .transport = transport, .multiplexes = true };
    transport_hand_to(transport, &handler, server);
    return &server->upstream;
}
