#include "proxy/pipeline/exchange.h"

enum {
    MAX_REPEATS = 2,
    MAX_SPARES = 64,
};

static struct exchange *take_spare(struct pipeline *pipeline)
{
    struct exchange *exchange = TAILQ_LAST(&pipeline->spares, exchange_queue);
    if (!exchange)
        return xnew(struct exchange);
    exchange_enqueue(exchange, NULL);
    pipeline->spare_count--;
    memset(exchange, 0, offsetof(struct exchange, judgement));
    memset(&exchange->head, 0, offsetof(struct http_head, fields));
    /* Only the judge's storage is kept. The last request may have gone the other way, and its
     * options say which secrets may be put in. */
    exchange->judgement =
        (struct judgement){ .protocol = PROTOCOL_REST, .state = exchange->judgement.state };
    return exchange;
}

static void destroy(struct exchange *exchange)
{
    judgement_free(&exchange->judgement);
    buf_free(&exchange->head_storage);
    free(exchange);
}

static void keep_spare(struct pipeline *pipeline, struct exchange *exchange)
{
    if (pipeline->spare_count == MAX_SPARES) {
        destroy(exchange);
        return;
    }
    exchange_enqueue(exchange, &pipeline->spares);
    pipeline->spare_count++;
    if (pipeline->spares_due.ticks == 0)
        turn_set_alarm(&pipeline->turn, &pipeline->spares_due, 1);
}

void exchange_free_spares(void *pipeline)
{
    while (((struct pipeline *)pipeline)->spare_count > 0)
        destroy(take_spare(pipeline));
}

static struct exchange *exchange_new(struct conversation *conversation, struct leg *client)
{
    struct exchange *exchange = take_spare(conversation->pipeline);
    exchange->conversation = conversation;
    exchange->client = client;
    client->exchange = exchange;
    exchange->petition = (struct petition){ .head = &exchange->head,
                                            .ssl = conversation->transport->ssl,
                                            .judgement = &exchange->judgement };
    LIST_INSERT_HEAD(&conversation->exchanges, exchange, link);
    conversation->pipeline->exchange_count++;
    return exchange;
}

static void release(struct leg *leg)
{
    leg->exchange = NULL;
    leg->ops->release(leg);
}

static void release_upstream(struct exchange *exchange)
{
    if (!exchange->upstream)
        return;
    release(move_ptr(&exchange->upstream));
    upstreams_vacated(exchange->conversation);
}

void exchange_discard(struct exchange *exchange)
{
    release_upstream(exchange);
    exchange_enqueue(exchange, NULL);
    if (exchange->request.consultation)
        exchange->conversation->config.ops->drop_consultation(
            move_ptr(&exchange->request.consultation));
    request_drop_body(exchange);
    exchange->stage = EXCHANGE_DISCARDING;
}

void exchange_free(struct exchange *exchange)
{
    exchange_discard(exchange);
    release(exchange->client);
    websocket_free(exchange);
    rewrite_free(&exchange->rewrite);
    reply_edit_free(exchange->petition.edit);
    request_free(exchange);
    kept_head_free(exchange->response.trailers);
    buf_free(&exchange->response.unread);
    LIST_REMOVE(exchange, link);
    exchange->conversation->pipeline->exchange_count--;
    keep_spare(exchange->conversation->pipeline, exchange);
}

static bool response_blocked(const struct exchange *exchange)
{
    return exchange->response.expanding || exchange->client->ops->congested(exchange->client);
}

void exchange_settle(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    bool requested = exchange->stage == EXCHANGE_DISCARDING ? request->ended : request->end_sent;
    if (exchange->stage == EXCHANGE_BROKEN || (requested && exchange->response.ended)) {
        exchange_free(exchange);
        return;
    }
    if (request->blocked && !request_blocked(exchange)) {
        request->blocked = false;
        exchange->client->ops->resume(exchange->client);
    }
    if (exchange->response.blocked && exchange->upstream && !response_blocked(exchange)) {
        exchange->response.blocked = false;
        exchange->upstream->ops->resume(exchange->upstream);
    }
}

void exchange_enqueue(struct exchange *exchange, struct exchange_queue *queue)
{
    if (exchange->queue)
        TAILQ_REMOVE(exchange->queue, exchange, queue_link);
    exchange->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, exchange, queue_link);
}

struct kept_head *kept_head_new(const struct http_head *head)
{
    if (!head)
        return NULL;
    struct kept_head *kept = xnew(struct kept_head);
    http_head_copy(&kept->head, head, &kept->storage);
    return kept;
}

void kept_head_free(struct kept_head *kept)
{
    if (kept)
        buf_free(&kept->storage);
    free(kept);
}

void exchange_begin(struct conversation *conversation, struct leg *leg,
                    const struct http_head *head, bool has_body)
{
    struct exchange *exchange = exchange_new(conversation, leg);
    http_head_copy(&exchange->head, head, &exchange->head_storage);
    exchange->request.has_body = has_body;
    request_begin(exchange);
    exchange_settle(exchange);
}

void exchange_reject(struct conversation *conversation, struct leg *leg, const struct error *why)
{
    struct exchange *exchange = leg->exchange ?: exchange_new(conversation, leg);
    unsigned status = strcmp(why->code, "http_too_large") == 0    ? 431
                      : strcmp(why->code, "request_timeout") == 0 ? 408
                                                                  : 400;
    exchange->request.ended = true;
    if (conversation->config.notice)
        refuse_with_notice(exchange);
    else if (exchange->stage != EXCHANGE_DISCARDING)
        refuse_with_error(exchange, status, why);
    exchange_settle(exchange);
}

void exchange_hang_up(struct leg *leg)
{
    struct exchange *exchange = leg->exchange;
    exchange->request.hung_up = true;
    if (exchange->upstream && exchange->request.end_sent)
        exchange->upstream->ops->hang_up(exchange->upstream);
}

void exchange_abandon(struct leg *leg)
{
    exchange_free(leg->exchange);
}

void exchange_response(struct leg *leg, struct http_head *head, bool has_body)
{
    struct exchange *exchange = leg->exchange;
    response_head(exchange, head, has_body);
    exchange_settle(exchange);
}

/* RFC 9110, 9.2.2 */
static bool may_repeat(const struct exchange *exchange, enum leg_loss loss)
{
    return loss != LEG_FAILED && exchange->request.repeatable &&
           exchange->request.repeats < MAX_REPEATS &&
           (loss != LEG_STALE || http_is_idempotent(exchange->head.method));
}

void exchange_lose(struct leg *leg, enum leg_loss loss, const struct error *why)
{
    struct exchange *exchange = leg->exchange;
    const struct conversation *conversation = exchange->conversation;
    if (exchange->response.complete) {
        exchange_discard(exchange);
    } else if (may_repeat(exchange, loss)) {
        release_upstream(exchange);
        exchange->needs_http1 |= loss == LEG_NEEDS_HTTP1;
        exchange->request.repeats++;
        exchange->request.end_sent = false;
        exchange->stage = EXCHANGE_WAITING;
        upstreams_request(exchange);
    } else if (exchange->response.begun ||
               (loss == LEG_STALE && !conversation->client->multiplexes)) {
        /* Clients have their own rules for a server that closes as they ask again. */
        exchange->stage = EXCHANGE_BROKEN;
    } else {
        exchange_fail(exchange, 502, why);
    }
    exchange_settle(exchange);
}

void exchange_data(struct leg *leg, struct cursor data)
{
    struct exchange *exchange = leg->exchange;
    if (leg == exchange->client)
        request_data(exchange, data);
    else
        response_data(exchange, data);
    exchange_settle(exchange);
}

void exchange_end(struct leg *leg, struct http_head *trailers)
{
    struct exchange *exchange = leg->exchange;
    if (leg == exchange->client)
        request_end(exchange, trailers);
    else
        response_end(exchange, trailers);
    exchange_settle(exchange);
}

bool exchange_blocked(struct leg *leg)
{
    struct exchange *exchange = leg->exchange;
    bool is_client = leg == exchange->client;
    bool blocked = is_client ? request_blocked(exchange) : response_blocked(exchange);
    *(is_client ? &exchange->request.blocked : &exchange->response.blocked) |= blocked;
    return blocked;
}

void exchange_drained(struct leg *leg)
{
    struct exchange *exchange = leg->exchange;
    if (leg == exchange->client)
        response_pump(exchange);
    else
        request_pump(exchange);
    exchange_settle(exchange);
}
