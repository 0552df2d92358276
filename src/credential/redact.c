#include "credential/redact.h"

#include <ctype.h>
#include <string.h>

#include "credential/placeholder.h"

static const char key_start[3] = "sk-";
enum {
    MIN_KEY_REST = 16
};

static bool is_key_byte(char byte)
{
    return isalnum((uint8_t)byte) || byte == '_' || byte == '-';
}

void redact_text(struct cursor text, bool spare_placeholders, struct buf *out)
{
    if (cursor_empty(&text))
        return;
    const char *copied = text.data, *at = text.data, *end = text.data + text.len;
    for (const char *key; (key = memmem(at, (size_t)(end - at), key_start, sizeof key_start));) {
        for (at = key; at < end && is_key_byte(*at);)
            at++;
        struct cursor match = { key, (size_t)(at - key) };
        if (match.len < sizeof key_start + MIN_KEY_REST ||
            (spare_placeholders && placeholder_find_mark(match)))
            continue;
        buf_add(out, copied, (size_t)(key - copied));
        buf_add_text(out, "[REDACTED]");
        copied = at;
    }
    if (out->len > 0)
        buf_add(out, copied, (size_t)(end - copied));
}
