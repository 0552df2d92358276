/* A2A, from version 0.1 to 1.0. A server may speak several versions and bindings on one port, so
 * all are read alike whatever A2A-Version says, and each operation gets its name in 1.0. */
#include "protocol/a2a.h"

#include <ctype.h>

#include "base/text.h"
#include "protocol/json_rpc.h"

enum {
    STATUS_MEDIA_TYPE = 415,
};

enum {
    ROW_TASK = RPC_ROW_COUNT,
    ROW_TASK_SNAKE,
    ROW_RESOURCE,
    ROW_PARENT,
    ROW_MESSAGE,
    ROW_MESSAGE_TASK,
    ROW_MESSAGE_TASK_SNAKE,
    ROW_OLDEST_WEBHOOK,
    ROW_OLDEST_WEBHOOK_SNAKE,
    ROW_CONFIGURATION,
    ROW_WEBHOOK, /* only so that the keys of `configuration` are checked */
    ROW_ID,      /* JSON-RPC's alone */
    ROW_COUNT,
};

/* The members of a request: in `params`, or at the top of an HTTP+JSON body. */
#define REQUEST_PICKS(request)                                                                     \
    [ROW_TASK] = JSON_PICK(request, "taskId"), [ROW_TASK_SNAKE] = JSON_PICK(request, "task_id"),   \
    [ROW_RESOURCE] = JSON_PICK(request, "name"), [ROW_PARENT] = JSON_PICK(request, "parent"),      \
    [ROW_MESSAGE] = JSON_PICK(request, "message"),                                                 \
    [ROW_MESSAGE_TASK] = JSON_PICK(ROW_MESSAGE, "taskId"),                                         \
    [ROW_MESSAGE_TASK_SNAKE] = JSON_PICK(ROW_MESSAGE, "task_id"),                                  \
    [ROW_OLDEST_WEBHOOK] = JSON_PICK(request, "pushNotification"),                                 \
    [ROW_OLDEST_WEBHOOK_SNAKE] = JSON_PICK(request, "push_notification"),                          \
    [ROW_CONFIGURATION] = JSON_PICK(request, "configuration"),                                     \
    [ROW_WEBHOOK] = JSON_PICK(ROW_CONFIGURATION, "taskPushNotificationConfig")

static const struct json_pick rpc_picks[ROW_COUNT] = {
    RPC_PICKS,
    REQUEST_PICKS(RPC_PARAMS),
    [ROW_ID] = JSON_PICK(RPC_PARAMS, "id"),
};
static const struct json_pick route_picks[ROW_ID] = { RPC_PICKS, REQUEST_PICKS(RPC_MESSAGE) };

static bool malformed(const struct reading *reading, const char *what, const char *why)
{
    error_set(reading->err, "a2a_malformed", "malformed A2A request: %s %s", what, why);
    return fail_hint(reading->err, "Send the request as the A2A specification defines it.");
}

/* Tasks */

bool a2a_note_task(struct reading *reading, struct a2a_call *call, struct cursor id)
{
    if (cursor_empty(&id))
        return true;
    if (!http_is_field_text(id) || memchr(id.data, '\t', id.len))
        return malformed(reading, "the task's id", "holds a control character");
    if (call->task.len > 0 && !cursor_equal(call->task, id))
        return reading_ambiguous(reading, "it names two tasks");
    call->task = id;
    return true;
}

bool a2a_note_resource(struct reading *reading, struct a2a_call *call, struct cursor name)
{
    struct cursor id;
    bool nested = cursor_take(&name, "tasks/") && cursor_until(&name, '/', &id);
    return a2a_note_task(reading, call, nested ? id : name);
}

static bool read_task(struct reading *reading, struct a2a_call *call, const struct json_span *span)
{
    if (!json_span_is_given(span))
        return true;
    return span->kind == JSON_KIND_STRING
               ? a2a_note_task(reading, call, reading_string(reading, span))
               : malformed(reading, "the task's id", "is not a string");
}

static bool read_resource(struct reading *reading, struct a2a_call *call,
                          const struct json_span *span)
{
    struct cursor name =
        span->kind == JSON_KIND_STRING ? reading_string(reading, span) : (struct cursor){ 0 };
    struct cursor rest = name;
    return !cursor_take(&rest, "tasks/") || a2a_note_resource(reading, call, name);
}

/* In the others, 1.0 has the id of a push configuration under that key. */
static bool id_is_task(enum a2a_operation operation)
{
    return operation == A2A_GET_TASK || operation == A2A_CANCEL || operation == A2A_SUBSCRIBE;
}

/* Webhooks */

/* Each version names it anew, in two styles. Parsers also fold case, some beyond ASCII. */
static bool may_name_webhook(struct cursor key)
{
    for (; key.len > 0; key = (struct cursor){ key.data + 1, key.len - 1 })
        if (!isascii(key.data[0]) || http_text_starts(key, "push"))
            return true;
    return false;
}

static void note_webhook(struct a2a_call *call, const struct json_span *value)
{
    if (!json_span_is_given(value))
        return;
    call->webhooks++;
    call->webhook = value->text;
}

static bool read_send(struct reading *reading, struct a2a_call *call, const struct json_span *spans)
{
    const struct json_span *configuration = &spans[ROW_CONFIGURATION];
    note_webhook(call, &spans[ROW_OLDEST_WEBHOOK]);
    note_webhook(call, &spans[ROW_OLDEST_WEBHOOK_SNAKE]);
    if (json_span_is_given(configuration)) {
        if (configuration->kind != JSON_KIND_OBJECT)
            return malformed(reading, "configuration", "is not an object");
        struct cursor rest = configuration->text;
        for (struct json_span key, value; json_scan_member(&rest, &key, &value);)
            if (may_name_webhook(reading_string(reading, &key)))
                note_webhook(call, &value);
    }
    return read_task(reading, call, &spans[ROW_MESSAGE_TASK]) &&
           read_task(reading, call, &spans[ROW_MESSAGE_TASK_SNAKE]);
}

/* Older versions wrap the webhook. A `url` beside the wrapper must not pass for the one in it. */
static bool wraps_webhook(struct reading *reading, struct cursor request)
{
    for (struct json_span key, value;
         request.len > 0 && json_scan_member(&request, &key, &value);) {
        struct cursor name = reading_string(reading, &key);
        if (may_name_webhook(name) || http_text_is(name, "config"))
            return true;
    }
    return false;
}

/* Calls */

static bool read_members(struct reading *reading, struct a2a_call *call,
                         const struct json_span *spans)
{
    if (a2a_is_send(call->operation))
        return read_send(reading, call, spans);
    if (call->operation == A2A_LIST_TASKS || call->operation == A2A_EXTENDED_CARD)
        return true;
    if (call->operation == A2A_CREATE_PUSH && wraps_webhook(reading, call->arguments))
        call->arguments = (struct cursor){ 0 };
    return read_task(reading, call, &spans[ROW_TASK]) &&
           read_task(reading, call, &spans[ROW_TASK_SNAKE]) &&
           read_resource(reading, call, &spans[ROW_RESOURCE]) &&
           read_resource(reading, call, &spans[ROW_PARENT]);
}

static bool add_call(struct reading *reading, const struct a2a_call *call)
{
    const char *name = a2a_operation_names[call->operation];
    struct a2a_call create = { A2A_CREATE_PUSH, call->task };
    if (call->webhooks == 1)
        create.arguments = call->webhook;
    return reading_add(reading, (struct operation){ OPERATION_CALL, cursor_of(name), call->task,
                                                    .arguments = call->arguments }) &&
           (call->webhooks == 0 || add_call(reading, &create));
}

/* JSON-RPC */

/* An extension may add methods. One that a lenient server could take for A2A's own is refused. */
static bool add_extension(struct reading *reading, struct operation operation)
{
    for (size_t i = 0; i < operation.name.len; i++)
        if (!isgraph((uint8_t)operation.name.data[i]))
            return reading_ambiguous(reading, "its method has a space, or is not ASCII");
    if (a2a_resembles_method(operation.name) || a2a_grpc_find_method(operation.name) != A2A_UNKNOWN)
        return reading_ambiguous(reading, "its method is not spelt as A2A spells it");
    return reading_add(reading, operation);
}

static bool read_message(struct reading *reading, const struct json_span *spans)
{
    struct operation operation;
    enum json_kind id = spans[RPC_ID].kind;
    /* A2A's clients send no responses, so this is a call that lacks its method. */
    if (spans[RPC_METHOD].kind == JSON_KIND_ABSENT &&
        (id == JSON_KIND_NUMBER || id == JSON_KIND_STRING))
        reading_add_id(reading, spans[RPC_ID].text);
    if (!json_rpc_read_envelope(reading, spans, &operation))
        return false;
    if (operation.kind != OPERATION_CALL)
        return json_rpc_malformed(reading, "a message", "has no method");
    if (spans[RPC_PARAMS].kind == JSON_KIND_ARRAY)
        return malformed(reading, "params", "is not an object");
    if (json_span_is_given(&spans[RPC_PARAMS]))
        operation.arguments = spans[RPC_PARAMS].text;
    struct a2a_call call = { a2a_find_method(operation.name), .arguments = operation.arguments };
    if (call.operation == A2A_UNKNOWN)
        return add_extension(reading, operation);

    /* Before 1.0, `id` is the task in all methods that start so. */
    bool by_id = id_is_task(call.operation) ||
                 (call.operation != A2A_LIST_TASKS && cursor_take(&operation.name, "tasks/"));
    return (!by_id || read_task(reading, &call, &spans[ROW_ID])) &&
           read_members(reading, &call, spans) && add_call(reading, &call);
}

/* A2A's servers answer an invalid call with 200, and clients take the code only from that. */
static bool add_message(struct reading *reading, const struct json_span *spans)
{
    if (read_message(reading, spans))
        return true;
    if (text_ends_with(reading->err->code, "_malformed"))
        reading->found->status = 200;
    return false;
}

static bool read_rpc(struct reading *reading)
{
    struct json_span spans[ROW_COUNT];
    return reading_each_json(reading, rpc_picks, ROW_COUNT, spans, add_message);
}

/* HTTP+JSON */

static bool check_json(const struct reading *reading)
{
    if (reading_body_is(reading, "application/json") ||
        reading_body_is(reading, "application/a2a+json"))
        return true;
    reading->found->status = STATUS_MEDIA_TYPE;
    return reading_unreadable(reading, "its Content-Type is not JSON in UTF-8");
}

/* Gateways fill the request's members from the query too. */
static bool read_query(struct reading *reading, struct a2a_call *call)
{
    struct cursor query = reading->query, name, value;
    while (target_query_next(&query, &name, &value)) {
        name = reading_decode(reading, name);
        if (may_name_webhook(name) &&
            (a2a_is_send(call->operation) || call->operation == A2A_CREATE_PUSH))
            return reading_ambiguous(reading, "its query may name a webhook");
        bool names_task = parameter_resembles(name, "taskId") ||
                          parameter_resembles(name, "task_id") ||
                          (id_is_task(call->operation) && parameter_resembles(name, "id"));
        if (names_task && call->task.len > 0 &&
            !a2a_note_task(reading, call, reading_decode(reading, value)))
            return false;
    }
    return true;
}

/* A JSON-RPC handler that is mounted above the routes runs the body, whatever the path. */
static bool read_body(struct reading *reading, struct a2a_call *call)
{
    struct json_span spans[ROW_ID];
    if (cursor_empty(&reading->input->body))
        return true;
    if (!check_json(reading) ||
        !json_scan(reading->input->body, route_picks, ROW_ID, spans, reading->err))
        return false;
    if (spans[RPC_MESSAGE].kind != JSON_KIND_OBJECT)
        return malformed(reading, "the body", "is not an object");
    if (spans[RPC_VERSION].kind != JSON_KIND_ABSENT || spans[RPC_METHOD].kind != JSON_KIND_ABSENT)
        return reading_ambiguous(reading, "its path is HTTP+JSON and its body JSON-RPC");
    call->arguments = spans[RPC_MESSAGE].text;
    return (!id_is_task(call->operation) || read_task(reading, call, &spans[RPC_ID])) &&
           read_members(reading, call, spans);
}

/* Requests */

static bool read_request(struct reading *reading)
{
    const struct http_head *head = reading->input->head;
    struct a2a_call call;
    if (http_find_field(head, "upgrade"))
        return reading_unreadable(reading, "it asks for an upgrade, which A2A does not have");
    if (a2a_is_grpc(head))
        return a2a_grpc_read(reading, &call) && add_call(reading, &call);
    if (!json_rpc_check_query(reading) || !a2a_route_read(reading, &call))
        return false;
    if (call.operation != A2A_UNKNOWN)
        return read_body(reading, &call) && read_query(reading, &call) && add_call(reading, &call);
    if (!reading_method_is(reading, "POST"))
        return reading_add_http(reading, OPERATION_HTTP);
    return check_json(reading) && read_rpc(reading);
}

/* A call of another gRPC service, such as reflection, may stream for ever. */
static bool refuses_unread(const struct http_head *head)
{
    return a2a_is_grpc(head) && a2a_grpc_find(head->target) == A2A_UNKNOWN;
}

/* Refusals */

static bool is_routed(const struct http_head *head)
{
    return !cursor_is(head->method, "POST") || a2a_route_takes_post(http_target_path(head->target));
}

/* A list of one google.rpc.ErrorInfo, whose metadata are strings. */
static json_t *error_info(const struct refusal *refusal)
{
    json_t *metadata = refusal_details(refusal);
    json_object_del(metadata, "message");
    json_object_set_new(metadata, "revision",
                        json_sprintf("%llu", (unsigned long long)refusal->revision));
    char reason[sizeof(struct error){ 0 }.code] = "";
    for (size_t i = 0; i < sizeof reason - 1 && refusal->code[i]; i++)
        reason[i] = (char)toupper((uint8_t)refusal->code[i]);
    return json_pack("[{ss ss ss so}]", "@type", "type.googleapis.com/google.rpc.ErrorInfo",
                     "reason", reason, "domain", "cordon.internal", "metadata", metadata);
}

/* What a server would have refused too has the code that it would have given. */
static int rpc_code(const struct refusal *refusal)
{
    static const struct {
        const char *ours;
        int theirs;
    } codes[] = {
        { "json_malformed", -32700 },
        { "rpc_malformed", -32600 },
        { "a2a_malformed", -32602 },
    };
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (strcmp(refusal->code, codes[i].ours) == 0)
            return codes[i].theirs;
    return refusal->status == STATUS_MEDIA_TYPE ? -32005 : RPC_REFUSED;
}

/* On HTTP+JSON, clients of 1.0 read `error`, and those of 0.3 the members beside it. */
static void refuse(const struct classification *found, const struct refusal *refusal,
                   struct buf *out)
{
    if (!found->routed) {
        json_rpc_write_errors(found, rpc_code(refusal), refusal, error_info(refusal), out);
        return;
    }
    bool invalid =
        refusal->status == 400 || refusal->status == 413 || refusal->status == STATUS_MEDIA_TYPE;
    scoped_json json_t *message = refusal_message(refusal);
    scoped_json json_t *body =
        json_pack("{s{si ss sO so} si sO}", "error", "code", invalid ? refusal->status : 403,
                  "status", invalid ? "INVALID_ARGUMENT" : "PERMISSION_DENIED", "message", message,
                  "details", error_info(refusal), "code", rpc_code(refusal), "message", message);
    json_write(out, body);
}

const struct classifier a2a_classifier = {
    .reads_body = true,
    .request = read_request,
    .message = read_rpc,
    .refuse = refuse,
    .refuses_unread = refuses_unread,
    .is_routed = is_routed,
};
