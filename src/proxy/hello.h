/* The server name in a TLS ClientHello (RFC 8446, 4.1.2; RFC 6066, 3), however that is cut into
 * records. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

enum {
    TLS_ALERT = 21,
    TLS_HANDSHAKE = 22,
    HELLO_MAX_SIZE = 64 << 10, /* with the headers of its records */
};

/* Zero-initialized is at the start of a connection. */
struct hello {
    size_t scanned;     /* bytes of whole records that have been taken in */
    struct buf message; /* their contents */
};

enum hello_parse {
    HELLO_COMPLETE,
    HELLO_PARTIAL,
    HELLO_INVALID,
};

/* Whether any TLS server might read on, given a stream's first bytes. True until they can tell. */
bool hello_plausible(struct cursor stream);

/* `stream` is all that the client has sent, and grows from call to call. *ret_name is a view into
 * `hello`, and is empty if the client names no server. */
must_check enum hello_parse hello_parse(struct hello *hello, struct cursor stream,
                                        struct cursor *ret_name);
void hello_free(struct hello *hello);
