#include "proxy/pipeline/h1.h"

enum http_parse h1_read_head(struct h1 *h1,
                             enum http_parse (*parse)(struct cursor, struct http_head *,
                                                      struct error *),
                             struct http_head *ret, struct error *err)
{
    struct cursor *in = &h1->transport->input;
    /* RFC 9112, 2.2 */
    while (in->len >= 2 && memcmp(in->data, "\r\n", 2) == 0 && cursor_skip(in, 2))
        h1->scanned = 0;
    /* Parsing starts afresh, so a head that drips in is looked at only once a line. */
    bool news =
        in->len > h1->scanned &&
        (in->len >= HTTP_MAX_HEAD || memchr(in->data + h1->scanned, '\n', in->len - h1->scanned));
    enum http_parse result = news ? parse(*in, ret, err) : HTTP_PARTIAL;
    h1->scanned = result == HTTP_COMPLETE && cursor_skip(in, ret->len) ? 0 : in->len;
    return result;
}

static void end_body(struct h1 *h1, struct http_head *trailers)
{
    h1->reading = H1_DONE;
    if (trailers->field_count > 0) {
        size_t count = trailers->field_count;
        memset(trailers, 0, offsetof(struct http_head, fields));
        trailers->field_count = count;
        http_take_hop_fields(trailers);
    }
    exchange_end(&h1->leg, trailers->field_count > 0 ? trailers : NULL);
}

bool h1_read_body(struct h1 *h1, struct error *err)
{
    struct transport *transport = h1->transport;
    bool empty = h1->body.framing == HTTP_SIZED && h1->body.left == 0;
    if (!h1->leg.exchange || (!empty && (transport->paused = exchange_blocked(&h1->leg))))
        return true;

    struct http_head trailers;
    struct cursor data;
    enum http_body_read result;
    while ((result = http_body_read(&h1->body, &transport->input, &data, &trailers, err)) ==
           HTTP_BODY_DATA) {
        exchange_data(&h1->leg, data);
        if (!h1->leg.exchange)
            return true;
    }
    if (result == HTTP_BODY_END ||
        (h1->body.framing == HTTP_UNTIL_CLOSE && transport->state == TRANSPORT_ENDED)) {
        end_body(h1, &trailers);
        return true;
    }
    if (result == HTTP_BODY_PARTIAL && transport->state != TRANSPORT_OPEN)
        return http_malformed(err, "the connection ended within a body");
    /* Blocked for now, it may well have drained before any more comes. */
    transport->paused = result == HTTP_BODY_PARTIAL && exchange_blocked(&h1->leg);
    return result == HTTP_BODY_PARTIAL;
}

void h1_switch_protocols(struct h1 *h1)
{
    h1->reading = h1->writing = H1_BODY;
    h1->body = (struct http_body){ HTTP_UNTIL_CLOSE };
    h1->framing = HTTP_UNTIL_CLOSE;
    h1->keep_alive = false;
}

void h1_data(struct leg *leg, struct cursor data)
{
    struct h1 *h1 = (struct h1 *)leg;
    if (cursor_empty(&data))
        return;
    if (h1->framing == HTTP_CHUNKED) {
        char line[] = "____________________\r\n";
        struct cursor size = http_digits(line + 20, data.len, 16);
        buf_add(transport_output(h1->transport), size.data, size.len + 2);
    }
    transport_write(h1->transport, data);
    if (h1->framing == HTTP_CHUNKED)
        buf_add_text(transport_output(h1->transport), "\r\n");
}

void h1_end(struct leg *leg, const struct http_head *trailers)
{
    struct h1 *h1 = (struct h1 *)leg;
    h1->writing = H1_DONE;
    if (h1->framing == HTTP_CHUNKED) {
        struct buf *out = transport_output(h1->transport);
        buf_add_text(out, "0\r\n");
        if (trailers)
            http_write_fields(out, trailers);
        buf_add_text(out, "\r\n");
    } else if (h1->framing == HTTP_UNTIL_CLOSE) {
        transport_finish(h1->transport);
    }
}

bool h1_congested(const struct leg *leg)
{
    return transport_congested(((const struct h1 *)leg)->transport);
}

void h1_resume(struct leg *leg)
{
    transport_wake(((struct h1 *)leg)->transport);
}
