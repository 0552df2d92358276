/* How the bytes are split does not change what is read, and what is written reads back the same. */
#include "base/text.h"
#include "http/websocket.h"

struct outcome {
    bool valid;
    struct buf whole;   /* each finished message and control frame, as one frame */
    struct buf relayed; /* each piece as it came */
};

static void outcome_free(struct outcome *outcome)
{
    buf_free(&outcome->whole);
    buf_free(&outcome->relayed);
}

static void note(struct outcome *outcome, struct buf *message, struct websocket_piece piece)
{
    websocket_write(&outcome->relayed, &piece, (const uint8_t *)"mask");
    if (piece.opcode < WEBSOCKET_OP_CLOSE) {
        message->len = piece.first ? 0 : message->len;
        buf_add(message, piece.data.data, piece.data.len);
        piece.data = (struct cursor){ message->data, message->len };
    }
    if (!piece.last)
        return;
    if (piece.opcode == WEBSOCKET_OP_TEXT &&
        (piece.data.len > 1000 || !text_is_utf8(piece.data.data, piece.data.len)))
        abort();
    piece.first = true;
    websocket_write(&outcome->whole, &piece, NULL);
}

static struct outcome read_all(const void *data, size_t size, bool from_client, size_t step)
{
    struct outcome outcome = { .valid = true };
    struct websocket_reader reader = { .from_client = from_client, .max_text = 1000 };
    scoped_buf struct buf in = { 0 }, message = { 0 };
    buf_add(&in, data, size);
    for (size_t used; outcome.valid && in.len > 0; buf_consume(&in, used)) {
        struct websocket_piece piece;
        struct error err;
        enum websocket_read result =
            websocket_read(&reader, in.data, step < in.len ? step : in.len, &used, &piece, &err);
        outcome.valid = result != WEBSOCKET_INVALID;
        if (result == WEBSOCKET_PIECE)
            note(&outcome, &message, piece);
    }
    return outcome;
}

static bool same(const struct buf *a, const struct buf *b)
{
    return cursor_equal((struct cursor){ a->data, a->len }, (struct cursor){ b->data, b->len });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool from_client = size > 1 && data[1] & 0x80;
    scoped(outcome_free) struct outcome at_once = read_all(data, size, from_client, size);
    scoped(outcome_free) struct outcome split = read_all(data, size, from_client, 1 + size % 11);
    scoped(outcome_free) struct outcome again =
        read_all(split.relayed.data, split.relayed.len, true, SIZE_MAX);
    if (at_once.valid != split.valid || !again.valid || !same(&at_once.whole, &split.whole) ||
        !same(&at_once.whole, &again.whole))
        abort();
    return 0;
}
