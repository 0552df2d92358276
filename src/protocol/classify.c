/* The table of protocols, and the checks on a head that they all share. */
#include "protocol/classify.h"

#include <ctype.h>

#include "protocol/classifier.h"

static const struct classifier *const classifiers[] = {
    [PROTOCOL_REST] = &rest_classifier,       [PROTOCOL_WEBSOCKET] = &rest_classifier,
    [PROTOCOL_GRAPHQL] = &graphql_classifier, [PROTOCOL_JSON_RPC] = &json_rpc_classifier,
    [PROTOCOL_MCP] = &mcp_classifier,         [PROTOCOL_A2A] = &a2a_classifier,
};

static const struct cursor field_names[FIELD_COUNT] = {
    [FIELD_METHOD_OVERRIDE] = CURSOR_OF("x-http-method-override"),
    [FIELD_METHOD_OVERRIDE_ODATA] = CURSOR_OF("x-http-method"),
    [FIELD_METHOD_OVERRIDE_SHORT] = CURSOR_OF("x-method-override"),
    [FIELD_ORIGINAL_URL] = CURSOR_OF("x-original-url"),
    [FIELD_REWRITE_URL] = CURSOR_OF("x-rewrite-url"),
    [FIELD_CONTENT_TYPE] = CURSOR_OF("content-type"),
    [FIELD_CONTENT_ENCODING] = CURSOR_OF("content-encoding"),
    [FIELD_MCP_METHOD] = CURSOR_OF("mcp-method"),
    [FIELD_MCP_NAME] = CURSOR_OF("mcp-name"),
    [FIELD_MCP_VERSION] = CURSOR_OF("mcp-protocol-version"),
    [FIELD_MCP_SESSION] = CURSOR_OF("mcp-session-id"),
};

/* CGI and its descendants cannot tell `-` from `_` (RFC 3875, 4.1.18). */
static bool names_field(struct cursor name, struct cursor known)
{
    if (name.len != known.len)
        return false;
    for (size_t i = 0; i < name.len; i++)
        if ((name.data[i] == '_' ? '-' : name.data[i] | 0x20) != known.data[i])
            return false;
    return true;
}

static bool find_fields(struct reading *reading, size_t known_count)
{
    const struct http_head *head = reading->input->head;
    uint64_t lengths = 0; /* most fields are told apart by that alone */
    for (size_t known = 0; known < known_count; known++)
        lengths |= UINT64_C(1) << field_names[known].len;
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (!(lengths >> field->name.len % 64 & 1))
            continue;
        for (size_t known = 0; known < known_count; known++) {
            if (!names_field(field->name, field_names[known]))
                continue;
            if (reading->fields[known])
                return reading_ambiguous(reading, "a header that says how to read it is repeated");
            reading->fields[known] = &field->value;
        }
    }
    if (reading->fields[FIELD_ORIGINAL_URL] || reading->fields[FIELD_REWRITE_URL])
        return reading_ambiguous(reading, "X-Original-URL or X-Rewrite-URL replaces its path");
    return true;
}

/* Methods are case-sensitive (RFC 9110, 9.1), yet many servers run `delete` as DELETE. */
static bool check_method(const struct reading *reading)
{
    struct cursor method = reading->input->head->method;
    for (size_t i = 0; i < method.len; i++)
        if (method.data[i] >= 'a' && method.data[i] <= 'z')
            return reading_ambiguous(reading, "its method is not in capitals");
    return true;
}

/* The server may or may not obey an override, so both methods must be allowed. */
static bool add_override(struct reading *reading, const struct classifier *classifier,
                         struct cursor method)
{
    if (classifier->reads_body || cursor_empty(&method) || http_token_len(method) != method.len)
        return reading_ambiguous(reading, "it overrides its method");
    char *capitals = reading_alloc(reading, method.len);
    for (size_t i = 0; i < method.len; i++)
        capitals[i] = (char)toupper((uint8_t)method.data[i]);
    return reading_add(
        reading, (struct operation){ OPERATION_HTTP, { capitals, method.len }, reading->path });
}

static bool add_overrides(struct reading *reading, const struct classifier *classifier)
{
    for (int known = FIELD_METHOD_OVERRIDE; known <= FIELD_METHOD_OVERRIDE_SHORT; known++)
        if (reading->fields[known] && !add_override(reading, classifier, *reading->fields[known]))
            return false;
    struct cursor query = reading->query, name, value;
    while (target_query_next(&query, &name, &value))
        if (parameter_resembles(reading_decode(reading, name), "_method") &&
            !add_override(reading, classifier, reading_decode(reading, value)))
            return false;
    return true;
}

static bool check_body(const struct reading *reading)
{
    const struct http_head *head = reading->input->head;
    const struct cursor *encoding = reading->fields[FIELD_CONTENT_ENCODING];
    if (encoding && !http_text_is(*encoding, "identity"))
        return reading_unreadable(reading, "it has a Content-Encoding");
    if (!reading_method_is(reading, "POST") && (head->chunked || head->content_length > 0))
        return reading_unreadable(reading, "it has a body but is not a POST");
    return true;
}

bool classify_needs_body(enum protocol protocol, const struct http_head *head)
{
    const struct classifier *classifier = classifiers[protocol];
    return classifier->reads_body && cursor_is(head->method, "POST") &&
           !(classifier->refuses_unread && classifier->refuses_unread(head));
}

void classification_expect(struct classification *found, enum protocol protocol,
                           const struct http_head *head)
{
    classification_free(found);
    found->protocol = protocol;
    const struct classifier *classifier = classifiers[protocol];
    found->routed = head && classifier && classifier->is_routed && classifier->is_routed(head);
}

bool classify(const struct classify_input *input, struct classification *found, struct error *err)
{
    const struct classifier *classifier = classifiers[input->protocol];
    struct reading reading = { .input = input, .found = found, .err = err };
    if (input->target) {
        reading.path = input->target->path;
        reading.query = input->target->query;
    }
    classification_expect(found, input->protocol, input->head);
    found->message = !input->head;
    if (found->message)
        return classifier->message(&reading);
    return check_method(&reading) &&
           find_fields(&reading, classifier->reads_body ? FIELD_COUNT : FIELD_CONTENT_TYPE) &&
           (!classifier->reads_body || check_body(&reading)) && classifier->request(&reading) &&
           add_overrides(&reading, classifier);
}

void classify_write_refusal(const struct classification *found, const struct refusal *refusal,
                            struct buf *out)
{
    /* A request that reached no endpoint has no protocol. */
    enum protocol protocol = found->protocol == PROTOCOL_TCP ? PROTOCOL_REST : found->protocol;
    classifiers[protocol]->refuse(found, refusal, out);
}
