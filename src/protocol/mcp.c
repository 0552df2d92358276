/* MCP, from revision 2024-11-05 to 2026-07-28, over either HTTP transport. Servers accept more
 * than the revision that a request names (batches, for one), so all revisions are read alike, and
 * from the body. A header that mirrors the body must agree with it. */
#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>

#include "policy/inbound/inbound.h"
#include "protocol/json_rpc.h"

enum {
    MAX_TOOL_NAME = 128,
};

enum {
    ROW_NAME = RPC_ROW_COUNT,
    ROW_URI,
    ROW_TASK,
    ROW_OFFERED_VERSION,
    ROW_META,
    ROW_META_VERSION,
    ROW_REF,
    ROW_REF_TYPE,
    ROW_REF_NAME,
    ROW_REF_URI,
    ROW_NOTIFICATIONS,
    ROW_SUBSCRIPTIONS,
    ROW_ARGUMENTS, /* only where conditions may ask for them */
    ROW_INPUTS,    /* from here on, only for an incoming call */
    ROW_CAPABILITIES,
    ROW_META_CAPABILITIES,
    ROW_COUNT,
};

static const struct json_pick picks[ROW_COUNT] = {
    RPC_PICKS,
    [ROW_NAME] = JSON_PICK(RPC_PARAMS, "name"),
    [ROW_URI] = JSON_PICK(RPC_PARAMS, "uri"),
    [ROW_TASK] = JSON_PICK(RPC_PARAMS, "taskId"),
    [ROW_OFFERED_VERSION] = JSON_PICK(RPC_PARAMS, "protocolVersion"),
    [ROW_META] = JSON_PICK(RPC_PARAMS, "_meta"),
    [ROW_META_VERSION] = JSON_PICK(ROW_META, "io.modelcontextprotocol/protocolVersion"),
    [ROW_REF] = JSON_PICK(RPC_PARAMS, "ref"),
    [ROW_REF_TYPE] = JSON_PICK(ROW_REF, "type"),
    [ROW_REF_NAME] = JSON_PICK(ROW_REF, "name"),
    [ROW_REF_URI] = JSON_PICK(ROW_REF, "uri"),
    [ROW_NOTIFICATIONS] = JSON_PICK(RPC_PARAMS, "notifications"),
    [ROW_SUBSCRIPTIONS] = JSON_PICK(ROW_NOTIFICATIONS, "resourceSubscriptions"),
    [ROW_ARGUMENTS] = JSON_PICK(RPC_PARAMS, "arguments"),
    [ROW_INPUTS] = JSON_PICK(RPC_PARAMS, "inputResponses"),
    [ROW_CAPABILITIES] = JSON_PICK(RPC_PARAMS, "capabilities"),
    [ROW_META_CAPABILITIES] = JSON_PICK(ROW_META, "io.modelcontextprotocol/clientCapabilities"),
};

/* Mirrored headers */

static bool mismatch(const struct reading *reading, const char *header)
{
    error_set(reading->err, "mcp_header_mismatch", "the %s header contradicts the body", header);
    return fail_hint(reading->err, "Send the same value in both, or leave the header out.");
}

/* A value that a header cannot carry is sent as =?base64?...?=. */
static bool mirrors(struct reading *reading, enum known_field known, struct cursor value)
{
    static const char prefix[] = "=?base64?", suffix[] = "?=";
    if (!reading->fields[known])
        return true;
    struct cursor field = *reading->fields[known], start, digits;
    if (!cursor_slice(&field, strlen(prefix), &start) || !cursor_is(start, prefix) ||
        field.len < strlen(suffix) || !cursor_slice(&field, field.len - strlen(suffix), &digits) ||
        !cursor_is(field, suffix))
        return cursor_equal(*reading->fields[known], value);
    if (digits.len != (value.len + 2) / 3 * 4)
        return false;
    uint8_t *encoded = reading_alloc(reading, digits.len + 1);
    EVP_EncodeBlock(encoded, (const uint8_t *)value.data, (int)value.len);
    return memcmp(encoded, digits.data, digits.len) == 0;
}

/* The header and _meta must agree. Failing both, `initialize` has the revision on offer. */
static bool note_version(struct reading *reading, const struct json_span *spans,
                         struct cursor method)
{
    struct cursor *noted = &reading->found->mcp_version, named;
    const struct json_span *span = &spans[ROW_META_VERSION];
    if (span->kind == JSON_KIND_ABSENT && !noted->data && cursor_is(method, "initialize"))
        span = &spans[ROW_OFFERED_VERSION];
    if (span->kind == JSON_KIND_ABSENT)
        return true;
    if (!json_rpc_read_name(reading, span, "the protocol version", &named))
        return false;
    if (noted->data && !cursor_equal(*noted, named))
        return mismatch(reading, "MCP-Protocol-Version");
    *noted = named;
    return true;
}

/* Targets */

static bool is_name_byte(int byte)
{
    return isalnum(byte) || byte == '_' || byte == '-' || byte == '.';
}

static bool is_strict_name(struct cursor name)
{
    for (size_t i = 0; i < name.len; i++)
        if (!is_name_byte((uint8_t)name.data[i]))
            return false;
    return name.len <= MAX_TOOL_NAME;
}

/* For these schemes the WHATWG URL parser supplies missing slashes, drops `localhost` or the usual
 * port, and maps a host to ASCII. */
static bool has_normal_authority(struct cursor scheme, struct cursor rest)
{
    bool file = cursor_is(scheme, "file"), secure = cursor_is(scheme, "https");
    if (!file && !secure && !cursor_is(scheme, "http"))
        return true;
    if (!cursor_take(&rest, "//"))
        return false;
    struct cursor authority = { rest.data, 0 }, port;
    while (authority.len < rest.len && !strchr("/?#", rest.data[authority.len]))
        authority.len++;
    if (file)
        return !http_text_is(authority, "localhost");
    for (size_t i = 0; i < authority.len; i++)
        if (!isascii(authority.data[i]) || target_escape_at(authority, i) > 0x7f)
            return false;
    const char *colon = memrchr(authority.data, ':', authority.len);
    if (!colon)
        return authority.len > 0;
    port = (struct cursor){ colon + 1, (size_t)(authority.data + authority.len - colon - 1) };
    return port.len > 0 && port.data[0] != '0' && !cursor_is(port, secure ? "443" : "80");
}

/* Servers normalize a URI before they look it up, so a pattern holds only for one that has no
 * capital in its scheme, no outer space, no backslash, no needless escape and no dot segment. */
static bool is_normal_uri(struct cursor uri)
{
    struct cursor rest = uri, scheme = { 0 };
    if (cursor_until(&rest, ':', &scheme))
        for (size_t i = 0; i < scheme.len; i++)
            if (isupper((uint8_t)scheme.data[i]))
                return false;
    if (uri.data[0] == ' ' || uri.data[uri.len - 1] == ' ' || !has_normal_authority(scheme, rest))
        return false;
    for (size_t at = 0, start = 0; at <= rest.len; at++) {
        int escaped = target_escape_at(rest, at), byte = at < rest.len ? rest.data[at] : '#';
        if (byte == '\\' || (escaped >= 0 && is_name_byte(escaped)))
            return false;
        if (byte != '/' && byte != '?' && byte != '#' && escaped != '/' && escaped != '\\')
            continue;
        struct cursor segment = { rest.data + start, at - start };
        if (cursor_is(segment, ".") || cursor_is(segment, ".."))
            return false;
        if (byte == '?' || byte == '#')
            break;
        start = at + (escaped >= 0 ? 3 : 1);
    }
    return true;
}

static bool add_named(struct reading *reading, struct operation call, const struct json_span *span)
{
    if (!json_rpc_read_name(reading, span, "the call's target", &call.target))
        return false;
    if (!mirrors(reading, FIELD_MCP_NAME, call.target))
        return mismatch(reading, "Mcp-Name");
    return reading_add(reading, call);
}

static struct cursor last_target(const struct reading *reading)
{
    return reading->found->operations[reading->found->count - 1].target;
}

static bool add_tool(struct reading *reading, struct operation call, const struct json_span *span)
{
    if (!add_named(reading, call, span))
        return false;
    if (!reading->input->strict_tool_names || is_strict_name(last_target(reading)))
        return true;
    error_set(reading->err, "mcp_tool_name",
              "a tool's name is not 1 to %d letters, digits, `_`, `-` and `.`", MAX_TOOL_NAME);
    return fail_hint(reading->err, "If the server has such a tool, set mcp.strict_tool_names to "
                                   "false on the endpoint.");
}

static bool add_resource(struct reading *reading, struct operation call,
                         const struct json_span *span)
{
    return add_named(reading, call, span) &&
           (is_normal_uri(last_target(reading)) ||
            reading_ambiguous(reading, "its resource URI is not in normal form"));
}

/* The target is a member of `ref`, which is a row among the others. */
static bool add_completion(struct reading *reading, struct operation call,
                           const struct json_span *ref)
{
    const struct json_span *spans = ref - ROW_REF;
    struct cursor type;
    if (!json_rpc_read_name(reading, &spans[ROW_REF_TYPE], "ref.type", &type))
        return false;
    if (cursor_is(type, "ref/prompt"))
        return add_named(reading, call, &spans[ROW_REF_NAME]);
    if (cursor_is(type, "ref/resource"))
        return add_resource(reading, call, &spans[ROW_REF_URI]);
    return json_rpc_malformed(reading, "ref.type", "is neither ref/prompt nor ref/resource");
}

/* An operation for each resource, or else one without a target. */
static bool add_subscriptions(struct reading *reading, struct operation call,
                              const struct json_span *list)
{
    if (json_span_is_given(list) && list->kind != JSON_KIND_ARRAY)
        return json_rpc_malformed(reading, "resourceSubscriptions", "is not an array");
    size_t before = reading->found->count;
    struct cursor rest = list->text;
    for (struct json_span uri; list->kind == JSON_KIND_ARRAY && json_scan_element(&rest, &uri);)
        if (!add_resource(reading, call, &uri))
            return false;
    return reading->found->count > before || reading_add(reading, call);
}

/* The methods that have a target, and where. */
static const struct {
    struct cursor method;
    unsigned row;
    bool (*add)(struct reading *reading, struct operation call, const struct json_span *span);
} targets[] = {
    { CURSOR_OF("tools/call"), ROW_NAME, add_tool },
    { CURSOR_OF("prompts/get"), ROW_NAME, add_named },
    { CURSOR_OF("resources/read"), ROW_URI, add_resource },
    { CURSOR_OF("resources/subscribe"), ROW_URI, add_resource },
    { CURSOR_OF("resources/unsubscribe"), ROW_URI, add_resource },
    { CURSOR_OF("completion/complete"), ROW_REF, add_completion },
    { CURSOR_OF("subscriptions/listen"), ROW_SUBSCRIPTIONS, add_subscriptions },
    { CURSOR_OF("tasks/get"), ROW_TASK, add_named },
    { CURSOR_OF("tasks/result"), ROW_TASK, add_named },
    { CURSOR_OF("tasks/update"), ROW_TASK, add_named },
    { CURSOR_OF("tasks/cancel"), ROW_TASK, add_named },
    { CURSOR_OF("notifications/tasks/status"), ROW_TASK, add_named },
};

/* A lenient server would run it on a target that no deny has seen. */
static bool resembles_targeted(struct cursor method)
{
    method = cursor_trimmed(method);
    method.len -= method.len > 0 && method.data[method.len - 1] == '/';
    for (size_t i = 0; i < ARRAY_LEN(targets); i++)
        if (json_scan_resembles(method, targets[i].method))
            return true;
    return false;
}

static bool add_targets(struct reading *reading, struct operation operation,
                        const struct json_span *spans)
{
    for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
        if (!cursor_equal(operation.name, targets[i].method))
            continue;
        bool picked = reading->input->inbound || reading->input->arguments;
        if (targets[i].row == ROW_NAME)
            operation.arguments = picked && spans[ROW_ARGUMENTS].kind == JSON_KIND_ABSENT
                                      ? (struct cursor)CURSOR_OF("{}")
                                      : spans[ROW_ARGUMENTS].text;
        return targets[i].add(reading, operation, &spans[targets[i].row]);
    }
    if (resembles_targeted(operation.name))
        return reading_ambiguous(reading, "its method is not spelt as MCP spells it");
    return reading_add(reading, operation);
}

/* Roots. A server may take them for the directories that it serves. An answer does not say what it
 * answers, so they are known by their shape. */

static bool holds_roots(struct reading *reading, const struct json_span *result)
{
    struct cursor rest = result->text;
    for (struct json_span key, value; json_scan_member(&rest, &key, &value);)
        if (json_scan_resembles(reading_string(reading, &key), (struct cursor)CURSOR_OF("roots")))
            return true;
    return false;
}

/* In 2026-07-28 the answers come with the call, when that is repeated. */
static bool add_inputs(struct reading *reading, const struct json_span *inputs)
{
    if (inputs->kind != JSON_KIND_OBJECT)
        return !json_span_is_given(inputs) ||
               json_rpc_malformed(reading, "inputResponses", "is not an object");
    struct cursor rest = inputs->text;
    for (struct json_span key, answer; json_scan_member(&rest, &key, &answer);)
        if (holds_roots(reading, &answer) &&
            !reading_add(reading, (struct operation){ OPERATION_RESPONSE, CURSOR_OF(MCP_ROOTS),
                                                      .arguments = answer.text }))
            return false;
    return true;
}

/* Messages */

static bool add_message(struct reading *reading, const struct json_span *spans)
{
    struct operation operation;
    if (!json_rpc_read_envelope(reading, spans, &operation))
        return false;
    if (spans[RPC_PARAMS].kind == JSON_KIND_ARRAY)
        return json_rpc_malformed(reading, "params", "is not an object");
    bool call = operation.kind == OPERATION_CALL;
    if (!mirrors(reading, FIELD_MCP_METHOD, call ? operation.name : (struct cursor)CURSOR_OF("")))
        return mismatch(reading, "Mcp-Method");
    if (!note_version(reading, spans, operation.name))
        return false;
    operation.arguments = spans[call ? RPC_PARAMS : RPC_RESULT].text;
    if (reading->input->inbound) {
        bool greets = cursor_is(operation.name, "initialize");
        reading->found->mcp_capabilities =
            spans[greets ? ROW_CAPABILITIES : ROW_META_CAPABILITIES].text;
        if (!call && holds_roots(reading, &spans[RPC_RESULT]))
            operation.name = (struct cursor)CURSOR_OF(MCP_ROOTS);
    }
    return add_targets(reading, operation, spans) && add_inputs(reading, &spans[ROW_INPUTS]);
}

static bool read_body(struct reading *reading)
{
    struct json_span spans[ROW_COUNT];
    spans[ROW_ARGUMENTS] = spans[ROW_INPUTS] = (struct json_span){ 0 };
    size_t count = reading->input->inbound     ? ROW_COUNT
                   : reading->input->arguments ? ROW_INPUTS
                                               : ROW_ARGUMENTS;
    return reading_each_json(reading, picks, count, spans, add_message);
}

static bool read_request(struct reading *reading)
{
    if (reading->fields[FIELD_MCP_VERSION])
        reading->found->mcp_version = *reading->fields[FIELD_MCP_VERSION];
    if (reading_method_is(reading, "DELETE")) /* of the session */
        return reading_add_http(reading, OPERATION_TRANSPORT);
    return json_rpc_read_request(reading, read_body);
}

const struct classifier mcp_classifier = {
    .reads_body = true,
    .request = read_request,
    .message = read_body,
    .refuse = json_rpc_refuse,
};
