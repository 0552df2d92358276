/* WebSocket frames (RFC 6455), read as they arrive and written afresh. No extension is understood,
 * so whoever relays the handshake removes Sec-WebSocket-Extensions from it. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/error.h"

enum {
    WEBSOCKET_MAX_HEADER = 14,
    WEBSOCKET_MAX_CONTROL = 125,
    WEBSOCKET_MASK_LEN = 4,
};

enum websocket_opcode {
    WEBSOCKET_OP_CONTINUATION = 0,
    WEBSOCKET_OP_TEXT = 1,
    WEBSOCKET_OP_BINARY = 2,
    WEBSOCKET_OP_CLOSE = 8,
    WEBSOCKET_OP_PING = 9,
    WEBSOCKET_OP_PONG = 10,
};

/* RFC 6455, 7.4.1. */
enum websocket_status {
    WEBSOCKET_PROTOCOL_ERROR = 1002,
    WEBSOCKET_INVALID_TEXT = 1007,
    WEBSOCKET_POLICY_VIOLATION = 1008,
    WEBSOCKET_TOO_LARGE = 1009,
};

/* One direction of a connection. Set the first two members and zero the rest. */
struct websocket_reader {
    bool from_client;  /* frames must be masked; else they must not be */
    uint64_t max_text; /* bytes in a text message, or 0 for any number. Binary is never held. */

    enum websocket_status failure; /* what to close with, after WEBSOCKET_INVALID */

    uint8_t header[WEBSOCKET_MAX_HEADER], header_len;
    uint64_t frame_len, frame_read;
    enum websocket_opcode message; /* the one that is open, or CONTINUATION for none */
    uint64_t message_len;          /* as its frames have announced so far */
    bool message_begun, closed;
    char character[4]; /* the start of one that a piece ended in */
    uint8_t character_len;
    char control[WEBSOCKET_MAX_CONTROL];
};

/* A whole control frame, or as much of a message as has arrived. Control frames may come between
 * the pieces of a message, and a piece of text may end within a character. */
struct websocket_piece {
    enum websocket_opcode opcode; /* never CONTINUATION */
    bool first, last;             /* of its message; both, for a control frame */
    struct cursor data;           /* unmasked, and good until the next read */
};

enum websocket_read {
    WEBSOCKET_PIECE,
    WEBSOCKET_PARTIAL, /* all the input is used, and more is needed */
    WEBSOCKET_INVALID, /* *err says why: websocket_malformed or websocket_too_large. Stop there. */
};

/* Reads up to one piece from `data`, unmasking it in place. *ret_used bytes are done with. */
must_check enum websocket_read websocket_read(struct websocket_reader *reader, char *data,
                                              size_t len, size_t *ret_used,
                                              struct websocket_piece *ret, struct error *err);

/* Appends a piece as one frame. `mask` is NULL towards a client, and towards a server is
 * WEBSOCKET_MASK_LEN bytes that the workload cannot predict (RFC 6455, 10.3). */
void websocket_write(struct buf *out, const struct websocket_piece *piece, const uint8_t *mask);

/* Appends a Close frame, with as much of the UTF-8 `reason` as fits. */
void websocket_write_close(struct buf *out, enum websocket_status status, const char *reason,
                           const uint8_t *mask);
