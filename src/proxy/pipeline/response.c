/* A response's way back: as it comes, unless secrets have to be taken out of it, or a
 * service's answer has to be edited for its caller. No exchange has both. */
#include "proxy/pipeline/exchange.h"

enum {
    MAX_INTERIM = 64, /* no flow control holds them back; further ones are dropped */
};

static bool accept_switch(struct exchange *exchange, const struct http_head *head,
                          struct error *err)
{
    const struct cursor *protocol = http_find_field(head, "upgrade");
    if (!protocol || !http_text_is(*protocol, "websocket") ||
        http_find_field(head, "sec-websocket-extensions")) {
        upstream_failed(err, "the server switched to something other than plain WebSocket");
        return false;
    }
    request_drop_body(exchange);
    exchange->websocket = websocket_new(exchange);
    exchange->request.ended = exchange->request.end_sent = false;
    return true;
}

void response_head(struct exchange *exchange, struct http_head *head, bool has_body)
{
    const struct conversation_config *config = &exchange->conversation->config;
    struct reply_edit *edit = exchange->petition.edit;
    struct response *response = &exchange->response;
    struct error err;
    bool has_content = has_body && http_response_has_content(
                                       head->status, http_text_is(exchange->head.method, "HEAD"));
    if (head->status < 200 && head->status != 101 && response->interim_count == MAX_INTERIM)
        return;
    response->interim_count++;
    exchange->request.repeatable = false;
    if (exchange->request.end_sent)
        request_drop_body(exchange);
    if (head->status < 200 || head->status == 204) /* RFC 9110, 8.6 */
        head->has_length = false;
    if (config->ops->amend)
        config->ops->amend(config->owner, &exchange->petition, head);
    if ((edit && head->status >= 200 && !reply_edit_head(edit, head, has_content, &err)) ||
        (exchange->rewrite.state &&
         !rewrite_reply_head(&exchange->rewrite, head, has_content, &err)) ||
        (head->status == 101 && !accept_switch(exchange, head, &err))) {
        exchange_fail(exchange, 502, &err);
        return;
    }
    response->begun = head->status >= 200 || exchange->websocket;
    response->has_body = has_content;
    exchange->client->ops->head(exchange->client, head, has_content);
}

/* Stops, with `expanding` set, where the client is congested. */
static bool rewrite_some(struct exchange *exchange, struct cursor *in)
{
    struct leg *client = exchange->client;
    struct cursor piece;
    struct error err;
    while (!(exchange->response.expanding = client->ops->congested(client))) {
        if (!rewrite_reply_body(&exchange->rewrite, in, &piece, &err)) {
            exchange_fail(exchange, 502, &err);
            return false;
        }
        if (cursor_empty(&piece))
            break;
        client->ops->data(client, piece);
    }
    return true;
}

/* `data` is NULL at the end. */
static bool edit_some(struct exchange *exchange, const struct cursor *data)
{
    struct reply_edit *edit = exchange->petition.edit;
    struct cursor piece;
    struct error err;
    if (!(data ? reply_edit_body(edit, *data, &piece, &err) : reply_edit_end(edit, &piece, &err))) {
        exchange_fail(exchange, 502, &err);
        return false;
    }
    if (piece.len > 0)
        exchange->client->ops->data(exchange->client, piece);
    return true;
}

void response_data(struct exchange *exchange, struct cursor data)
{
    struct response *response = &exchange->response;
    if (exchange->websocket)
        websocket_from_server(exchange, data);
    else if (!response->has_body)
        return;
    else if (exchange->petition.edit)
        edit_some(exchange, &data);
    else if (!exchange->rewrite.state)
        exchange->client->ops->data(exchange->client, data);
    else if ((response->expanding || rewrite_some(exchange, &data)) && data.len > 0)
        buf_add(&response->unread, data.data, data.len);
}

static void finish(struct exchange *exchange, struct http_head *trailers)
{
    struct leg *client = exchange->client;
    struct cursor rest = { 0 };
    struct error err;
    if (exchange->petition.edit && exchange->response.has_body && !edit_some(exchange, NULL))
        return;
    if (exchange->rewrite.state && exchange->response.has_body) {
        if (!rewrite_reply_end(&exchange->rewrite, &rest, &err)) {
            exchange_fail(exchange, 502, &err);
            return;
        }
        client->ops->data(client, rest);
    }
    if (trailers)
        rewrite_reply_fields(&exchange->rewrite, trailers);
    exchange->response.ended = true;
    client->ops->end(client, trailers);
}

void response_end(struct exchange *exchange, struct http_head *trailers)
{
    exchange->response.complete = true;
    if (exchange->response.expanding)
        exchange->response.trailers = kept_head_new(trailers);
    else
        finish(exchange, trailers);
}

void response_pump(struct exchange *exchange)
{
    struct response *response = &exchange->response;
    struct cursor in = { response->unread.data, response->unread.len };
    if (!response->expanding || !rewrite_some(exchange, &in))
        return;
    buf_consume(&response->unread, response->unread.len - in.len);
    if (response->expanding)
        return;
    buf_free(&response->unread);
    if (response->complete)
        finish(exchange, response->trailers ? &response->trailers->head : NULL);
}
