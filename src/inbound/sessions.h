/* Whose an MCP session is. An id says nothing of that, and whoever presents one can read its
 * stream, answer for it and end it. So a caller may present only what the server gave to it. */
#pragma once

#include "protocol/target.h"

enum {
    /* Beyond that, the caller who has the most loses the one that it has left unused longest. */
    MCP_MAX_SESSIONS = 16384,
    MCP_MAX_SESSION_BYTES = 2048, /* of an id with its path, or of an endpoint */
};

struct mcp_sessions;

must_check struct mcp_sessions *mcp_sessions_new(void);
void mcp_sessions_free(struct mcp_sessions *sessions);

/* A session of Streamable HTTP is an id at a path. One of HTTP+SSE is the path and query of its
 * `endpoint` event, with no id. */
struct mcp_session {
    struct cursor place, id;
};

/* False if it is too long, or if the server has had too many kinds of endpoint. */
must_check bool mcp_sessions_bind(struct mcp_sessions *sessions, const char *caller,
                                  struct mcp_session session);
void mcp_sessions_end(struct mcp_sessions *sessions, const char *caller,
                      struct mcp_session session);

/* Whether it is the caller's. It then counts as used. */
bool mcp_sessions_has(struct mcp_sessions *sessions, const char *caller,
                      struct mcp_session session);

/* Whether it is anybody's. */
bool mcp_sessions_know(const struct mcp_sessions *sessions, struct mcp_session session);

/* Whether the server could take this for an endpoint that it has announced, however it is spelt. */
bool mcp_sessions_resemble(const struct mcp_sessions *sessions, const struct target *target,
                           bool posts);
