#include "http/chunked.h"

#include <string.h>

#include "base/text.h"

/* A quoted string left open could swallow the line's end in another parser. */
static bool quotes_close(struct cursor text)
{
    bool open = false;
    for (size_t at = 0; at < text.len; at++) {
        if (text.data[at] == '"')
            open = !open;
        else if (open && text.data[at] == '\\')
            at++;
    }
    return !open;
}

static bool read_size(struct cursor line, uint64_t *ret, struct error *err)
{
    size_t digits = 0;
    for (*ret = 0; digits < line.len && text_hex_digit(line.data[digits]) >= 0; digits++) {
        if (*ret >> 56)
            return http_malformed(err, "a chunk size is too large");
        *ret = *ret << 4 | (uint64_t)text_hex_digit(line.data[digits]);
    }
    if (digits == 0 || !cursor_skip(&line, digits) || (line.len > 0 && line.data[0] != ';'))
        return http_malformed(err, "a chunk size is not a hexadecimal number");
    if (!http_is_field_text(line) || !quotes_close(line))
        return http_malformed(err, "a chunk extension holds a control character or an open quote");
    return true;
}

/* RFC 9110, 6.5.1: some recipients merge trailers into the head, which was judged without them. */
static bool read_trailer(struct cursor line, struct error *err)
{
    static const char *const forbidden[] = { "host", "content-length", "transfer-encoding" };
    struct http_field field;
    if (!http_parse_field(line, &field, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(forbidden); i++)
        if (http_text_is(field.name, forbidden[i]))
            return http_malformed(err, "a trailer would change routing or framing");
    return true;
}

bool http_chunked_line(enum http_chunked *state, struct cursor line, uint64_t *ret_data,
                       struct error *err)
{
    *ret_data = 0;
    if (line.len < 2 || line.len > HTTP_MAX_CHUNK_LINE ||
        memcmp(line.data + line.len - 2, "\r\n", 2) != 0)
        return http_malformed(err, "a line of a chunked body is too long or lacks its CRLF");
    line.len -= 2;

    if (*state == HTTP_CHUNK_SIZE) {
        if (!read_size(line, ret_data, err))
            return false;
        *state = *ret_data > 0 ? HTTP_CHUNK_END : HTTP_CHUNK_TRAILER;
        return true;
    }
    if (cursor_empty(&line)) {
        *state = *state == HTTP_CHUNK_END ? HTTP_CHUNK_SIZE : HTTP_CHUNK_DONE;
        return true;
    }
    return *state == HTTP_CHUNK_TRAILER ? read_trailer(line, err)
                                        : http_malformed(err, "a chunk is longer than its size");
}
