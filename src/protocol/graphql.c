/* GraphQL over HTTP, as a GET, a JSON POST, a batch or application/graphql, and over WebSocket by
 * either graphql-transport-ws or the older graphql-ws. All come down to the same parameters. */
#include <string.h>

#include "policy/policy.h"
#include "protocol/classifier.h"
#include "protocol/graphql_document.h"

enum {
    ROW_REQUEST,
    ROW_QUERY,
    ROW_NAME,
    ROW_EXTENSIONS,
    /* What servers call the id of a stored document. */
    ROW_ID,
    ROW_DOCUMENT_ID,
    ROW_QUERY_ID,
    ROW_DOC_ID,
    ROW_PERSISTED,
    ROW_HASH,
    ROW_COUNT,
};

/* Those of ROW_REQUEST are also the parameters of a URL. */
static const struct json_pick picks[ROW_COUNT] = {
    [ROW_QUERY] = JSON_PICK(ROW_REQUEST, "query"),
    [ROW_NAME] = JSON_PICK(ROW_REQUEST, "operationName"),
    [ROW_EXTENSIONS] = JSON_PICK(ROW_REQUEST, "extensions"),
    [ROW_ID] = JSON_PICK(ROW_REQUEST, "id"),
    [ROW_DOCUMENT_ID] = JSON_PICK(ROW_REQUEST, "documentId"),
    [ROW_QUERY_ID] = JSON_PICK(ROW_REQUEST, "queryId"),
    [ROW_DOC_ID] = JSON_PICK(ROW_REQUEST, "doc_id"),
    [ROW_PERSISTED] = JSON_PICK(ROW_EXTENSIONS, "persistedQuery"),
    [ROW_HASH] = JSON_PICK(ROW_PERSISTED, "sha256Hash"),
};

static const int id_rows[] = { ROW_HASH, ROW_ID, ROW_DOCUMENT_ID, ROW_QUERY_ID, ROW_DOC_ID };

/* Decoded, by row. An empty one is as good as absent. */
struct parameters {
    struct cursor values[ROW_COUNT];
};

static bool add_document(struct reading *reading, struct cursor document, struct cursor name)
{
    struct graphql_operation found;
    if (!graphql_find_operation(document, name, &found, reading->err))
        return false;
    size_t size = found.field_count * sizeof found.fields[0];
    return reading_add(reading,
                       (struct operation){
                           .kind = OPERATION_GRAPHQL,
                           .name = found.type,
                           .target = found.name,
                           .fields = memcpy(reading_alloc(reading, size), found.fields, size),
                           .field_count = found.field_count,
                       });
}

static bool is_hash_of(struct cursor id, struct cursor document)
{
    char digest[DIGEST_SIZE];
    policy_digest(document, digest);
    return cursor_is(id, digest) || cursor_is(id, digest + strlen("sha256:"));
}

/* Given a document and an id, a server may run either, unless the id is that document's hash. */
static bool add_operations(struct reading *reading, const struct parameters *given)
{
    size_t before = reading->found->count;
    struct cursor document = given->values[ROW_QUERY];
    if (document.len > 0 && !add_document(reading, document, given->values[ROW_NAME]))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(id_rows); i++) {
        struct cursor id = given->values[id_rows[i]];
        if (cursor_empty(&id) || (document.len > 0 && is_hash_of(id, document)))
            continue;
        if (!reading_add(reading,
                         (struct operation){ OPERATION_PERSISTED, CURSOR_OF("persisted"), id }))
            return false;
    }
    return reading->found->count > before ||
           graphql_malformed(reading->err, "the request has no document and no id of one");
}

/* JSON */

static bool read_text(struct reading *reading, const struct json_span *span, struct cursor *ret)
{
    if (span->kind == JSON_KIND_STRING)
        *ret = reading_string(reading, span);
    return span->kind == JSON_KIND_STRING || !json_span_is_given(span) ||
           graphql_malformed(reading->err, "query, operationName or an id is not a string");
}

/* Some servers parse `extensions` a second time if it is a string. */
static bool check_object(const struct reading *reading, const struct json_span *span)
{
    return span->kind == JSON_KIND_OBJECT || !json_span_is_given(span) ||
           graphql_malformed(reading->err, "extensions or persistedQuery is not an object");
}

static bool add_json(struct reading *reading, const struct json_span *spans)
{
    struct parameters given = { 0 };
    if (spans[ROW_REQUEST].kind != JSON_KIND_OBJECT)
        return graphql_malformed(reading->err, "a request is not a JSON object");
    for (int row = ROW_QUERY; row < ROW_COUNT; row++)
        if (!(row == ROW_EXTENSIONS || row == ROW_PERSISTED
                  ? check_object(reading, &spans[row])
                  : read_text(reading, &spans[row], &given.values[row])))
            return false;
    return add_operations(reading, &given);
}

/* The URL */

static bool read_extensions(struct reading *reading, struct parameters *given)
{
    enum {
        EXTENSIONS,
        PERSISTED,
        HASH,
        COUNT
    };
    const struct json_pick inner[COUNT] = {
        [PERSISTED] = { EXTENSIONS, picks[ROW_PERSISTED].key },
        [HASH] = { PERSISTED, picks[ROW_HASH].key },
    };
    struct json_span spans[COUNT];
    return cursor_empty(&given->values[ROW_EXTENSIONS]) ||
           (json_scan(given->values[ROW_EXTENSIONS], inner, COUNT, spans, reading->err) &&
            check_object(reading, &spans[EXTENSIONS]) && check_object(reading, &spans[PERSISTED]) &&
            read_text(reading, &spans[HASH], &given->values[ROW_HASH]));
}

static bool read_url(struct reading *reading, struct parameters *ret)
{
    struct cursor query = reading->query, name, value;
    if (query.len > 0 && memchr(query.data, ';', query.len))
        return reading_ambiguous(reading, "a `;` in its query may or may not end a parameter");
    while (target_query_next(&query, &name, &value)) {
        name = reading_decode(reading, name);
        for (int row = ROW_QUERY; row <= ROW_DOC_ID; row++) {
            if (!parameter_resembles(name, picks[row].key.data))
                continue;
            if (ret->values[row].data || !cursor_equal(name, picks[row].key))
                return reading_ambiguous(reading, "a GraphQL parameter is repeated or misspelled");
            ret->values[row] = reading_decode(reading, value);
        }
    }
    return read_extensions(reading, ret);
}

static bool names_document(const struct parameters *given)
{
    for (size_t i = 0; i < ARRAY_LEN(id_rows); i++)
        if (given->values[id_rows[i]].len > 0)
            return true;
    return given->values[ROW_QUERY].len > 0;
}

/* HTTP */

static bool read_body(struct reading *reading)
{
    struct json_span spans[ROW_COUNT];
    if (reading_body_is(reading, "application/json"))
        return reading_each_json(reading, picks, ROW_COUNT, spans, add_json);
    if (reading_body_is(reading, "application/graphql"))
        return add_document(reading, reading->input->body, (struct cursor){ 0 });
    return reading_unreadable(reading, "its Content-Type is not JSON or GraphQL in UTF-8");
}

/* Servers differ on whether the URL or the body wins. Clients do repeat the name, for logs. */
static bool read_post(struct reading *reading, const struct parameters *url)
{
    if (names_document(url))
        return reading_ambiguous(reading, "it is a POST with a GraphQL document in its URL");
    if (!read_body(reading))
        return false;
    struct cursor name = url->values[ROW_NAME];
    for (size_t i = 0; name.len > 0 && i < reading->found->count; i++) {
        const struct operation *operation = &reading->found->operations[i];
        if (operation->kind == OPERATION_GRAPHQL && !cursor_equal(operation->target, name))
            return reading_ambiguous(reading, "its URL and its body name different operations");
    }
    return true;
}

static bool read_request(struct reading *reading)
{
    struct parameters url = { 0 };
    if (!read_url(reading, &url))
        return false;
    if (reading_method_is(reading, "POST"))
        return read_post(reading, &url);
    if (!names_document(&url))
        return reading_add_http(reading, reading_opens_stream(reading) ? OPERATION_TRANSPORT
                                                                       : OPERATION_HTTP);
    return add_operations(reading, &url) &&
           (reading_method_is(reading, "GET") || reading_add_http(reading, OPERATION_HTTP));
}

/* WebSocket */

static bool read_message(struct reading *reading)
{
    static const char *const inert[] = {
        "connection_init", "connection_terminate", "ping", "pong", "complete", "stop",
    };
    enum {
        MESSAGE,
        TYPE,
        ID,
        PAYLOAD,
        COUNT
    };
    static const struct json_pick envelope[COUNT] = {
        [TYPE] = JSON_PICK(MESSAGE, "type"),
        [ID] = JSON_PICK(MESSAGE, "id"),
        [PAYLOAD] = JSON_PICK(MESSAGE, "payload"),
    };
    struct json_span members[COUNT], spans[ROW_COUNT];
    if (!json_scan(reading->input->body, envelope, COUNT, members, reading->err))
        return false;
    if (members[ID].kind == JSON_KIND_STRING || members[ID].kind == JSON_KIND_NUMBER)
        reading_add_id(reading, members[ID].text);
    if (members[TYPE].kind != JSON_KIND_STRING)
        return graphql_malformed(reading->err, "a WebSocket message has no type");
    struct cursor type = reading_string(reading, &members[TYPE]);
    for (size_t i = 0; i < ARRAY_LEN(inert); i++)
        if (cursor_is(type, inert[i]))
            return reading_add(reading,
                               (struct operation){ OPERATION_TRANSPORT, type, reading->path });
    if ((!cursor_is(type, "subscribe") && !cursor_is(type, "start")) ||
        !json_span_is_given(&members[PAYLOAD]))
        return graphql_malformed(reading->err,
                                 "a WebSocket message has an unknown type or no payload");
    return json_scan(members[PAYLOAD].text, picks, ROW_COUNT, spans, reading->err) &&
           add_json(reading, spans);
}

static void refuse(const struct classification *found, const struct refusal *refusal,
                   struct buf *out)
{
    scoped_json json_t *errors = json_pack("[{so so}]", "message", json_escaped(refusal->message),
                                           "extensions", refusal_details(refusal));
    buf_add_text(out, found->message ? "{\"type\":\"error\"," : "{");
    if (found->id_count > 0) {
        buf_add_text(out, "\"id\":");
        buf_add(out, found->ids[0].data, found->ids[0].len);
        buf_add_text(out, ",");
    }
    buf_add_text(out, found->message ? "\"payload\":" : "\"errors\":");
    json_write(out, errors);
    buf_add_text(out, "}");
}

const struct classifier graphql_classifier = {
    .reads_body = true,
    .request = read_request,
    .message = read_message,
    .refuse = refuse,
};
