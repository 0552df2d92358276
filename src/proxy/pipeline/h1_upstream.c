/* Faces an upstream in HTTP/1.1, one request at a time. */
#include "proxy/pipeline/codecs.h"
#include "proxy/pipeline/h1.h"
#include "proxy/pipeline/upstreams.h"

struct h1_upstream {
    struct h1 h1;
    struct upstream upstream;
    bool asked_head, asked_upgrade;
    bool reused, heard; /* it was idle before this request; a response to this one has begun */
    unsigned idle_seconds;
};

static struct h1_upstream *of_upstream(struct upstream *upstream)
{
    return (struct h1_upstream *)((char *)upstream - offsetof(struct h1_upstream, upstream));
}

static void write_head(struct leg *leg, const struct http_head *head, bool has_body)
{
    struct h1_upstream *server = (struct h1_upstream *)leg;
    struct h1 *h1 = &server->h1;
    server->asked_head = http_text_is(head->method, "HEAD");
    server->asked_upgrade = http_find_field(head, "upgrade");
    h1->writing = H1_BODY;
    h1->framing = has_body && !head->has_length ? HTTP_CHUNKED : HTTP_SIZED;
    struct buf *out = transport_output(h1->transport);
    http_write_head(out, head, has_body);
    buf_add(out, "\r\n", 2);
}

/* The server can decide what that means, just as if the client were its peer. */
static void hang_up(struct leg *leg)
{
    struct h1 *h1 = (struct h1 *)leg;
    transport_finish(h1->transport);
}

static void release(struct leg *leg)
{
    struct h1_upstream *server = (struct h1_upstream *)leg;
    struct h1 *h1 = &server->h1;
    struct transport *transport = h1->transport;
    if (h1->reading != H1_DONE || h1->writing != H1_DONE)
        transport_abort(transport);
    else if (!h1->keep_alive || transport->finishing || transport->write_failed)
        transport_close(transport);
    else
        transport_set_timeout(transport, server->idle_seconds);
    /* Whatever follows a response is for no request, and is noticed when next it is served. */
    if (h1->reading == H1_DONE && transport->paused)
        transport_wake(transport);
    server->reused = true;
}

static const struct leg_ops ops = {
    write_head, h1_data, h1_end, h1_congested, h1_resume, hang_up, release,
};

static void lose(struct h1_upstream *server, enum leg_loss loss, const char *what,
                 const char *detail)
{
    struct error err;
    upstream_failed(&err, "%s%s", what, detail);
    exchange_lose(&server->h1.leg, loss, &err);
}

/* Leaving a second before the server does avoids a race with it. */
static unsigned idle_seconds(unsigned announced)
{
    if (announced == 0 || announced > UPSTREAM_IDLE_SECONDS)
        return UPSTREAM_IDLE_SECONDS;
    return announced > 2 ? announced - 2 : 1;
}

/* RFC 9112, 6.3 */
static void take_response(struct h1_upstream *server, struct http_head *head)
{
    struct h1 *h1 = &server->h1;
    struct http_hop hop = http_take_hop_fields(head);
    bool has_body = http_response_has_content(head->status, server->asked_head) &&
                    (!head->has_length || head->content_length > 0);
    if (head->status == 101) {
        if (!server->asked_upgrade || h1->writing != H1_DONE) {
            lose(server, LEG_FAILED, "the server switched protocols unasked", "");
            return;
        }
        h1_switch_protocols(h1);
    } else if (head->status >= 200) {
        h1->body = (struct http_body){ .left = has_body ? head->content_length : 0 };
        if (has_body && !head->has_length)
            h1->body.framing = head->chunked ? HTTP_CHUNKED : HTTP_UNTIL_CLOSE;
        h1->reading = H1_BODY;
        h1->keep_alive = !hop.close && (head->minor_version > 0 || hop.keep_alive) &&
                         h1->body.framing != HTTP_UNTIL_CLOSE;
        server->idle_seconds = idle_seconds(hop.idle_seconds);
    }
    exchange_response(&h1->leg, head, has_body);
}

static void read_heads(struct h1_upstream *server)
{
    struct h1 *h1 = &server->h1;
    struct http_head head;
    struct error err;
    server->heard |= !cursor_empty(&h1->transport->input);
    while (h1->leg.exchange && h1->reading == H1_HEAD) {
        enum http_parse result = h1_read_head(h1, http_parse_response, &head, &err);
        if (result == HTTP_COMPLETE)
            take_response(server, &head);
        else if (result == HTTP_INVALID)
            lose(server, LEG_FAILED, "the server sent ", err.message);
        else if (h1->transport->state != TRANSPORT_OPEN)
            lose(server, server->reused && !server->heard ? LEG_STALE : LEG_FAILED,
                 "the server closed the connection without a response", "");
        else
            return;
    }
}

static bool is_spent(const struct transport *transport)
{
    return transport->state != TRANSPORT_OPEN || !cursor_empty(&transport->input);
}

static void serve(void *owner)
{
    struct h1_upstream *server = owner;
    struct h1 *h1 = &server->h1;
    struct transport *transport = h1->transport;
    struct error err;
    transport->paused = false;
    if (h1->leg.exchange && !transport_congested(transport))
        exchange_drained(&h1->leg);
    read_heads(server);
    if (h1->leg.exchange && h1->reading == H1_BODY && !h1_read_body(h1, &err))
        lose(server, LEG_FAILED, "the server sent ", err.message);
    /* An early response, from a server that wants no more of the request. */
    if (h1->leg.exchange && h1->reading == H1_DONE &&
        (h1->framing == HTTP_UNTIL_CLOSE ? transport->write_failed : is_spent(transport)))
        lose(server, LEG_FAILED, "the server left", "");
    if (!h1->leg.exchange && (is_spent(transport) || transport->timed_out))
        transport_close(transport);
}

static struct leg *open_leg(struct upstream *upstream)
{
    struct h1_upstream *server = of_upstream(upstream);
    struct transport *transport = upstream->transport;
    if (server->h1.leg.exchange || transport->closing || transport->state != TRANSPORT_OPEN ||
        transport->in.len > 0)
        return NULL;
    transport_set_timeout(transport, 0);
    server->h1.reading = server->h1.writing = H1_HEAD;
    server->heard = false;
    return &server->h1.leg;
}

static void closed(void *owner)
{
    upstream_closed(&((struct h1_upstream *)owner)->upstream);
}

static void upstream_free(struct upstream *upstream)
{
    free(of_upstream(upstream));
}

struct upstream *h1_upstream_new(struct transport *transport)
{
    static const struct transport_handler handler = { serve, closed };
    struct h1_upstream *server = xnew(struct h1_upstream);
    server->h1 = (struct h1){ .leg.ops = &ops, .transport = transport };
    server->upstream = (struct upstream){ open_leg, upstream_free, .transport = transport };
    transport_hand_to(transport, &handler, server);
    transport_set_timeout(transport, UPSTREAM_IDLE_SECONDS);
    return &server->upstream;
}
