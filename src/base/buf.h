/* A growable run of bytes. Zero-initialized is empty. Whoever fills one from a peer bounds it. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/cursor.h"

struct buf {
    char *data; /* followed by a NUL, once anything was added */
    size_t len;
    size_t capacity; /* from data on */
    size_t consumed; /* bytes of the allocation before data */
    bool secret;     /* wipe the bytes when it is freed, or moves as it grows */
};

#define scoped_buf scoped(buf_free)

void buf_free(struct buf *buf);

/* Room for `more` bytes at the end; buf_commit says how many of them were written. */
must_check char *buf_reserve(struct buf *buf, size_t more);
void buf_commit(struct buf *buf, size_t written);

/* Drops bytes from the front. They stay readable until the next addition. */
void buf_consume(struct buf *buf, size_t len);

void buf_add(struct buf *buf, const void *data, size_t len);
printf_like(2) void buf_printf(struct buf *buf, const char *format, ...);

/* Inline, so that a literal's length is known. */
static inline void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

/* Its data is NULL until something was added. */
static inline struct cursor buf_view(const struct buf *buf)
{
    return (struct cursor){ buf->data, buf->len };
}

/* The fields of a message, as cursor_u32 and cursor_string read them. */
void buf_put_u32(struct buf *buf, uint32_t value);
void buf_put_string(struct buf *buf, const char *text);

/* Hands the contents over as a string to free(), and leaves the buffer empty. */
must_check char *buf_take(struct buf *buf);
