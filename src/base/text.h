/* Text from people and workloads. */
#pragma once

#include "base/buf.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define PLAIN_NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* A list of strings that ends with NULL. */
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The length of the well-formed UTF-8 character at `text` (RFC 3629, 4), or 0. */
static inline size_t text_utf8_len(const char *text, size_t len)
{
    const uint8_t *bytes = (const uint8_t *)text;
    if (len == 0 || bytes[0] < 0x80)
        return len > 0;
    if (len < 2 || (bytes[1] & 0xc0) != 0x80 || bytes[0] < 0xc2)
        return 0;
    if (bytes[0] < 0xe0)
        return 2;
    /* The first two bytes tell an overlong form, a surrogate, and a point above U+10FFFF. */
    unsigned start = (unsigned)bytes[0] << 8 | bytes[1];
    if (len < 3 || (bytes[2] & 0xc0) != 0x80)
        return 0;
    if (start < 0xf000)
        return start < 0xe0a0 || (start >= 0xeda0 && start < 0xee00) ? 0 : 3;
    return len < 4 || (bytes[3] & 0xc0) != 0x80 || start < 0xf090 || start >= 0xf490 ? 0 : 4;
}

/* The same, with the character. */
size_t text_utf8_char(const char *text, size_t len, uint32_t *ret_point);
bool text_is_utf8(const char *text, size_t len);

/* Appends `text` as one line of valid UTF-8 that a terminal shows and does not obey: controls,
 * direction overrides and stray bytes become \xNN or \uNNNN. */
void text_escape(struct buf *out, const char *text, size_t len);
must_check char *text_escaped(const char *text);

/* A decimal number and nothing else. */
must_check bool text_to_number(const char *text, uint64_t max, uint64_t *ret);

/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Lower-case hex. `out` holds 2 * len + 1 bytes. */
void text_hex(char *out, const void *bytes, size_t len);

/* The value of a hexadecimal digit in either case, or -1. */
static inline int text_hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

/* The byte that two such digits spell, or -1. The second is read only if the first is one. */
static inline int text_hex_pair(const char *digits)
{
    int high = text_hex_digit(digits[0]), low = high < 0 ? -1 : text_hex_digit(digits[1]);
    return low < 0 ? -1 : high << 4 | low;
}
