#include "policy/inbound/spellings.h"

#include "base/text.h"
#include "base/wire.h"

int spelling_escape_at(struct cursor text, size_t at)
{
    if (text.data[at] != '%' || text.len - at < 3)
        return -1;
    return text_hex_pair(text.data + at + 1);
}

/* The WHATWG URL standard's path percent-encode set, less the delimiters, and with `%`. */
static bool needs_escape(uint8_t byte)
{
    return byte <= ' ' || byte > '~' || strchr("\"%<>`{}", byte);
}

static uint8_t take_decoded(struct cursor *text)
{
    int escaped = spelling_escape_at(*text, 0);
    uint8_t byte = (uint8_t)(escaped < 0 ? text->data[0] : escaped);
    (void)!cursor_skip(text, escaped < 0 ? 1 : 3);
    return byte;
}

static void write_path(struct cursor path, unsigned how, struct buf *out)
{
    for (uint8_t before = 0, byte; !cursor_empty(&path); before = byte) {
        byte = take_decoded(&path);
        if ((how & SPELLING_ESCAPED) && needs_escape(byte))
            buf_printf(out, "%%%02X", byte);
        else if (byte != '/' || before != '/')
            buf_add(out, &byte, 1);
    }
}

/* Takes the authority, and leaves the slash after it. */
static struct cursor take_host(struct cursor *rest)
{
    struct cursor host = { rest->data, 0 }, user;
    while (host.len < rest->len && !strchr("/?#", rest->data[host.len]))
        host.len++;
    (void)!cursor_skip(rest, host.len);
    while (cursor_until(&host, '@', &user))
        continue;
    host.len -= host.len > 0 && host.data[host.len - 1] == '.';
    return host;
}

bool spelling_write(struct cursor uri, unsigned how, struct buf *out)
{
    struct cursor rest = uri, scheme;
    if (!cursor_until(&rest, ':', &scheme) || !cursor_take(&rest, "//") ||
        ((how & SPELLING_HOSTLESS) && !cursor_is(scheme, "file")))
        return false;
    buf_add(out, uri.data, uri.len - rest.len);
    struct cursor host = take_host(&rest);
    if (!(how & SPELLING_HOSTLESS))
        write_path(host, how, out);
    write_path(rest, how, out);
    return !cursor_equal(uri, buf_view(out));
}
