/* Faces a client that speaks HTTP/2. Extended CONNECT is not offered, so clients open WebSockets
 * over HTTP/1.1. */
#include "proxy/pipeline/codecs.h"
#include "proxy/pipeline/conversation.h"
#include "proxy/pipeline/h2_fields.h"

enum {
    WINDOW = 256 << 10, /* the client is near */
};

struct h2_client {
    struct client client;
    struct h2 h2;
};

static void write_head(struct leg *leg, const struct http_head *head, bool has_body)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    nghttp2_session *session = stream->h2->session;
    nghttp2_data_provider body = h2_body_of(stream);
    struct h2_fields fields;
    h2_fields_from(&fields, head, NULL);
    stream->sent_head = head->status >= 200;
    if (stream->sent_head)
        nghttp2_submit_response(session, stream->id, fields.items, fields.count,
                                has_body ? &body : NULL);
    else
        nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, stream->id, NULL, fields.items,
                               fields.count, NULL);
    transport_wake(stream->h2->transport);
}

static void release(struct leg *leg)
{
    struct h2_stream *stream = (struct h2_stream *)leg;
    h2_resume(leg);
    if (stream->id == 0 || stream->ended)
        return;
    stream->aborted = true;
    if (stream->sent_head)
        h2_data(leg, (struct cursor){ 0 });
    else
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
}

/* RFC 9113, 8.3.1. Host goes first, where HTTP/1.1 servers look for it. */
static bool settle_host(struct h2_block *block, struct error *err)
{
    struct http_head *head = &block->head;
    const struct cursor *host = http_find_field(head, "host");
    struct cursor authority = block->authority;
    if (!authority.data)
        return true;
    if (host)
        return cursor_equal_folded(*host, authority) ||
               http_malformed(err, "Host and :authority differ");
    if (head->field_count == HTTP_MAX_FIELDS)
        return http_too_large(err, HTTP_MAX_FIELDS, "fields");
    memmove(head->fields + 1, head->fields, head->field_count++ * sizeof *head->fields);
    head->fields[0] = (struct http_field){ HTTP_TEXT("host"), authority };
    return true;
}

/* What would not fit in a request line, whatever nghttp2 lets by. */
static bool check_start(struct h2_block *block, struct error *err)
{
    struct http_head *head = &block->head;
    if (!head->target.data) /* CONNECT */
        head->target = block->authority;
    struct cursor target = head->target;
    if (cursor_empty(&target) || http_token_len(head->method) != head->method.len ||
        memchr(target.data, ' ', target.len) || memchr(target.data, '\t', target.len))
        return http_malformed(err, ":method or :path holds a blank");
    return true;
}

static void take_head(struct h2_stream *stream, struct h2_block *block, bool has_body)
{
    struct conversation *conversation = stream->h2->conversation;
    struct error err;
    stream->got_head = true;
    if (block->fault || !check_start(block, &err) || !settle_host(block, &err)) {
        stream->got_end = true;
        exchange_reject(conversation, &stream->leg, block->fault ?: &err);
    } else {
        exchange_begin(conversation, &stream->leg, &block->head, has_body);
    }
}

static void lost(struct h2_stream *stream, uint32_t code, const char *why)
{
    exchange_abandon(&stream->leg);
}

static void serve(void *owner)
{
    h2_serve(&((struct h2_client *)owner)->h2);
}

static void closed(void *owner)
{
    conversation_closed(((struct h2_client *)owner)->h2.conversation);
}

static void client_free(struct client *client)
{
    h2_close(&((struct h2_client *)client)->h2);
    free(client);
}

struct client *h2_client_new(struct conversation *conversation, struct transport *transport)
{
    static const struct leg_ops ops = {
        write_head, h2_data, h2_end, h2_congested, h2_resume, .release = release,
    };
    static const struct h2_role role = { &ops, true, WINDOW, take_head, lost };
    static const struct transport_handler handler = { serve, closed };
    struct h2_client *client = xnew(struct h2_client);
    client->client = (struct client){ client_free, .multiplexes = true };
    h2_init(&client->h2, &role, conversation, transport);
    transport_hand_to(transport, &handler, client);
    return &client->client;
}
