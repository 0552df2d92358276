#include "credential/encode.h"

#include <ctype.h>

static const char base64[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void strv_wipe(struct strv *list)
{
    strv_foreach (item, list)
        explicit_bzero(item, strlen(item));
    strv_free(list);
}

bool is_unreserved(struct cursor text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum((uint8_t)text.data[i]) && !is_one_of(text.data[i], "-._~"))
            return false;
    return true;
}

void encode_percent(struct buf *out, struct cursor text, const char *keep)
{
    for (struct cursor byte; cursor_slice(&text, 1, &byte);) {
        if (is_unreserved(byte) || is_one_of(*byte.data, keep))
            buf_add(out, byte.data, 1);
        else
            buf_printf(out, "%%%02X", (uint8_t)*byte.data);
    }
}

void encode_quoted(struct buf *out, struct cursor text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            buf_add_text(out, "\\");
        buf_add(out, text.data + i, 1);
    }
}

void encode_xml(struct buf *out, struct cursor text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (is_one_of(text.data[i], "<>&\"'"))
            buf_printf(out, "&#%d;", text.data[i]);
        else
            buf_add(out, text.data + i, 1);
    }
}

void encode_base64(struct buf *out, struct cursor bytes)
{
    for (size_t at = 0; at < bytes.len; at += 3) {
        size_t count = bytes.len - at < 3 ? bytes.len - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)(uint8_t)bytes.data[at + i] << (16 - 8 * i);
        char *digits = buf_reserve(out, 4);
        for (size_t i = 0; i < 4; i++)
            digits[i] = i <= count ? base64[(group >> (18 - 6 * i)) & 63] : '=';
        buf_commit(out, 4);
    }
}

bool decode_base64(struct buf *out, struct cursor text)
{
    while (text.len > 0 && text.data[text.len - 1] == '=')
        text.len--;
    char *bytes = buf_reserve(out, text.len);
    size_t len = 0;
    uint32_t group = 0;
    for (size_t i = 0, bits = 0; i < text.len; i++) {
        const char *digit = memchr(base64, text.data[i], sizeof base64);
        if (!digit)
            return false;
        group = group << 6 | (uint32_t)(digit - base64);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[len++] = (char)(group >> bits);
        }
    }
    buf_commit(out, len);
    return true;
}
