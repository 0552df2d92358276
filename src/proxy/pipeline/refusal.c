/* The answers that an exchange gives in place of the upstream, and the record of its decision. */
#include "base/json.h"
#include "base/text.h"
#include "proxy/pipeline/exchange.h"

static const struct audit *audit_of(const struct exchange *exchange)
{
    return exchange->conversation->pipeline->audit;
}

static struct audit_request describe(const struct exchange *exchange)
{
    const struct conversation *conversation = exchange->conversation;
    const struct judgement *judgement = &exchange->judgement;
    return (struct audit_request){
        .outcome = AUDIT_REFUSED,
        .rule = judgement->rule ?: conversation->config.rule,
        .tls = conversation->transport->ssl,
        .under_way = exchange->response.begun,
        .websocket = exchange->websocket,
        .method = exchange->head.method,
        .path = http_target_path(exchange->path),
    };
}

void exchange_record(struct exchange *exchange)
{
    const struct conversation_config *config = &exchange->conversation->config;
    const struct judgement *judgement = &exchange->judgement;
    struct audit_request event = describe(exchange);
    if (judgement->outcome == JUDGE_ALLOW && (judgement->audited || !judgement->code))
        event.outcome = judgement->audited ? AUDIT_TOLERATED : AUDIT_ALLOWED;
    event.reason = judgement->reason;
    if (judgement->protocol > PROTOCOL_REST || exchange->websocket) {
        event.protocol = protocol_names[judgement->protocol];
        event.operation = judgement->operation;
        event.target = judgement->subject;
    }
    config->ops->record(config->owner, &exchange->petition, &event);
}

/* False if it is too late for an answer. */
static bool stop(struct exchange *exchange, const char *code, const char *reason)
{
    bool begun = exchange->response.begun;
    if (exchange->websocket) {
        websocket_close(exchange, WEBSOCKET_POLICY_VIOLATION, code, reason);
        return false;
    }
    exchange_discard(exchange);
    if (begun && !exchange->response.ended)
        exchange->stage = EXCHANGE_BROKEN;
    return !begun;
}

static void send_answer(struct exchange *exchange, const struct http_head *head, struct cursor body)
{
    struct leg *client = exchange->client;
    bool has_body = body.len > 0 && !http_text_is(exchange->head.method, "HEAD");
    client->ops->head(client, head, has_body);
    if (has_body)
        client->ops->data(client, body);
    client->ops->end(client, NULL);
    exchange->response.begun = exchange->response.ended = true;
}

bool exchange_is_grpc(const struct exchange *exchange)
{
    static const char grpc[] = "application/grpc";
    struct cursor type = http_field_value(&exchange->head, "content-type");
    return exchange->conversation->client->multiplexes && http_text_starts(type, grpc) &&
           cursor_skip(&type, strlen(grpc)) &&
           (cursor_empty(&type) || type.data[0] == '+' || type.data[0] == ';');
}

/* gRPC's clients show no body. This is its Trailers-Only form, with the message percent-encoded. */
static void answer_grpc(struct exchange *exchange, unsigned status, const char *code,
                        const char *reason)
{
    const char *unauthenticated = "16", *permission_denied = "7", *unavailable = "14";
    const char *grpc_status = status == 401  ? unauthenticated
                              : status < 500 ? permission_denied
                                             : unavailable;
    scoped_free char *cited = audit_cite(audit_of(exchange), describe(exchange).rule);
    scoped_free char *text = xasprintf("cordon: %s: %s (%s)", code, reason, cited);
    scoped_buf struct buf message = { 0 };
    for (const char *at = text; *at; at++)
        buf_printf(&message, *at < ' ' || *at > '~' || *at == '%' ? "%%%02X" : "%c", (uint8_t)*at);
    struct http_head head = {
        .status = 200,
        .field_count = 3,
        .fields = {
            { HTTP_TEXT("content-type"), HTTP_TEXT("application/grpc") },
            { HTTP_TEXT("grpc-status"), cursor_of(grpc_status) },
            { HTTP_TEXT("grpc-message"), { message.data, message.len } },
        },
    };
    send_answer(exchange, &head, (struct cursor){ 0 });
}

/* The official A2A client for Python shows nothing of a refusal but its status line. */
static char *reason_phrase(const struct exchange *exchange, unsigned status)
{
    if (status != 403 || !exchange->judgement.rule || exchange->judgement.protocol != PROTOCOL_A2A)
        return xstrdup(http_reason(status));
    scoped_free char *cited = audit_cite(audit_of(exchange), exchange->judgement.rule);
    return xasprintf("%s (%s)", http_reason(status), cited);
}

static void answer(struct exchange *exchange, unsigned status, const char *type, struct cursor body)
{
    scoped_free char *phrase = reason_phrase(exchange, status);
    struct http_head head = {
        .status = status,
        .reason = cursor_of(phrase),
        .has_length = true,
        .content_length = body.len,
        .field_count = status == 401 ? 3 : 2, /* RFC 9110, 11.6.1 */
        .fields = {
            { HTTP_TEXT("Content-Type"), cursor_of(type) },
            { HTTP_TEXT("Cache-Control"), HTTP_TEXT("no-store") },
            { HTTP_TEXT("WWW-Authenticate"), HTTP_TEXT("Bearer") },
        },
    };
    send_answer(exchange, &head, body);
}

static void answer_json(struct exchange *exchange, unsigned status, const char *code,
                        const char *reason, const struct buf *body)
{
    if (!stop(exchange, code, reason))
        return;
    if (exchange_is_grpc(exchange))
        answer_grpc(exchange, status, code, reason);
    else
        answer(exchange, status, "application/json", buf_view(body));
}

void refuse_as_judged(struct exchange *exchange)
{
    const struct judgement *judgement = &exchange->judgement;
    scoped_buf struct buf body = { 0 };
    exchange_record(exchange);
    if (!exchange->websocket)
        judge_write_refusal(judgement, audit_layer(audit_of(exchange), judgement->rule),
                            audit_revision(audit_of(exchange)), &body);
    answer_json(exchange, judgement->status, judgement->code, judgement->reason, &body);
}

static void answer_error(struct exchange *exchange, unsigned status, const struct error *why,
                         const char *rule)
{
    scoped_json json_t *document = json_pack("{s:o}", "error", json_from_error(why));
    json_t *error = json_object_get(document, "error");
    if (rule) {
        json_object_set_new(error, "rule", json_string(rule));
        json_object_set_new(error, "layer", json_string(audit_layer(audit_of(exchange), rule)));
        json_object_set_new(error, "revision", json_integer(audit_revision(audit_of(exchange))));
    }
    scoped_buf struct buf body = { 0 };
    json_write(&body, document);
    buf_add_text(&body, "\n");
    answer_json(exchange, status, why->code, why->message, &body);
}

void exchange_fail(struct exchange *exchange, unsigned status, const struct error *why)
{
    answer_error(exchange, status, why, NULL);
}

void exchange_record_error(struct exchange *exchange, const struct error *why)
{
    const struct conversation_config *config = &exchange->conversation->config;
    struct audit_request event = describe(exchange);
    event.reason = why->message;
    config->ops->record(config->owner, &exchange->petition, &event);
}

void refuse_with_error(struct exchange *exchange, unsigned status, const struct error *why)
{
    exchange_record_error(exchange, why);
    answer_error(exchange, status, why, describe(exchange).rule);
}

void refuse_as_unrecorded(struct exchange *exchange)
{
    struct error err;
    error_set(&err, "audit_failed", AUDIT_FAILURE_REASON);
    error_set_hint(&err, "Make room on the disk that holds Cordon's state.");
    exchange->judgement.rule = AUDIT_FAILURE_RULE;
    refuse_with_error(exchange, 403, &err);
}

void refuse_as_busy(struct exchange *exchange)
{
    struct error err;
    error_set(&err, "proxy_busy", "the sandbox has too many requests under way, or too large ones");
    error_set_hint(&err, "Try again when some have finished.");
    exchange->judgement.rule = "limit";
    refuse_with_error(exchange, 503, &err);
}

void refuse_with_notice(struct exchange *exchange)
{
    if (stop(exchange, "", ""))
        answer(exchange, 403, "text/plain; charset=utf-8",
               cursor_of(exchange->conversation->config.notice));
}
