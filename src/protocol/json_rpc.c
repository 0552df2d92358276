/* JSON-RPC 2.0: an operation is a method. A notification runs as a call does, and so is one. */
#include "protocol/json_rpc.h"

enum {
    MCP_HEADER_MISMATCH = -32020,
};

bool json_rpc_malformed(const struct reading *reading, const char *what, const char *why)
{
    error_set(reading->err, "rpc_malformed", "malformed JSON-RPC: %s %s", what, why);
    return fail_hint(reading->err, "Send a JSON-RPC 2.0 message as its protocol defines it.");
}

bool json_rpc_read_name(struct reading *reading, const struct json_span *span, const char *what,
                        struct cursor *ret)
{
    *ret = span->kind == JSON_KIND_STRING ? reading_string(reading, span) : (struct cursor){ 0 };
    if (cursor_empty(ret))
        return json_rpc_malformed(reading, what, "is missing, empty or not a string");
    for (size_t i = 0; i < ret->len; i++)
        if ((uint8_t)ret->data[i] < ' ' || ret->data[i] == 0x7f)
            return json_rpc_malformed(reading, what, "holds a control character");
    return true;
}

static bool read_response(const struct reading *reading, const struct json_span *spans,
                          struct operation *ret)
{
    if ((spans[RPC_RESULT].kind == JSON_KIND_ABSENT) == (spans[RPC_ERROR].kind == JSON_KIND_ABSENT))
        return json_rpc_malformed(reading, "a message", "needs one of method, result and error");
    *ret = (struct operation){ OPERATION_RESPONSE, CURSOR_OF("response") };
    return true;
}

static bool read_call(struct reading *reading, const struct json_span *spans, struct operation *ret)
{
    enum json_kind params = spans[RPC_PARAMS].kind;
    if (spans[RPC_RESULT].kind != JSON_KIND_ABSENT || spans[RPC_ERROR].kind != JSON_KIND_ABSENT)
        return json_rpc_malformed(reading, "a message", "has a method beside a result or error");
    if (params == JSON_KIND_BOOLEAN || params == JSON_KIND_NUMBER || params == JSON_KIND_STRING)
        return json_rpc_malformed(reading, "params", "is neither an object nor an array");
    *ret = (struct operation){ .kind = OPERATION_CALL };
    return json_rpc_read_name(reading, &spans[RPC_METHOD], "method", &ret->name);
}

bool json_rpc_read_envelope(struct reading *reading, const struct json_span *spans,
                            struct operation *ret)
{
    enum json_kind id = spans[RPC_ID].kind;
    bool call = spans[RPC_METHOD].kind != JSON_KIND_ABSENT;
    if (spans[RPC_MESSAGE].kind != JSON_KIND_OBJECT)
        return json_rpc_malformed(reading, "a message", "is not an object");
    if (id == JSON_KIND_BOOLEAN || id == JSON_KIND_ARRAY || id == JSON_KIND_OBJECT)
        return json_rpc_malformed(reading, "id", "is neither a string nor a number");
    if (call && id != JSON_KIND_ABSENT)
        reading_add_id(reading, spans[RPC_ID].text);
    if (spans[RPC_VERSION].kind != JSON_KIND_STRING ||
        !cursor_is(reading_string(reading, &spans[RPC_VERSION]), "2.0"))
        return json_rpc_malformed(reading, "jsonrpc", "is not \"2.0\"");
    return call ? read_call(reading, spans, ret) : read_response(reading, spans, ret);
}

bool json_rpc_check_query(struct reading *reading)
{
    struct cursor query = reading->query, name, value;
    while (target_query_next(&query, &name, &value))
        if (parameter_resembles(reading_decode(reading, name), "method"))
            return reading_ambiguous(reading, "its URL names a JSON-RPC method");
    return true;
}

bool json_rpc_read_request(struct reading *reading, bool (*read_post)(struct reading *))
{
    if (!json_rpc_check_query(reading))
        return false;
    if (!reading_method_is(reading, "POST"))
        return reading_add_http(reading, reading_opens_stream(reading) ? OPERATION_TRANSPORT
                                                                       : OPERATION_HTTP);
    if (!reading_body_is(reading, "application/json") &&
        !reading_body_is(reading, "application/json-rpc"))
        return reading_unreadable(reading, "its Content-Type is not JSON in UTF-8");
    return read_post(reading);
}

static void write_error(struct buf *out, struct cursor id, const struct buf *error)
{
    buf_add_text(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_add(out, id.data, id.len);
    buf_printf(out, ",\"error\":%s}", error->data);
}

/* JSON-RPC 2.0, 5 and 6: an answer for each call, under the id as it came. */
void json_rpc_write_errors(const struct classification *found, int code,
                           const struct refusal *refusal, json_t *data, struct buf *out)
{
    scoped_json json_t *object =
        json_pack("{si so so}", "code", code, "message", refusal_message(refusal), "data", data);
    scoped_buf struct buf error = { 0 };
    json_write(&error, object);
    if (!found->batch || found->id_count == 0) {
        write_error(out, found->id_count ? found->ids[0] : (struct cursor)CURSOR_OF("null"),
                    &error);
        return;
    }
    for (size_t i = 0; i < found->id_count; i++) {
        buf_add_text(out, i == 0 ? "[" : ",");
        write_error(out, found->ids[i], &error);
    }
    buf_add_text(out, "]");
}

void json_rpc_refuse(const struct classification *found, const struct refusal *refusal,
                     struct buf *out)
{
    bool mismatch = strcmp(refusal->code, "mcp_header_mismatch") == 0;
    json_rpc_write_errors(found, mismatch ? MCP_HEADER_MISMATCH : RPC_REFUSED, refusal,
                          refusal_details(refusal), out);
}

static bool add_message(struct reading *reading, const struct json_span *spans)
{
    struct operation operation;
    return json_rpc_read_envelope(reading, spans, &operation) && reading_add(reading, operation);
}

static bool read_body(struct reading *reading)
{
    static const struct json_pick picks[RPC_ROW_COUNT] = { RPC_PICKS };
    struct json_span spans[RPC_ROW_COUNT];
    return reading_each_json(reading, picks, RPC_ROW_COUNT, spans, add_message);
}

static bool read_request(struct reading *reading)
{
    return json_rpc_read_request(reading, read_body);
}

const struct classifier json_rpc_classifier = {
    .reads_body = true,
    .request = read_request,
    .message = read_body,
    .refuse = json_rpc_refuse,
};
