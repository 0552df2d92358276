#include "proxy/hello.h"

enum {
    CLIENT_HELLO = 1,
    ALERT_WARNING = 1,
    ALERT_SIZE = 2,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
    VERSION_SIZE = 2,
    RANDOM_SIZE = 32,
    MAX_RECORD = 1 << 14,
};

/* Servers are lax about the first record: Go's takes any version below 16.0, and some skip warnings
 * or empty records. But MySQL and MongoDB open with a little-endian length, and 278 looks like
 * version 1.0. So an odd version counts only if what follows it fits. */
bool hello_plausible(struct cursor stream)
{
    uint8_t type, major, minor, first;
    uint16_t len;
    if (!cursor_u8(&stream, &type) || (type != TLS_HANDSHAKE && type != TLS_ALERT))
        return false;
    if (!cursor_u8(&stream, &major))
        return true;
    if (major >= 16)
        return false;
    if (!cursor_u8(&stream, &minor) || !cursor_u16(&stream, &len) || !cursor_u8(&stream, &first))
        return true;
    if (major == 3 && (minor > 0 || len == 0))
        return true;
    return type == TLS_ALERT ? len == ALERT_SIZE && first == ALERT_WARNING : first == CLIENT_HELLO;
}

static bool vector8(struct cursor *in, struct cursor *ret)
{
    uint8_t len;
    return cursor_u8(in, &len) && cursor_slice(in, len, ret);
}

static bool vector16(struct cursor *in, struct cursor *ret)
{
    uint16_t len;
    return cursor_u16(in, &len) && cursor_slice(in, len, ret);
}

/* Exactly one name: servers differ on which of several they would take. */
static bool read_server_name(struct cursor in, struct cursor *ret)
{
    struct cursor list;
    uint8_t type;
    return vector16(&in, &list) && cursor_empty(&in) && cursor_u8(&list, &type) &&
           type == NAME_TYPE_HOST && vector16(&list, ret) && ret->len > 0 && cursor_empty(&list);
}

static bool read_body(struct cursor in, struct cursor *ret_name)
{
    struct cursor session, ciphers, compression, extensions = { 0 };
    *ret_name = (struct cursor){ 0 };
    if (!cursor_skip(&in, VERSION_SIZE + RANDOM_SIZE) || !vector8(&in, &session) ||
        !vector16(&in, &ciphers) || !vector8(&in, &compression))
        return false;
    if (!cursor_empty(&in) && (!vector16(&in, &extensions) || !cursor_empty(&in)))
        return false;
    while (!cursor_empty(&extensions)) {
        uint16_t type;
        struct cursor data;
        if (!cursor_u16(&extensions, &type) || !vector16(&extensions, &data))
            return false;
        if (type == EXTENSION_SERVER_NAME &&
            (ret_name->len > 0 || !read_server_name(data, ret_name)))
            return false;
    }
    return true;
}

static enum hello_parse read_message(const struct buf *message, struct cursor *ret_name)
{
    struct cursor in = { message->data, message->len };
    uint32_t header;
    if (!cursor_u32(&in, &header))
        return HELLO_PARTIAL;
    size_t len = header & 0xffffff;
    if (header >> 24 != CLIENT_HELLO || len > HELLO_MAX_SIZE || in.len > len)
        return HELLO_INVALID;
    if (in.len < len)
        return HELLO_PARTIAL;
    return read_body(in, ret_name) ? HELLO_COMPLETE : HELLO_INVALID;
}

/* RFC 8446, 5.1: a handshake's fragments are never empty, and nothing comes between them. */
enum hello_parse hello_parse(struct hello *hello, struct cursor stream, struct cursor *ret_name)
{
    struct cursor in = { stream.data + hello->scanned, stream.len - hello->scanned }, fragment;
    uint8_t type;
    uint16_t len;
    while (cursor_u8(&in, &type) && cursor_skip(&in, VERSION_SIZE) && cursor_u16(&in, &len) &&
           !cursor_empty(&in)) {
        size_t end = stream.len - in.len + len;
        if (type != TLS_HANDSHAKE || len == 0 || len > MAX_RECORD || end > HELLO_MAX_SIZE)
            return HELLO_INVALID;
        if (!cursor_slice(&in, len, &fragment))
            break;
        hello->scanned = end;
        buf_add(&hello->message, fragment.data, fragment.len);
        enum hello_parse result = read_message(&hello->message, ret_name);
        if (result != HELLO_PARTIAL)
            return result;
    }
    return HELLO_PARTIAL;
}

void hello_free(struct hello *hello)
{
    buf_free(&hello->message);
    hello->scanned = 0;
}
