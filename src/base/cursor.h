/* A checked view of someone else's bytes. A failed read moves nothing. Numbers are big-endian. */
#pragma once

#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/scope.h"

struct cursor {
    const char *data;
    size_t len;
};

/* Initializes one from a string literal. */
#define CURSOR_OF(literal)                                                                         \
    {                                                                                              \
        "" literal, sizeof(literal) - 1                                                            \
    }

static inline struct cursor cursor_of(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

must_check bool cursor_u8(struct cursor *in, uint8_t *ret);
must_check bool cursor_u16(struct cursor *in, uint16_t *ret);
must_check bool cursor_u32(struct cursor *in, uint32_t *ret);
must_check bool cursor_copy(struct cursor *in, void *ret, size_t len);

/* The next `len` bytes as a view of their own. */
must_check static inline bool cursor_slice(struct cursor *in, size_t len, struct cursor *ret)
{
    if (len > in->len)
        return false;
    *ret = (struct cursor){ in->data, len };
    if (len > 0)
        *in = (struct cursor){ in->data + len, in->len - len };
    return true;
}

must_check static inline bool cursor_skip(struct cursor *in, size_t len)
{
    struct cursor skipped;
    return cursor_slice(in, len, &skipped);
}

/* What comes before the next `delimiter`, which is consumed too. */
must_check bool cursor_until(struct cursor *in, char delimiter, struct cursor *ret);

/* Moves to just after the next `mark`. */
must_check bool cursor_skip_past(struct cursor *in, const char *mark);

/* A NUL-terminated string, borrowed. */
must_check bool cursor_string(struct cursor *in, const char **ret);

/* Consumes `prefix`, if it comes next. */
bool cursor_take(struct cursor *in, const char *prefix);

/* The next line, without its LF. The last needs none. */
must_check bool cursor_line(struct cursor *in, struct cursor *ret);

/* Without the white space at either end; and without a pair of single or double quotes. */
struct cursor cursor_trimmed(struct cursor text);
struct cursor cursor_unquoted(struct cursor text);

static inline bool cursor_empty(const struct cursor *in)
{
    return in->len == 0;
}

static inline bool cursor_equal(struct cursor a, struct cursor b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool cursor_is(struct cursor bytes, const char *text)
{
    return cursor_equal(bytes, cursor_of(text));
}

static inline bool cursor_starts_with(struct cursor bytes, const char *start)
{
    size_t len = strlen(start);
    return bytes.len >= len && cursor_equal((struct cursor){ bytes.data, len }, cursor_of(start));
}

/* Without regard to the case of ASCII letters. For text: it compares nothing after a NUL. */
static inline bool cursor_equal_folded(struct cursor a, struct cursor b)
{
    return a.len == b.len && (a.len == 0 || strncasecmp(a.data, b.data, a.len) == 0);
}
