/* A request's way through: checked, judged, held whole if that is needed, rewritten, recorded, and
 * only then forwarded. */
#include "proxy/pipeline/exchange.h"

enum {
    STALL_SECONDS = 30,
    MAX_REPEATABLE = 64 << 10,
    SLICE = 256 << 10,
};

static struct turn *turn_of(const struct exchange *exchange)
{
    return &exchange->conversation->pipeline->turn;
}

static struct cursor held_body(const struct request *request)
{
    return request->replacement.data ? request->replacement : buf_view(&request->held);
}

struct cursor request_judged_body(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    const struct buf *body = request->evidence.data ? &request->evidence : &request->held;
    return (struct cursor){ body->data ?: "", body->len };
}

void request_drop_body(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    turn_set_alarm(turn_of(exchange), &request->stall, 0);
    if (request->judged_body && !request->evidence.data) {
        request->evidence = request->held;
        request->held = (struct buf){ 0 };
    } else if (!request->judged_body) {
        turn_reclaim(turn_of(exchange), &request->held);
        pipeline_discharge(exchange->conversation->pipeline, request->charged);
        request->charged = 0;
    }
    request->replacement = (struct cursor){ 0 };
    request->sent = 0;
    request->repeatable = false;
}

void request_free(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    turn_reclaim(turn_of(exchange), &request->evidence);
    pipeline_discharge(exchange->conversation->pipeline, request->charged);
    kept_head_free(request->trailers);
}

void request_too_slow(struct error *err, const char *part, unsigned seconds)
{
    error_set(err, "request_timeout", "the request's %s stalled for %u s", part, seconds);
    error_set_hint(err, "Send each request without long pauses.");
}

static void on_stall(void *arg)
{
    struct exchange *exchange = arg;
    struct error err;
    request_too_slow(&err, "body", STALL_SECONDS);
    refuse_with_error(exchange, 408, &err);
    exchange_settle(exchange);
}

/* Only HTTP/1.0 may leave it out, and the request goes on as HTTP/1.1. */
static bool supply_host(struct exchange *exchange, struct error *err)
{
    const struct conversation_config *config = &exchange->conversation->config;
    struct http_head head = exchange->head;
    struct buf storage = { 0 };
    scoped_free char *host = host_with_port(config->host->name, config->port);
    bool added = http_add_field(&head, HTTP_TEXT("Host"), cursor_of(host));
    http_head_copy(&exchange->head, &head, &storage);
    buf_free(&exchange->head_storage);
    exchange->head_storage = storage;
    return added || http_too_large(err, HTTP_MAX_FIELDS, "fields");
}

/* Not a whole URL, which may hold a password. */
static struct cursor sent_path(const struct http_head *head)
{
    return head->target.data[0] == '/' ? head->target : (struct cursor){ 0 };
}

/* What only the connection can tell. Gives the status to refuse it with, or 0. */
static unsigned check(struct exchange *exchange, struct error *err)
{
    const struct conversation_config *config = &exchange->conversation->config;
    const struct http_head *head = &exchange->head;
    if (head->minor_version == 0 && !http_find_field(head, "host") && !supply_host(exchange, err))
        return 431;
    exchange->path = sent_path(head);
    if (!exchange->conversation->misnamed)
        return config->ops->check ? config->ops->check(config->owner, &exchange->petition, err) : 0;
    error_set(err, "host_mismatch", "the TLS server name is not the host that was dialled");
    error_set_hint(err, "Connect to the host that the request is for.");
    return 403;
}

static void admit(struct exchange *exchange)
{
    struct conversation *conversation = exchange->conversation;
    struct pipeline *pipeline = conversation->pipeline;
    struct request *request = &exchange->request;
    struct http_head *head = &exchange->head;
    const struct conversation_config *config = &conversation->config;
    const struct judgement *judgement = &exchange->judgement;
    struct cursor body = judgement->replacement.data ? judgement->replacement : held_body(request);
    bool whole = request->ended || rewrite_body_limit(&judgement->options, head) > 0;
    struct error err;
    head->target = exchange->judgement.target;
    if (request->ended && request->has_body && !request->trailers) {
        head->chunked = false;
        head->has_length = true;
        head->content_length = body.len;
    }
    if (config->ops->prepare && !config->ops->prepare(config->owner, &exchange->petition, &err)) {
        refuse_with_error(exchange, 431, &err);
        return;
    }
    if (!rewrite_request(&exchange->rewrite, pipeline->keyring, &exchange->judgement.options,
                         conversation->transport->ssl || conversation->config.local, head,
                         whole ? &body : NULL, &err)) {
        refuse_with_error(exchange, exchange->rewrite.status, &err);
        return;
    }
    if (body.data != request->held.data || body.len != request->held.len)
        request->replacement = (struct cursor){ body.data ?: "", body.len };
    request->repeatable = true;
    exchange_record(exchange);
    exchange_enqueue(exchange, &pipeline->recording);
    turn_defer(&pipeline->turn, &pipeline->commit);
}

static void consult(struct exchange *exchange)
{
    const struct conversation_config *config = &exchange->conversation->config;
    struct request *request = &exchange->request;
    exchange->stage = EXCHANGE_WAITING;
    turn_set_alarm(turn_of(exchange), &request->stall, 0);
    if (config->ops->consult)
        request->consultation = config->ops->consult(config->owner, &exchange->petition);
    if (!request->consultation)
        admit(exchange);
}

void petition_resume(struct petition *petition)
{
    struct exchange *exchange = (void *)((char *)petition - offsetof(struct exchange, petition));
    exchange->conversation->config.ops->drop_consultation(
        move_ptr(&exchange->request.consultation));
    if (exchange->judgement.outcome == JUDGE_DENY)
        refuse_as_judged(exchange);
    else
        admit(exchange);
    exchange_settle(exchange);
}

/* The server cannot be asked whether it wants a body that has to be read first. */
static void hold(struct exchange *exchange, size_t limit)
{
    static const struct http_head go_on = { .status = 100 };
    struct request *request = &exchange->request;
    const struct cursor *expect = http_find_field(&exchange->head, "expect");
    if (expect && http_text_is(*expect, "100-continue")) {
        http_remove_field(&exchange->head, "expect");
        exchange->client->ops->head(exchange->client, &go_on, false);
    }
    request->limit = limit;
    request->stall.task = (struct task){ on_stall, exchange };
    turn_set_alarm(turn_of(exchange), &request->stall, STALL_SECONDS);
}

/* Acts on the judgement, at the head and again when the body is whole or past its limit. */
static void proceed(struct exchange *exchange)
{
    const struct judgement *judgement = &exchange->judgement;
    const struct request *request = &exchange->request;
    exchange->path = judgement->target.len > 0 ? judgement->target : sent_path(&exchange->head);
    if (judgement->outcome == JUDGE_DENY) {
        refuse_as_judged(exchange);
    } else if (judgement->outcome == JUDGE_NEED_BODY) {
        hold(exchange, judgement->body_limit);
    } else {
        size_t limit = rewrite_body_limit(&judgement->options, &exchange->head);
        if (limit > 0 && !request->ended && request->held.len <= limit)
            hold(exchange, limit);
        else
            consult(exchange);
    }
}

static void judge_held(struct exchange *exchange)
{
    const struct conversation_config *config = &exchange->conversation->config;
    if (exchange->judgement.outcome == JUDGE_NEED_BODY) {
        struct cursor body = held_body(&exchange->request);
        exchange->request.judged_body = exchange->request.ended;
        exchange->petition.body = &body;
        config->ops->judge(config->owner, &exchange->petition);
        exchange->petition.body = NULL;
    }
    proceed(exchange);
}

/* A client that ALPN led to HTTP/2 says nothing of a server in the clear, unless it is gRPC's. */
static bool needs_http1(const struct exchange *exchange)
{
    const struct conversation *conversation = exchange->conversation;
    return exchange->judgement.websocket ||
           (conversation->transport->ssl && !conversation->config.tls &&
            !exchange_is_grpc(exchange));
}

void request_judge_head(struct exchange *exchange)
{
    const struct conversation_config *config = &exchange->conversation->config;
    struct error err;
    unsigned status = check(exchange, &err);
    if (status != 0) {
        refuse_with_error(exchange, status, &err);
        return;
    }
    config->ops->judge(config->owner, &exchange->petition);
    exchange->needs_http1 = needs_http1(exchange);
    if (exchange->judgement.websocket) /* messages are read, so they must not be compressed */
        http_remove_field(&exchange->head, "sec-websocket-extensions");
    proceed(exchange);
}

void request_begin(struct exchange *exchange)
{
    const struct conversation *conversation = exchange->conversation;
    exchange->path = sent_path(&exchange->head);
    if (conversation->config.notice)
        refuse_with_notice(exchange);
    else if (conversation->pipeline->exchange_count > PIPELINE_MAX_EXCHANGES)
        refuse_as_busy(exchange);
    else
        request_judge_head(exchange);
}

static void hold_data(struct exchange *exchange, struct cursor data)
{
    struct request *request = &exchange->request;
    if (!pipeline_charge(exchange->conversation->pipeline, data.len)) {
        refuse_as_busy(exchange);
        return;
    }
    /* Room for all of it saves moving it as it grows, and costs no memory until it is filled. */
    if (request->charged == 0 && exchange->head.content_length <= request->limit)
        (void)!buf_reserve(&request->held, exchange->head.content_length);
    request->charged += data.len;
    buf_add(&request->held, data.data, data.len);
    turn_set_alarm(turn_of(exchange), &request->stall, STALL_SECONDS);
    if (request->held.len > request->limit)
        judge_held(exchange);
}

void request_data(struct exchange *exchange, struct cursor data)
{
    struct request *request = &exchange->request;
    if (exchange->stage == EXCHANGE_DISCARDING)
        return;
    if (exchange->websocket) {
        websocket_from_client(exchange, data);
    } else if (exchange->stage == EXCHANGE_FORWARDING && request->sent == request->held.len &&
               (!request->repeatable || request->held.len + data.len > MAX_REPEATABLE)) {
        request_drop_body(exchange);
        exchange->upstream->ops->data(exchange->upstream, data);
    } else if (exchange->stage == EXCHANGE_HOLDING) {
        turn_lend(turn_of(exchange), &request->held);
        hold_data(exchange, data);
    } else {
        turn_lend(turn_of(exchange), &request->held);
        buf_add(&request->held, data.data, data.len);
        request_pump(exchange);
    }
}

void request_end(struct exchange *exchange, struct http_head *trailers)
{
    struct request *request = &exchange->request;
    struct error err;
    request->ended = true;
    if (exchange->stage == EXCHANGE_DISCARDING)
        return;
    if (trailers && exchange->conversation->config.ops->prepare_trailers)
        exchange->conversation->config.ops->prepare_trailers(trailers);
    request->trailers = kept_head_new(trailers);
    if (trailers && !rewrite_screen(trailers, &err))
        refuse_with_error(exchange, 403, &err);
    else if (exchange->stage == EXCHANGE_HOLDING)
        judge_held(exchange);
    else
        request_pump(exchange);
}

bool request_blocked(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    if (exchange->stage == EXCHANGE_FORWARDING)
        return request->sent < held_body(request).len ||
               exchange->upstream->ops->congested(exchange->upstream);
    return exchange->stage == EXCHANGE_WAITING && request->held.len >= TRANSPORT_BACKLOG;
}

void request_recorded(struct exchange *exchange, bool stored)
{
    if (stored) {
        upstreams_request(exchange);
    } else {
        refuse_as_unrecorded(exchange);
        exchange_settle(exchange);
    }
}

void request_forward(struct exchange *exchange, struct leg *upstream)
{
    exchange->upstream = upstream;
    upstream->exchange = exchange;
    exchange->stage = EXCHANGE_FORWARDING;
    exchange->request.sent = 0;
    upstream->ops->head(upstream, &exchange->head, exchange->request.has_body);
    request_pump(exchange);
    if (exchange->request.blocked)
        exchange->client->ops->resume(exchange->client);
}

void request_pump(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct leg *upstream = exchange->upstream;
    if (!upstream || request->end_sent)
        return;
    struct cursor body = held_body(request);
    while (request->sent < body.len) {
        size_t len = body.len - request->sent < SLICE ? body.len - request->sent : SLICE;
        if (upstream->ops->congested(upstream))
            return;
        upstream->ops->data(upstream, (struct cursor){ body.data + request->sent, len });
        request->sent += len;
    }
    if (!request->repeatable || body.len > MAX_REPEATABLE)
        request_drop_body(exchange);
    if (!request->ended)
        return;
    request->end_sent = true;
    upstream->ops->end(upstream, request->trailers ? &request->trailers->head : NULL);
    if (request->hung_up)
        upstream->ops->hang_up(upstream);
}
