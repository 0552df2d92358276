#include "proxy/pipeline/h2.h"

#include "proxy/pipeline/codecs.h"
#include "proxy/pipeline/conversation.h"
#include "proxy/pipeline/h2_fields.h"

enum {
    MAX_STREAMS = 256,
    CONNECTION_WINDOW = 16 << 20,
    MAX_QUEUED_FRAMES = 4 * MAX_STREAMS, /* for a peer that asks and does not read the answers */
    FRAME_HEADER = 9,
};

static struct h2_stream *find_stream(const struct h2 *h2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(h2->session, id);
}

struct h2_stream *h2_stream_new(struct h2 *h2)
{
    struct h2_stream *stream = xnew(struct h2_stream);
    stream->leg.ops = h2->role->ops;
    stream->h2 = h2;
    LIST_INSERT_HEAD(&h2->streams, stream, link);
    h2->stream_count++;
    return stream;
}

static void stream_free(struct h2_stream *stream)
{
    struct h2 *h2 = stream->h2;
    LIST_REMOVE(stream, link);
    h2->stream_count--;
    pipeline_discharge(h2->conversation->pipeline, stream->owed);
    turn_reclaim(h2->transport->turn, &stream->out);
    buf_free(&stream->trailers);
    free(stream);
}

void h2_stream_reset(struct h2_stream *stream, uint32_t code)
{
    nghttp2_submit_rst_stream(stream->h2->session, NGHTTP2_FLAG_NONE, stream->id, code);
    transport_wake(stream->h2->transport);
}

static void give_up(struct h2_stream *stream, uint32_t code, const char *why)
{
    h2_stream_reset(stream, code);
    stream->h2->role->lost(stream, NGHTTP2_INTERNAL_ERROR, why);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct h2 *h2 = arg;
    h2->block.len = 0;
    turn_lend(h2->transport->turn, &h2->block);
    if (h2->role->serves)
        transport_set_timeout(h2->transport, HEAD_SECONDS);
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        struct h2_stream *stream = h2_stream_new(h2);
        stream->id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(session, stream->id, stream);
    }
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *arg)
{
    struct h2 *h2 = arg;
    h2_list_add(&h2->block, (struct cursor){ (const char *)name, name_len },
                (struct cursor){ (const char *)value, value_len });
    return 0;
}

static void end_block(struct h2 *h2)
{
    turn_reclaim(h2->transport->turn, &h2->block);
    if (h2->role->serves)
        transport_set_timeout(h2->transport, 0);
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *h2)
{
    end_block(h2);
    return 0;
}

/* In the one form, a body of no stated length is chunked; and only such a one has room for the
 * trailers that a head announces. */
static void take_head(struct h2_stream *stream, struct h2_block *block, bool has_body)
{
    struct http_head *head = &block->head;
    head->chunked = has_body && (!head->has_length || http_find_field(head, "trailer"));
    if (head->chunked) {
        head->has_length = false;
        head->content_length = 0;
    }
    stream->h2->role->head(stream, block, has_body);
}

/* RFC 9110, 6.5.1, as for a chunked body. */
static void take_trailers(struct h2_stream *stream, struct h2_block *block)
{
    if (block->fault || block->head.has_length || http_find_field(&block->head, "host"))
        give_up(stream, NGHTTP2_PROTOCOL_ERROR, "its trailers are malformed or too large");
    else
        exchange_end(&stream->leg, &block->head);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct h2 *h2 = arg;
    bool headers = frame->hd.type == NGHTTP2_HEADERS;
    bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    struct h2_stream *stream = find_stream(h2, frame->hd.stream_id);
    if (stream && (headers || frame->hd.type == NGHTTP2_DATA)) {
        bool trailers = headers && stream->got_head;
        struct h2_block block;
        struct error err;
        if (headers)
            h2_list_read(&h2->block, &block, &err);
        if (headers && !trailers)
            take_head(stream, &block, !last);
        bool ends = last && stream->leg.exchange && !stream->got_end;
        stream->got_end |= last;
        if (ends && trailers)
            take_trailers(stream, &block);
        else if (ends)
            exchange_end(&stream->leg, NULL);
    }
    if (headers)
        end_block(h2);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *arg)
{
    struct h2 *h2 = arg;
    struct h2_stream *stream = find_stream(h2, id);
    nghttp2_session_consume_connection(session, len);
    if (stream && stream->leg.exchange && !stream->got_end)
        exchange_data(&stream->leg, (struct cursor){ (const char *)data, len });
    if (!stream || !stream->leg.exchange || !exchange_blocked(&stream->leg))
        nghttp2_session_consume_stream(session, id, len);
    else if (pipeline_charge(h2->conversation->pipeline, len))
        stream->owed += len;
    else
        give_up(stream, NGHTTP2_ENHANCE_YOUR_CALM, "too much is waiting for slow readers");
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *arg)
{
    struct h2 *h2 = arg;
    struct h2_stream *stream = find_stream(h2, id);
    if (!stream)
        return 0;
    stream->id = 0;
    if (stream->leg.exchange)
        h2->role->lost(stream, code, nghttp2_http2_strerror(code));
    stream_free(stream);
    return 0;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *data, size_t len, int flags,
                       void *arg)
{
    struct h2 *h2 = arg;
    if (transport_congested(h2->transport))
        return NGHTTP2_ERR_WOULDBLOCK;
    buf_add(transport_output(h2->transport), data, len);
    return (ssize_t)len;
}

static int on_send_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                        size_t len, nghttp2_data_source *source, void *arg)
{
    struct h2 *h2 = arg;
    struct h2_stream *stream = source->ptr;
    if (transport_congested(h2->transport))
        return NGHTTP2_ERR_WOULDBLOCK;
    struct buf *out = transport_output(h2->transport);
    buf_add(out, header, FRAME_HEADER);
    buf_add(out, stream->out.data, len);
    buf_consume(&stream->out, len);
    if (stream->out.len == 0)
        turn_reclaim(h2->transport->turn, &stream->out);
    if (stream->leg.exchange && !h2_congested(&stream->leg))
        exchange_drained(&stream->leg);
    return 0;
}

static void submit_trailers(struct h2_stream *stream)
{
    struct h2_block block;
    struct h2_fields fields;
    struct error err;
    h2_list_read(&stream->trailers, &block, &err);
    h2_fields_from(&fields, &block.head, NULL);
    nghttp2_submit_trailer(stream->h2->session, stream->id, fields.items, fields.count);
}

/* An abort is sent from here, so that it follows the bytes that came before it. */
static ssize_t measure_body(nghttp2_session *session, int32_t id, uint8_t *room, size_t most,
                            uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    struct h2_stream *stream = source->ptr;
    size_t len = stream->out.len < most ? stream->out.len : most;
    if (stream->out.len == 0 && !stream->ended)
        return stream->aborted ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (len == stream->out.len && stream->ended) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (stream->trailers.len > 0) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            submit_trailers(stream);
        }
    }
    return (ssize_t)len;
}

nghttp2_data_provider h2_body_of(struct h2_stream *stream)
{
    return (nghttp2_data_provider){ { .ptr = stream }, measure_body };
}

void h2_data(struct leg *leg, struct cursor data)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    struct h2 *h2 = stream->h2;
    turn_lend(h2->transport->turn, &stream->out);
    buf_add(&stream->out, data.data, data.len);
    nghttp2_session_resume_data(h2->session, stream->id);
    transport_wake(h2->transport);
}

void h2_end(struct leg *leg, const struct http_head *trailers)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    for (size_t i = 0; trailers && i < trailers->field_count; i++)
        h2_list_add(&stream->trailers, trailers->fields[i].name, trailers->fields[i].value);
    stream->ended = true;
    nghttp2_session_resume_data(stream->h2->session, stream->id);
    transport_wake(stream->h2->transport);
}

bool h2_congested(const struct leg *leg)
{
    return ((const struct h2_stream *)leg)->out.len >= TRANSPORT_BACKLOG;
}

void h2_resume(struct leg *leg)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    struct h2 *h2 = stream->h2;
    if (stream->owed == 0 || stream->id == 0)
        return;
    nghttp2_session_consume_stream(h2->session, stream->id, stream->owed);
    pipeline_discharge(h2->conversation->pipeline, stream->owed);
    stream->owed = 0;
    transport_wake(h2->transport);
}

static void end_session(struct h2 *h2, const char *why)
{
    struct h2_stream *stream;
    transport_close(h2->transport);
    LIST_FOREACH (stream, &h2->streams, link)
        if (stream->leg.exchange)
            h2->role->lost(stream, NGHTTP2_CONNECT_ERROR, why);
}

void h2_serve(struct h2 *h2)
{
    struct transport *transport = h2->transport;
    nghttp2_session *session = h2->session;
    ssize_t result = 0;
    if (transport->timed_out)
        nghttp2_session_terminate_session(session, NGHTTP2_NO_ERROR);
    if (!cursor_empty(&transport->input) &&
        nghttp2_session_get_outbound_queue_size(session) < MAX_QUEUED_FRAMES) {
        result = nghttp2_session_mem_recv(session, (const uint8_t *)transport->input.data,
                                          transport->input.len);
        transport->input.len = 0;
    }
    if (result >= 0 && nghttp2_session_want_write(session))
        result = nghttp2_session_send(session);
    transport->paused = !cursor_empty(&transport->input);

    if (result < 0)
        end_session(h2, nghttp2_strerror((int)result));
    else if ((transport->write_failed && h2->role->serves) ||
             (transport->state != TRANSPORT_OPEN && !transport->paused))
        end_session(h2, "the connection closed");
    else if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        end_session(h2, "the session ended");
}

static nghttp2_session *session_new(struct h2 *h2)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *option;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_body);
    nghttp2_option_set_no_auto_window_update(option, 1);
    /* Real peers send such blanks, and other real peers let them. We trim them. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_max_send_header_block_length(option, 2 * HTTP_MAX_HEAD);
    if ((h2->role->serves ? nghttp2_session_server_new2
                          : nghttp2_session_client_new2)(&session, callbacks, h2, option) != 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    return session;
}

void h2_init(struct h2 *h2, const struct h2_role *role, struct conversation *conversation,
             struct transport *transport)
{
    *h2 = (struct h2){ role, conversation, transport };
    h2->session = session_new(h2);
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, role->window },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEAD },
        role->serves
            ? (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS }
            : (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
    };
    nghttp2_submit_settings(h2->session, NGHTTP2_FLAG_NONE, settings, ARRAY_LEN(settings));
    nghttp2_session_set_local_window_size(h2->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
}

void h2_close(struct h2 *h2)
{
    nghttp2_session_del(h2->session);
    for (struct h2_stream *stream = LIST_FIRST(&h2->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_free(stream);
    }
    buf_free(&h2->block);
}
