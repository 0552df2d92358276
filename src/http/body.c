#include "http/body.h"

/* With its line end. A line past the limit comes without one, for the parser to refuse. */
static bool take_line(struct cursor *in, struct cursor *ret)
{
    const char *end = in->len > 0 ? memchr(in->data, '\n', in->len) : NULL;
    if (!end && in->len <= HTTP_MAX_CHUNK_LINE)
        return false;
    return cursor_slice(in, end ? (size_t)(end - in->data) + 1 : in->len, ret);
}

/* Nothing is taken until the section is whole. */
static enum http_body_read read_trailers(struct cursor *in, struct http_head *ret,
                                         struct error *err)
{
    enum http_chunked state = HTTP_CHUNK_TRAILER;
    for (struct cursor rest = *in, line; take_line(&rest, &line);) {
        uint64_t none;
        if (!http_chunked_line(&state, line, &none, err))
            return HTTP_BODY_INVALID;
        if (state == HTTP_CHUNK_DONE) {
            *in = rest;
            return HTTP_BODY_END;
        }
        if (ret->field_count == HTTP_MAX_FIELDS || in->len - rest.len > HTTP_MAX_TRAILERS) {
            http_malformed(err, "a body has too many trailers, or too long ones");
            return HTTP_BODY_INVALID;
        }
        line.len -= 2;
        if (!http_parse_field(line, &ret->fields[ret->field_count++], err))
            return HTTP_BODY_INVALID;
    }
    return HTTP_BODY_PARTIAL;
}

enum http_body_read http_body_read(struct http_body *body, struct cursor *in,
                                   struct cursor *ret_data, struct http_head *ret_trailers,
                                   struct error *err)
{
    ret_trailers->field_count = 0;
    while (body->framing == HTTP_CHUNKED && body->left == 0) {
        struct cursor line;
        if (body->chunked == HTTP_CHUNK_TRAILER)
            return read_trailers(in, ret_trailers, err);
        if (!take_line(in, &line))
            return HTTP_BODY_PARTIAL;
        if (!http_chunked_line(&body->chunked, line, &body->left, err))
            return HTTP_BODY_INVALID;
    }
    if (body->framing == HTTP_UNTIL_CLOSE)
        body->left = in->len;
    else if (body->left == 0)
        return HTTP_BODY_END;
    if (cursor_empty(in) ||
        !cursor_slice(in, body->left < in->len ? body->left : in->len, ret_data))
        return HTTP_BODY_PARTIAL;
    body->left -= ret_data->len;
    return HTTP_BODY_DATA;
}
