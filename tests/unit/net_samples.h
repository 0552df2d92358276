/* Inputs that the tests of the network's parsers share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "base/buf.h"
#include "base/cursor.h"

#define BYTES(literal) ((struct cursor){ literal, sizeof(literal) - 1 })

static inline struct cursor text_bytes(const char *text)
{
    return (struct cursor){ text, strlen(text) };
}

static inline struct cursor buf_bytes(const struct buf *buf)
{
    return (struct cursor){ buf->data, buf->len };
}

/* Seeded, so that a failure repeats. */
static inline size_t pick(size_t bound)
{
    static unsigned short seed[3] = { 1, 2, 3 };
    return (size_t)(erand48(seed) * (double)bound);
}

static inline void mutate(struct buf *buf)
{
    static const char favoured[] = "\r\n \t:;0\0";
    for (size_t n = 1 + pick(3); n > 0; n--)
        buf->data[pick(buf->len)] = pick(2) ? favoured[pick(sizeof favoured)] : (char)pick(256);
}

static inline void put_u16(struct buf *out, size_t value)
{
    buf_add(out, (char[]){ (char)(value >> 8), (char)value }, 2);
}

/* A ClientHello that has the server_name extension `names` times, in records of `record` bytes. */
static inline void put_hello(struct buf *out, const char *name, size_t names, size_t record)
{
    static const char random[32], rest[] = "\0\0\2\x13\1\1\0";
    size_t len = strlen(name), extensions = names * (len + 9);
    scoped_buf struct buf message = { 0 };
    put_u16(&message, 0x0100);
    put_u16(&message, 2 + sizeof random + sizeof rest - 1 + 2 + extensions);
    put_u16(&message, 0x0303);
    buf_add(&message, random, sizeof random);
    buf_add(&message, rest, sizeof rest - 1);
    put_u16(&message, extensions);
    for (size_t i = 0; i < names; i++) {
        put_u16(&message, 0);
        put_u16(&message, len + 5);
        put_u16(&message, len + 3);
        buf_add(&message, "", 1);
        put_u16(&message, len);
        buf_add_text(&message, name);
    }
    while (message.len > 0) {
        size_t part = message.len < record ? message.len : record;
        buf_add_text(out, "\x16\3\1");
        put_u16(out, part);
        buf_add(out, message.data, part);
        buf_consume(&message, part);
    }
}

static inline void put_query(struct buf *out, const char *name, unsigned type)
{
    buf_add(out, "\x12\x34\1\0\0\1\0\0\0\0\0\0", 12);
    for (size_t len; *name; name += len + (name[len] == '.')) {
        len = strcspn(name, ".");
        buf_add(out, &(char){ (char)len }, 1);
        buf_add(out, name, len);
    }
    buf_add(out, "", 1);
    put_u16(out, type);
    put_u16(out, 1);
}
