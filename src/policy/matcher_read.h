/* `access`, `rules` and `deny_rules`, from what an author wrote to the effective form, in which
 * each matcher has one spelling:
 *
 *     rest, websocket      {"method", "path", "query": {NAME: GLOBS}}
 *     graphql, websocket   {"operation_type", "operation_name", "fields": [GLOB]}
 *     json-rpc             {"method"}
 *     mcp                  {"method", "tool": GLOBS}
 *
 * GLOBS is one glob, or {"any": [GLOB]}. */
#pragma once

#include "policy/request.h"
#include "policy/schema.h"

/* Adds `access`, `rules` and `deny_rules` to an endpoint whose other keys have been read. */
must_check bool matchers_read(const struct tree *written, enum protocol protocol, json_t *endpoint,
                              struct error *err);

/* Each sets `key` in a JSON object. */
schema_reader matcher_read_path;
schema_reader matcher_read_persisted; /* graphql_persisted_queries */
