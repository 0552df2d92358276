/* Faces a client that speaks HTTP/1.1 or 1.0. Requests are taken one at a time, so a pipelined one
 * waits in the input until the one before it has been answered. */
#include "proxy/pipeline/codecs.h"
#include "proxy/pipeline/conversation.h"
#include "proxy/pipeline/h1.h"

struct h1_client {
    struct h1 h1;
    struct client client;
    struct conversation *conversation;
    bool old;          /* HTTP/1.0 */
    bool asked_head;   /* the method is HEAD */
    bool expects;      /* it may be waiting for 100 Continue */
    bool timing, told; /* of a head that has begun; of the client's end */
};

static void write_head(struct leg *leg, const struct http_head *head, bool has_body)
{
    struct h1_client *client = (struct h1_client *)leg;
    struct h1 *h1 = &client->h1;
    if (head->status < 200 && client->old)
        return;
    bool unsized = has_body && !head->has_length && head->status >= 200;
    struct buf *out = transport_output(h1->transport);
    http_write_head(out, head, unsized && !client->old);
    if (head->status == 100) {
        client->expects = false;
    } else if (head->status == 101) {
        h1_switch_protocols(h1);
    } else if (head->status >= 200) {
        h1->writing = H1_BODY;
        h1->framing = !unsized ? HTTP_SIZED : client->old ? HTTP_UNTIL_CLOSE : HTTP_CHUNKED;
        /* RFC 9110, 10.1.1: nobody can tell whether the body that was not asked for will come. */
        h1->keep_alive &= h1->framing != HTTP_UNTIL_CLOSE && !client->expects;
        if (!has_body && !head->has_length &&
            http_response_has_content(head->status, client->asked_head))
            buf_add_text(out, "Content-Length: 0\r\n");
        if (!h1->keep_alive || client->old)
            buf_add_text(out,
                         h1->keep_alive ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
    }
    buf_add(out, "\r\n", 2);
}

/* With no response at all, the client sees what it would see of a server that closed while idle. */
static void release(struct leg *leg)
{
    struct h1 *h1 = (struct h1 *)leg;
    if (h1->writing == H1_BODY)
        transport_abort(h1->transport);
    else if (h1->writing == H1_HEAD || h1->reading != H1_DONE || !h1->keep_alive)
        transport_close(h1->transport);
    else
        transport_wake(h1->transport);
    h1->reading = h1->writing = H1_HEAD;
}

static const struct leg_ops ops = {
    write_head, h1_data, h1_end, h1_congested, h1_resume, .release = release,
};

static void reject(struct h1_client *client, const struct error *why)
{
    client->h1.keep_alive = false;
    client->h1.reading = H1_DONE;
    exchange_reject(client->conversation, &client->h1.leg, why);
}

static void begin(struct h1_client *client, struct http_head *head)
{
    struct h1 *h1 = &client->h1;
    struct http_hop hop = http_take_hop_fields(head);
    bool has_body = head->chunked || head->content_length > 0;
    client->old = head->minor_version == 0;
    client->asked_head = http_text_is(head->method, "HEAD");
    client->expects = has_body && !client->old && http_find_field(head, "expect");
    h1->keep_alive = !hop.close && (!client->old || hop.keep_alive);
    h1->body =
        (struct http_body){ head->chunked ? HTTP_CHUNKED : HTTP_SIZED, head->content_length };
    h1->reading = H1_BODY;
    exchange_begin(client->conversation, &h1->leg, head, has_body);
}

static void read_head(struct h1_client *client)
{
    struct transport *transport = client->h1.transport;
    struct http_head head;
    struct error err;
    enum http_parse result = h1_read_head(&client->h1, http_parse_request, &head, &err);
    bool begun = result == HTTP_PARTIAL && !cursor_empty(&transport->input);
    if (begun && transport->timed_out) {
        request_too_slow(&err, "head", HEAD_SECONDS);
        result = HTTP_INVALID;
    } else if (begun && transport->state != TRANSPORT_OPEN) {
        http_malformed(&err, "the connection ended within a request");
        result = HTTP_INVALID;
    }
    if (begun != client->timing)
        transport_set_timeout(transport, begun ? HEAD_SECONDS : 0);
    client->timing = begun;

    if (result == HTTP_COMPLETE) {
        begin(client, &head);
    } else if (result == HTTP_INVALID) {
        client->asked_head = false;
        reject(client, &err);
    } else if (transport->state != TRANSPORT_OPEN) {
        transport_close(transport);
    }
}

static void read_body(struct h1_client *client)
{
    struct h1 *h1 = &client->h1;
    struct error err;
    client->expects &= cursor_empty(&h1->transport->input);
    bool unwanted = client->expects && h1->writing == H1_DONE;
    if (!unwanted && h1_read_body(h1, &err))
        return;
    if (!unwanted && h1->transport->state == TRANSPORT_OPEN)
        reject(client, &err);
    else
        exchange_abandon(&h1->leg);
}

static void await_response(struct h1_client *client)
{
    struct transport *transport = client->h1.transport;
    transport->paused = !cursor_empty(&transport->input);
    if (transport->state == TRANSPORT_BROKEN) {
        exchange_abandon(&client->h1.leg);
    } else if (transport->state == TRANSPORT_ENDED && !transport->paused && !client->told) {
        client->told = true;
        exchange_hang_up(&client->h1.leg);
    }
}

static void serve(void *owner)
{
    struct h1_client *client = owner;
    struct h1 *h1 = &client->h1;
    struct transport *transport = h1->transport;
    if (transport->write_failed || (transport->state == TRANSPORT_BROKEN && transport->paused)) {
        if (h1->leg.exchange)
            exchange_abandon(&h1->leg);
        transport_close(transport);
        return;
    }
    if (h1->leg.exchange && !transport_congested(transport))
        exchange_drained(&h1->leg);
    if (!h1->leg.exchange && !transport->closing) {
        transport->paused = transport_congested(transport);
        if (!transport->paused)
            read_head(client);
    }
    if (h1->leg.exchange && h1->reading == H1_BODY)
        read_body(client);
    if (h1->leg.exchange && h1->reading == H1_DONE)
        await_response(client);
}

static void closed(void *owner)
{
    conversation_closed(((struct h1_client *)owner)->conversation);
}

static void client_free(struct client *client)
{
    free((char *)client - offsetof(struct h1_client, client));
}

struct client *h1_client_new(struct conversation *conversation, struct transport *transport)
{
    static const struct transport_handler handler = { serve, closed };
    struct h1_client *client = xnew(struct h1_client);
    client->h1 = (struct h1){ .leg.ops = &ops, .transport = transport };
    client->client.free = client_free;
    client->conversation = conversation;
    transport_hand_to(transport, &handler, client);
    return &client->client;
}
