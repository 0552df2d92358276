/* Refusals for the HTTP+SSE client of MCP's Python SDK. After any status but 2xx it never sends
 * again and leaves the call waiting, so a refusal must reach it on its stream of events.
 *
 * In place of the refused call, the server is sent a `ping` whose id spells the refusal in hex. Its
 * answer, on the right stream, is turned back into that. So nothing is kept meanwhile, and a caller
 * who imitates such an id only writes to itself. */
#pragma once

#include "inbound/judge.h"

/* Changes a denial of such a client's request, and leaves any other judgement as it is. */
void detour_refusal(const struct inbound_call *call, const struct http_head *head,
                    struct judgement *judgement);

/* If an event's data answers such a ping, adds the refusal to `changed`. */
bool detour_arrive(struct cursor data, struct buf *changed);
