#include "http/target.h"

#include <string.h>

static size_t span_until(struct cursor text, char one, char other)
{
    size_t len = 0;
    while (len < text.len && text.data[len] != one && text.data[len] != other)
        len++;
    return len;
}

static bool is_port_suffix(struct cursor text)
{
    for (size_t i = 0; i < text.len; i++)
        if (i == 0 ? text.data[i] != ':' : text.data[i] < '0' || text.data[i] > '9')
            return false;
    return true;
}

/* RFC 9110, 4.2.4: a user name before the host is an error. */
static bool read_authority(struct cursor text, struct cursor *ret, struct error *err)
{
    bool bracketed = text.len > 0 && text.data[0] == '[';
    size_t len = bracketed ? span_until(text, ']', ']') + 1 : span_until(text, ':', '@');
    if (len == 0 || !cursor_slice(&text, len, ret) || !is_port_suffix(text))
        return http_malformed(err, "the request's authority is not HOST or HOST:PORT");
    return true;
}

static bool read_absolute(struct cursor target, struct cursor *ret, struct error *err)
{
    struct cursor scheme, slashes;
    if (!cursor_until(&target, ':', &scheme) || http_token_len(scheme) != scheme.len ||
        !cursor_slice(&target, 2, &slashes) || !http_text_is(slashes, "//"))
        return http_malformed(err, "the request target is neither a path nor an absolute URL");
    /* A fragment has no place here, and `host#@other` has been read both ways. */
    target.len = span_until(target, '/', '?');
    return read_authority(target, ret, err);
}

bool http_request_hosts(const struct http_head *head, struct http_hosts *ret, struct error *err)
{
    *ret = (struct http_hosts){ 0 };
    const struct cursor *field = http_find_field(head, "host");
    if (!field && head->minor_version > 0)
        return http_malformed(err, "an HTTP/1.1 request has no Host");
    if (field && !read_authority(*field, &ret->field, err))
        return false;
    if (http_text_is(head->method, "CONNECT"))
        return read_authority(head->target, &ret->target, err);
    if (head->target.data[0] == '/' || http_text_is(head->target, "*"))
        return true;
    return read_absolute(head->target, &ret->target, err);
}
