/* What the judge asks of an MCP call besides the policy's word on its operations. The checks
 * are steps of a hearing (protocol/hearing.h). */
#pragma once

#include "inbound/judge.h"

/* Where a session that was opened at this path may be used. */
struct cursor mcp_place(struct cursor path);

/* Whether the request goes to an endpoint of HTTP+SSE. */
bool mcp_is_legacy(const struct inbound_call *call, const struct http_head *head,
                   const struct judgement *judgement);

/* Refuses a session or an endpoint that is not the caller's. */
bool mcp_check_session(const struct inbound_call *call, const struct http_head *head,
                       struct judgement *judgement);

/* Refuses what only looks like MCP, and would reach another handler of the server. */
must_check bool mcp_check_place(const struct inbound_call *call, const struct http_head *head,
                                struct judgement *judgement);

/* Keeps a client working that may not hand over roots, whether the call was allowed or refused. */
void mcp_spare_roots(const struct inbound_call *call, struct cursor body,
                     struct judgement *judgement);
