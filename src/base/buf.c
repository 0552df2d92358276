#include "base/buf.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

void buf_free(struct buf *buf)
{
    if (buf->data && buf->secret)
        explicit_bzero(buf->data - buf->consumed, buf->consumed + buf->capacity);
    if (buf->data)
        free(buf->data - buf->consumed);
    *buf = (struct buf){ 0 };
}

static void compact(struct buf *buf)
{
    if (buf->consumed == 0)
        return;
    buf->data = memmove(buf->data - buf->consumed, buf->data, buf->len + 1);
    buf->capacity += buf->consumed;
    buf->consumed = 0;
}

static void grow(struct buf *buf, size_t capacity)
{
    scoped_buf struct buf old = buf->secret ? *buf : (struct buf){ 0 };
    buf->capacity = capacity;
    buf->data = xreallocarray(old.data ? NULL : buf->data, capacity, 1);
    if (old.data)
        memcpy(buf->data, old.data, old.len);
    buf->data[buf->len] = '\0';
}

char *buf_reserve(struct buf *buf, size_t more)
{
    size_t needed = buf->len + more + 1;
    if (needed > buf->capacity || buf->len == 0)
        compact(buf);
    if (needed > buf->capacity)
        grow(buf, needed + buf->len + 64);
    return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t written)
{
    buf->len += written;
    buf->data[buf->len] = '\0';
}

void buf_consume(struct buf *buf, size_t len)
{
    if (len == 0)
        return;
    buf->data += len;
    buf->len -= len;
    buf->capacity -= len;
    buf->consumed += len;
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
    char *end = buf_reserve(buf, len);
    if (len > 0)
        memcpy(end, data, len);
    buf_commit(buf, len);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, format);
        int len = vsnprintf(buf_reserve(buf, room), room + 1, format, args);
        va_end(args);
        if (len < 0)
            abort();
        if ((size_t)len <= room) {
            buf_commit(buf, (size_t)len);
            return;
        }
        room = (size_t)len;
    }
}

void buf_put_u32(struct buf *buf, uint32_t value)
{
    uint32_t big = htobe32(value);
    buf_add(buf, &big, sizeof big);
}

void buf_put_string(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text) + 1);
}

char *buf_take(struct buf *buf)
{
    compact(buf);
    char *text = buf->data ? buf->data : xstrdup("");
    *buf = (struct buf){ 0 };
    return text;
}
