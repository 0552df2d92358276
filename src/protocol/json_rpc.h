/* The JSON-RPC 2.0 envelope, for the protocols that are built on it. */
#pragma once

#include "protocol/classifier.h"

enum {
    /* Outside -32768..-32000, which JSON-RPC reserves and MCP and A2A have divided up. */
    RPC_REFUSED = -31403,
};

/* Such a protocol's table of picks starts with these rows. */
enum {
    RPC_MESSAGE,
    RPC_VERSION,
    RPC_ID,
    RPC_METHOD,
    RPC_PARAMS,
    RPC_RESULT,
    RPC_ERROR,
    RPC_ROW_COUNT,
};

#define RPC_PICKS                                                                                  \
    [RPC_VERSION] = JSON_PICK(RPC_MESSAGE, "jsonrpc"), [RPC_ID] = JSON_PICK(RPC_MESSAGE, "id"),    \
    [RPC_METHOD] = JSON_PICK(RPC_MESSAGE, "method"),                                               \
    [RPC_PARAMS] = JSON_PICK(RPC_MESSAGE, "params"),                                               \
    [RPC_RESULT] = JSON_PICK(RPC_MESSAGE, "result"), [RPC_ERROR] = JSON_PICK(RPC_MESSAGE, "error")

/* Gives a call or a response, without a target, and notes its id. It adds no operation. */
must_check bool json_rpc_read_envelope(struct reading *reading, const struct json_span *spans,
                                       struct operation *ret);

/* A string that rules can match: not empty, and without control characters. */
must_check bool json_rpc_read_name(struct reading *reading, const struct json_span *span,
                                   const char *what, struct cursor *ret);

/* Some servers also take a call from the URL. This refuses a query that may be one. */
must_check bool json_rpc_check_query(struct reading *reading);

/* Reads an HTTP request: `read_post` for a POST, and else the method and path. */
must_check bool json_rpc_read_request(struct reading *reading, bool (*read_post)(struct reading *));

/* Sets rpc_malformed, and is false. */
bool json_rpc_malformed(const struct reading *reading, const char *what, const char *why);

/* Answers each call with that error. It takes over `data`. */
void json_rpc_write_errors(const struct classification *found, int code,
                           const struct refusal *refusal, json_t *data, struct buf *out);

void json_rpc_refuse(const struct classification *found, const struct refusal *refusal,
                     struct buf *out);
