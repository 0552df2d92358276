/* What a protocol's classifier is given and may use. Each is one file, and a row in classify.c. */
#pragma once

#include "base/json.h"
#include "protocol/classify.h"
#include "protocol/json_scan.h"

/* The header fields that bear on which operation a server runs. */
enum known_field {
    FIELD_METHOD_OVERRIDE,
    FIELD_METHOD_OVERRIDE_ODATA,
    FIELD_METHOD_OVERRIDE_SHORT,
    FIELD_ORIGINAL_URL,
    FIELD_REWRITE_URL,
    /* The rest are read only where the body is. */
    FIELD_CONTENT_TYPE,
    FIELD_CONTENT_ENCODING,
    FIELD_MCP_METHOD,
    FIELD_MCP_NAME,
    FIELD_MCP_VERSION,
    FIELD_MCP_SESSION,
    FIELD_COUNT,
};

/* One request or message on its way through a classifier. */
struct reading {
    const struct classify_input *input;
    struct cursor path, query;
    const struct cursor *fields[FIELD_COUNT]; /* NULL where absent; none is repeated */
    struct classification *found;
    struct error *err;
};

struct classifier {
    bool reads_body; /* of a POST. No other method may then have one, or be overridden. */
    bool (*request)(struct reading *reading);
    bool (*message)(struct reading *reading);
    void (*refuse)(const struct classification *found, const struct refusal *refusal,
                   struct buf *out);

    /* These may be NULL. */
    bool (*refuses_unread)(const struct http_head *head); /* `request` needs no body to fail */
    bool (*is_routed)(const struct http_head *head);      /* sets `routed` */
};

extern const struct classifier rest_classifier, graphql_classifier, json_rpc_classifier,
    mcp_classifier, a2a_classifier;

must_check bool reading_add(struct reading *reading, struct operation operation);

/* Adds the request's own method and path. */
must_check bool reading_add_http(struct reading *reading, enum operation_kind kind);

/* Notes that a refusal must answer this id, as written. */
void reading_add_id(struct reading *reading, struct cursor id);

/* Memory that lasts as long as the classification does. */
must_check void *reading_alloc(struct reading *reading, size_t size);

/* A JSON string, or a part of the query, decoded. */
struct cursor reading_string(struct reading *reading, const struct json_span *string);
struct cursor reading_decode(struct reading *reading, struct cursor text);

/* Calls `read` with the body or, if that is a batch, with each element, scanned for `picks`. */
must_check bool reading_each_json(struct reading *reading, const struct json_pick *picks,
                                  size_t count, struct json_span *spans,
                                  bool (*read)(struct reading *, const struct json_span *));

bool reading_method_is(const struct reading *reading, const char *method);

/* A GET that asks for server-sent events, or for a WebSocket. */
bool reading_opens_stream(const struct reading *reading);

/* Whether the body is of this media type, with no parameter but a charset of UTF-8. */
bool reading_body_is(const struct reading *reading, const char *type);

/* Whether some server would take the decoded name of a query parameter for `word`. */
bool parameter_resembles(struct cursor name, const char *word);

/* These set request_ambiguous and request_unreadable, and are false. */
bool reading_ambiguous(const struct reading *reading, const char *why);
bool reading_unreadable(const struct reading *reading, const char *why);

/* The message with its rule, layer and revision, since most clients show nothing else. */
must_check json_t *refusal_message(const struct refusal *refusal);

/* {"code", "message", "hint", "rule", "revision"}, which each protocol puts in its own place. */
must_check json_t *refusal_details(const struct refusal *refusal);
