/* Replacing a node that runs. Its sandboxes go on, and the next node takes them back. */
#pragma once

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

/* A node binds its socket under this name and its version, and then renames it. The first name
 * stays the socket's address, so a client learns the version without asking. */
#define NODE_BOUND_AS "node@"

enum {
    HANDOVER_PATIENCE_MS = 30000,
};

/* Whether the node at the other end is of an older release than this program. */
static inline bool handover_is_due(int node)
{
    struct sockaddr_un address = { 0 };
    if (getpeername(node, (struct sockaddr *)&address, &(socklen_t){ sizeof address - 1 }) < 0)
        return false;
    const char *label = strstr(address.sun_path, NODE_BOUND_AS);
    return !label || strverscmp(label + strlen(NODE_BOUND_AS), CORDON_VERSION) < 0;
}

/* Has that node leave. Its exit closes the connection, also if someone else was first to ask. */
must_check static inline bool handover_dismiss(int node, struct error *err)
{
    static const char request[] = "POST /v1/node/stop HTTP/1.1\r\nHost: cordon\r\n\r\n";
    (void)!send(node, request, strlen(request), MSG_NOSIGNAL);
    struct pollfd end = { .fd = node, .events = POLLRDHUP };
    if (TEMP_FAILURE_RETRY(poll(&end, 1, HANDOVER_PATIENCE_MS)) > 0)
        return true;
    error_set(err, "node_failed", "the node that runs did not make way for this one");
    return fail_hint(err, "if a cordond of yours is stuck, end it; its sandboxes will go on");
}
