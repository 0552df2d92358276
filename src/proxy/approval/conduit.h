/* Carries a stream (base/stream.h) between a workload and the supervisor of a sandbox that it has
 * made. That supervisor takes its clients for its user's, so the conduit bounds them for it: only
 * whole frames of a client's size pass, and none while the workload leaves an answer unread. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

struct conduits {
    LIST_HEAD(, conduit) list;
    size_t count;
};

/* Takes over both descriptors. What the far end says comes first: the answer to the request. */
void conduit_open(struct conduits *all, struct event_base *loop, int workload, int far);
void conduits_close(struct conduits *all);
