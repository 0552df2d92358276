#include "base/cursor.h"

#include <endian.h>
#include <string.h>

bool cursor_copy(struct cursor *in, void *ret, size_t len)
{
    struct cursor field;
    if (!cursor_slice(in, len, &field))
        return false;
    if (len > 0)
        memcpy(ret, field.data, len);
    return true;
}

bool cursor_u8(struct cursor *in, uint8_t *ret)
{
    return cursor_copy(in, ret, sizeof *ret);
}

bool cursor_u16(struct cursor *in, uint16_t *ret)
{
    if (!cursor_copy(in, ret, sizeof *ret))
        return false;
    *ret = be16toh(*ret);
    return true;
}

bool cursor_u32(struct cursor *in, uint32_t *ret)
{
    if (!cursor_copy(in, ret, sizeof *ret))
        return false;
    *ret = be32toh(*ret);
    return true;
}

bool cursor_until(struct cursor *in, char delimiter, struct cursor *ret)
{
    const char *end = in->len > 0 ? memchr(in->data, delimiter, in->len) : NULL;
    return end && cursor_slice(in, (size_t)(end - in->data), ret) && cursor_skip(in, 1);
}

bool cursor_string(struct cursor *in, const char **ret)
{
    struct cursor field;
    if (!cursor_until(in, '\0', &field))
        return false;
    *ret = field.data;
    return true;
}

bool cursor_take(struct cursor *in, const char *prefix)
{
    size_t len = strlen(prefix);
    return len > 0 && in->len >= len && memcmp(in->data, prefix, len) == 0 && cursor_skip(in, len);
}

bool cursor_line(struct cursor *in, struct cursor *ret)
{
    return in->len > 0 && (cursor_until(in, '\n', ret) || cursor_slice(in, in->len, ret));
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

struct cursor cursor_trimmed(struct cursor text)
{
    while (text.len > 0 && is_space(text.data[text.len - 1]))
        text.len--;
    while (text.len > 0 && is_space(text.data[0]))
        text = (struct cursor){ text.data + 1, text.len - 1 };
    return text;
}

struct cursor cursor_unquoted(struct cursor text)
{
    bool quoted = text.len >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                  text.data[text.len - 1] == text.data[0];
    return quoted ? (struct cursor){ text.data + 1, text.len - 2 } : text;
}

bool cursor_skip_past(struct cursor *in, const char *mark)
{
    const char *found = in->len > 0 ? memmem(in->data, in->len, mark, strlen(mark)) : NULL;
    return found && cursor_skip(in, (size_t)(found - in->data) + strlen(mark));
}
