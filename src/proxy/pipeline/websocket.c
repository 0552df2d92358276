/* A WebSocket's frames are read both ways and written afresh, so that a server acts only on what
 * was judged, and a Close of ours can always come between two frames. */
#include <openssl/rand.h>

#include "base/text.h"
#include "proxy/pipeline/exchange.h"

enum {
    MAX_GATHERED = 1 << 20, /* of a message that need not be whole; the rest goes as fragments */
};

struct direction {
    struct websocket_reader reader;
    struct buf gathered;
    bool begun; /* some of this message has gone on */
};

struct websocket {
    struct direction up, down;
    char *path; /* the judgement is about to be reused */
    uint8_t masks[64][WEBSOCKET_MASK_LEN];
    size_t masks_left;
};

struct websocket *websocket_new(const struct exchange *exchange)
{
    struct websocket *websocket = xnew(struct websocket);
    websocket->up.reader.from_client = true;
    websocket->up.reader.max_text = exchange->judgement.body_limit;
    return websocket;
}

static void drop_gathered(struct exchange *exchange, struct direction *direction)
{
    struct pipeline *pipeline = exchange->conversation->pipeline;
    pipeline_discharge(pipeline, direction->gathered.len);
    turn_reclaim(&pipeline->turn, &direction->gathered);
}

void websocket_free(struct exchange *exchange)
{
    if (!exchange->websocket)
        return;
    drop_gathered(exchange, &exchange->websocket->up);
    drop_gathered(exchange, &exchange->websocket->down);
    free(exchange->websocket->path);
    free(move_ptr(&exchange->websocket));
}

static const uint8_t *mask_for(const struct exchange *exchange, const struct leg *to)
{
    struct websocket *websocket = exchange->websocket;
    if (to == exchange->client)
        return NULL;
    if (websocket->masks_left == 0) {
        if (RAND_bytes((uint8_t *)websocket->masks, sizeof websocket->masks) != 1)
            abort();
        websocket->masks_left = ARRAY_LEN(websocket->masks);
    }
    return websocket->masks[--websocket->masks_left];
}

static void send_piece(struct exchange *exchange, struct leg *to,
                       const struct websocket_piece *piece)
{
    struct turn *turn = &exchange->conversation->pipeline->turn;
    struct buf frame = { 0 };
    turn_lend(turn, &frame);
    websocket_write(&frame, piece, mask_for(exchange, to));
    to->ops->data(to, buf_view(&frame));
    turn_reclaim(turn, &frame);
}

static void send_close(struct exchange *exchange, struct leg *to, enum websocket_status status,
                       const char *reason)
{
    scoped_buf struct buf frame = { 0 };
    websocket_write_close(&frame, status, reason, mask_for(exchange, to));
    to->ops->data(to, buf_view(&frame));
    to->ops->end(to, NULL);
}

void websocket_close(struct exchange *exchange, enum websocket_status status, const char *code,
                     const char *reason)
{
    scoped_free char *shown = text_escaped(reason);
    scoped_free char *text = xasprintf("cordon: %s: %s", code, shown);
    if (!exchange->response.ended)
        send_close(exchange, exchange->client, status, text);
    if (exchange->upstream && !exchange->request.end_sent)
        send_close(exchange, exchange->upstream, status, "");
    exchange->stage = EXCHANGE_BROKEN;
}

/* True once *piece is fit to go on, with what was gathered before it. */
static bool gather(struct exchange *exchange, struct direction *direction,
                   struct websocket_piece *piece, bool whole)
{
    struct buf *gathered = &direction->gathered;
    if (!piece->last || gathered->len > 0) {
        if (!pipeline_charge(exchange->conversation->pipeline, piece->data.len)) {
            refuse_as_busy(exchange);
            return false;
        }
        buf_add(gathered, piece->data.data, piece->data.len);
        piece->data = buf_view(gathered);
    }
    if (!piece->last && (whole || gathered->len < MAX_GATHERED))
        return false;
    piece->first = !direction->begun;
    direction->begun = !piece->last;
    return true;
}

/* Only what is refused, or would be, is recorded: a stream of messages would soon fill the log. */
static bool admit(struct exchange *exchange, struct websocket_piece *piece)
{
    struct websocket *websocket = exchange->websocket;
    struct judgement *judgement = &exchange->judgement;
    bool text = piece->opcode == WEBSOCKET_OP_TEXT;
    struct error err;
    if (!websocket->path) {
        websocket->path = xstrndup(exchange->path.data, exchange->path.len);
        exchange->path.data = websocket->path;
    }
    const struct conversation_config *config = &exchange->conversation->config;
    config->ops->judge_message(config->owner, text, text ? piece->data : (struct cursor){ 0 },
                               &exchange->petition);
    if (judgement->outcome != JUDGE_ALLOW) {
        refuse_as_judged(exchange);
        return false;
    }
    if (text && !rewrite_message(&exchange->rewrite, &piece->data, &err)) {
        refuse_with_error(exchange, 403, &err);
        return false;
    }
    if (judgement->audited) {
        exchange_record(exchange);
        if (!pipeline_commit(exchange->conversation->pipeline)) {
            refuse_as_unrecorded(exchange);
            return false;
        }
    }
    return true;
}

static void take_piece(struct exchange *exchange, struct direction *direction,
                       struct websocket_piece *piece)
{
    bool up = direction->reader.from_client;
    bool control = piece->opcode >= WEBSOCKET_OP_CLOSE;
    if (!control && !gather(exchange, direction, piece, up && piece->opcode == WEBSOCKET_OP_TEXT))
        return;
    if (up && !control && piece->first && !admit(exchange, piece))
        return;
    if (!up)
        rewrite_reply_piece(&exchange->rewrite, piece);
    send_piece(exchange, up ? exchange->upstream : exchange->client, piece);
    if (!control)
        drop_gathered(exchange, direction);
}

static void take(struct exchange *exchange, struct direction *direction, struct cursor data)
{
    struct websocket_reader *reader = &direction->reader;
    while (exchange->stage == EXCHANGE_FORWARDING) {
        struct websocket_piece piece;
        struct error err;
        size_t used = 0;
        enum websocket_read result =
            websocket_read(reader, (char *)data.data, data.len, &used, &piece, &err);
        if (result == WEBSOCKET_INVALID) {
            if (reader->from_client)
                exchange_record_error(exchange, &err);
            websocket_close(exchange, reader->failure, err.code, err.message);
        }
        if (result != WEBSOCKET_PIECE || !cursor_skip(&data, used))
            return;
        take_piece(exchange, direction, &piece);
    }
}

void websocket_from_client(struct exchange *exchange, struct cursor data)
{
    take(exchange, &exchange->websocket->up, data);
}

void websocket_from_server(struct exchange *exchange, struct cursor data)
{
    take(exchange, &exchange->websocket->down, data);
}
