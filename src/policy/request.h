/* The decision on a request: a pure function of the effective policy, the connection and the
 * operation. protocol/judge.h turns HTTP into that input. */
#pragma once

#include "base/cursor.h"
#include "policy/network.h"

enum {
    POLICY_MAX_PROVIDERS = 32,
};

enum protocol {
    PROTOCOL_TCP, /* a tunnel */
    PROTOCOL_REST,
    PROTOCOL_WEBSOCKET,
    PROTOCOL_GRAPHQL,
    PROTOCOL_JSON_RPC,
    PROTOCOL_MCP,
    PROTOCOL_A2A,
};

/* As a policy spells them, ending with NULL. */
extern const char *const protocol_names[];

/* What `name` and `target` of an operation then are. */
enum operation_kind {
    OPERATION_HTTP,      /* the method, or WEBSOCKET_TEXT; the canonical path */
    OPERATION_CALL,      /* a JSON-RPC method; for MCP its tool, prompt, resource or task, if any */
    OPERATION_RESPONSE,  /* "response": a JSON-RPC answer to the server's own request */
    OPERATION_TRANSPORT, /* runs nothing: GET of a stream, MCP's DELETE, a graphql-ws `ping`... */
    OPERATION_GRAPHQL,   /* query, mutation or subscription; the operation's name, if any */
    OPERATION_PERSISTED, /* "persisted"; the hash or id of a GraphQL document that was not sent */
};

/* One thing that a request asks for. protocol/classify.h finds them. */
struct operation {
    enum operation_kind kind;
    struct cursor name, target;
    const struct cursor
        *fields; /* for OPERATION_GRAPHQL: the root fields, each once, not aliases */
    size_t field_count;
    struct cursor arguments; /* the JSON that conditions are judged on, as written; or empty */
};

enum signing {
    SIGNING_NONE,
    SIGNING_SIGV4, /* the payload is hashed if the client hashed it */
    SIGNING_SIGV4_BODY,
    SIGNING_SIGV4_NO_BODY,
};

/* What is to be done to a request once it is allowed: the sum of the endpoints that hold its path.
 * The strings are the policy's. */
struct endpoint_options {
    bool body_rewrite;      /* request_body_credential_rewrite */
    bool websocket_rewrite; /* websocket_credential_rewrite */
    bool redact;            /* the middleware openshell/regex, on bodies and text messages */
    bool redact_fails_open; /* what cannot be redacted goes as it is, and is not refused */
    enum signing signing;
    const char *signing_service, *signing_region; /* the region may be NULL */
    bool lent; /* only providers' own endpoints allow it, so one of these must be enabled */
    size_t provider_count;
    const char *providers[POLICY_MAX_PROVIDERS]; /* whose secrets this request may carry */
};

/* The endpoints that govern one connection. Found once, so that a request pays nothing for hosts,
 * ports and programs. It borrows the policy: after a reload, find it again. */
struct route;

/* For a query that network_decide allowed and called `inspected`. With any other, the route
 * refuses every request. */
must_check struct route *route_new(const struct network_policy *policy,
                                   const struct network_query *query);
void route_free(struct route *route);

const struct host *route_host(const struct route *route);

/* The id to name in a refusal that is no single endpoint's. */
const char *route_rule(const struct route *route);

/* A ceiling is a route of one provider's own endpoints. A request that it refuses may still be
 * allowed, but without that provider's secret. NULL past the last. */
const struct route *route_ceiling(const struct route *route, size_t index);

/* Whether any rule looks at a query. If not, a request need not list its parameters. */
bool route_reads_query(const struct route *route);

struct parameter {
    struct cursor name, value; /* decoded */
};

struct conditions;

/* What the operations of one request share. */
struct request_facts {
    struct cursor path; /* canonical */
    const struct parameter *parameters;
    size_t parameter_count;
    bool encoded_slash;
    bool upgrade; /* to WebSocket */
    bool message; /* on such a WebSocket; `upgrade` is set too */
    struct cursor mcp_version;
    uint32_t withheld; /* a bit for each ceiling that refuses it */

    /* Judges a rule's `where`, which takes the JSON scanner of protocol/. */
    bool (*apply)(const struct conditions *conditions, struct cursor arguments);

    /* route_select finds these, from the endpoints with rules that hold the path. */
    size_t specificity; /* the greatest */
    bool format_named;  /* one spells out the suffix that the path has */
};

/* How a request must be read, given its path. */
struct selection {
    /* Of the ruled endpoint with the most specific path. Only such endpoints can allow it. */
    enum protocol protocol;
    unsigned also; /* a bit for each other protocol whose deny rules it must pass */
    size_t body_limit;
    bool strict_tool_names;
    bool arguments;    /* a rule has conditions on them */
    bool by_operation; /* a WebSocket's messages are GraphQL, which `protocol` then says too */
};

enum request_reason {
    REQUEST_ALLOWED,
    REQUEST_NO_PATH,       /* no endpoint holds the path */
    REQUEST_NEAR_PATH,     /* nor does the one whose handler it may reach */
    REQUEST_NO_RULE,       /* one does, and has no rule for this */
    REQUEST_DENY_RULE,     /* a deny rule matches */
    REQUEST_ENCODED_SLASH, /* without allow_encoded_slash */
    REQUEST_UPGRADE,       /* to a WebSocket, on an endpoint whose rules could not follow it */
    REQUEST_NO_UPGRADE,    /* on an endpoint that is for WebSockets only */
    REQUEST_UNREGISTERED,  /* a persisted query */
    REQUEST_MCP_VERSION,
};

struct request_verdict {
    bool allowed;
    enum request_reason reason; /* if it is allowed for another than REQUEST_ALLOWED: audit only */
    const char *rule;
    const json_t *matcher; /* that allowed or denied, if one did */
};

/* The first step, which may already refuse. */
struct request_verdict route_select(const struct route *route, struct request_facts *request,
                                    struct selection *ret, struct endpoint_options *ret_options);

/* The second, for each operation that reading the request as `protocol` finds. */
struct request_verdict route_decide(const struct route *route, const struct request_facts *request,
                                    const struct selection *selection, enum protocol protocol,
                                    const struct operation *operation);

/* A phrase to follow the operation, such as "matches a deny rule". */
const char *request_reason_text(enum request_reason reason);
