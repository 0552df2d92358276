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
    const struct cursor *fields; /* for OPERATION_GRAPHQL: the root fields, each once, not aliases */
    size_t field_count;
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
