/* Turns a request into the operations that the server will see in it, and nothing more: whether
 * they are allowed is for the policy. A request that could be read in two ways is an error.
 *
 * A request is allowed only if all its operations are. Besides a batch, it has several if it
 * names several resources, overrides its method, or has both a GraphQL document and another's id.
 * On an endpoint of any protocol, a request without a body that is no part of that protocol (such
 * as OPTIONS) is an OPERATION_HTTP. */
#pragma once

#include "http/head.h"
#include "policy/request.h"
#include "protocol/target.h"

enum {
    CLASSIFY_MAX_OPERATIONS = 1024,
};

struct classify_input {
    enum protocol protocol;       /* any but PROTOCOL_TCP */
    const struct http_head *head; /* NULL for a WebSocket text message */
    const struct target *target;  /* of the head; for a message, of the upgrade, or NULL */
    struct cursor body;           /* if classify_needs_body; or the message */
    bool strict_tool_names;
    bool arguments;   /* of an MCP tool are wanted, though the request is not `inbound` */
    bool inbound;     /* for MCP, handing over roots is then the operation roots/list */
    const char *path; /* of the service, or NULL. A2A's interfaces lie at or beneath it. */
};

/* Zero-initialized is ready, and one serves request after request. It allocates nothing for a
 * single REST, JSON-RPC, MCP or A2A operation without escapes. Its views are into the input and
 * into itself. */
struct classification {
    struct operation *operations;
    unsigned status;                /* after failure: the one to refuse with, or 0 for 400 */
    size_t count;                   /* at least one, after success */
    struct cursor mcp_version;      /* the revision that the request names, if it does */
    struct cursor mcp_capabilities; /* what the client says it can do, as written */

    /* The rest is the classifiers' own. */
    enum protocol protocol;
    bool message, batch;
    bool routed;        /* A2A: the client expects an answer of HTTP+JSON, and not of JSON-RPC */
    struct cursor *ids; /* as written, one for each message that expects an answer */
    size_t id_count;
    struct operation first_operation;
    struct cursor first_id;
    struct classify_block *blocks;
};

void classification_free(struct classification *found);

/* Whether `classify` must be given the body. If not, it may stream, or its presence is an error. */
bool classify_needs_body(enum protocol protocol, const struct http_head *head);

/* The error codes are request_ambiguous, request_unreadable, rpc_malformed, a2a_malformed,
 * mcp_header_mismatch, mcp_tool_name, graphql_malformed, graphql_too_large, operations_too_many and
 * those of json_scan.
 */
must_check bool classify(const struct classify_input *input, struct classification *found,
                         struct error *err);

/* Forgets the last request, for a refusal that comes before `classify`. `head` may be NULL. */
void classification_expect(struct classification *found, enum protocol protocol,
                           const struct http_head *head);

struct refusal {
    const char *code, *message; /* the message may hold any bytes */
    const char *hint, *rule;    /* either may be NULL */
    uint64_t revision;
    const char *layer; /* of the rule; may be NULL */
    unsigned status;   /* of HTTP */
};

/* Appends application/json, or for a message a text message, that the protocol's clients report as
 * an error. `classify` may have failed; its input must still be there. */
void classify_write_refusal(const struct classification *found, const struct refusal *refusal,
                            struct buf *out);
