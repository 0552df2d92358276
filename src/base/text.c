#include "base/text.h"

#include <string.h>

size_t text_utf8_char(const char *text, size_t len, uint32_t *ret_point)
{
    size_t size = text_utf8_len(text, len);
    if (size == 0)
        return 0;
    *ret_point = (uint8_t)text[0] & (0xffU >> size);
    for (size_t i = 1; i < size; i++)
        *ret_point = *ret_point << 6 | (text[i] & 0x3f);
    return size;
}

bool text_is_utf8(const char *text, size_t len)
{
    for (size_t at = 0, size; at < len; at += size) {
        size = text_utf8_len(text + at, len - at);
        if (size == 0)
            return false;
    }
    return true;
}

/* C1 controls, and what Unicode offers for breaking a line or reordering it. */
static bool steers_display(uint32_t point)
{
    return (point >= 0x80 && point <= 0x9f) || point == 0x61c || point == 0x200e ||
           point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

/* Of ASCII, which is nearly all of an audit log. */
static size_t printable_run(const char *text, size_t len)
{
    size_t run = 0;
    while (run < len && text[run] >= ' ' && text[run] <= '~')
        run++;
    return run;
}

void text_escape(struct buf *out, const char *text, size_t len)
{
    for (size_t at = 0; at < len;) {
        uint32_t point = (uint8_t)text[at];
        size_t size =
            printable_run(text + at, len - at) ?: text_utf8_char(text + at, len - at, &point);
        if (size == 0 || point < 0x20 || point == 0x7f)
            buf_printf(out, "\\x%02x", (uint8_t)text[at]);
        else if (steers_display(point))
            buf_printf(out, "\\u%04x", point);
        else
            buf_add(out, text + at, size);
        at += size ? size : 1;
    }
}

char *text_escaped(const char *text)
{
    struct buf out = { 0 };
    text_escape(&out, text, strlen(text));
    return buf_take(&out);
}

bool text_to_number(const char *text, uint64_t max, uint64_t *ret)
{
    if (text[0] < '0' || text[0] > '9')
        return false;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (errno != 0 || *end != '\0' || value > max)
        return false;
    *ret = value;
    return true;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), tail = strlen(suffix);
    return len >= tail && strcmp(text + len - tail, suffix) == 0;
}

void text_hex(char *out, const void *bytes, size_t len)
{
    for (const uint8_t *byte = bytes; len > 0; len--, byte++) {
        *out++ = "0123456789abcdef"[*byte >> 4];
        *out++ = "0123456789abcdef"[*byte & 0xf];
    }
    *out = '\0';
}
