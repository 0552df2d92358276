/* The wire format of Protocol Buffers, and gRPC's frame around one message. What parsers read
 * differently is refused: groups, field 0, and numbers that are too long for their type. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

struct protobuf_field {
    uint32_t number;
    bool delimited;      /* a string, bytes or a message, */
    struct cursor value; /* which is this */
    struct cursor whole; /* from the tag on */
};

/* Takes the next field off `rest`. If that is not empty after a failure, it is malformed. */
must_check bool protobuf_next(struct cursor *rest, struct protobuf_field *ret);
void protobuf_add_delimited(struct buf *out, uint32_t number, struct cursor value);

/* False unless `body` is exactly one message, and not compressed. */
must_check bool grpc_unframe(struct cursor body, struct cursor *ret);
void grpc_add_frame(struct buf *out, struct cursor message);
