/* cordon-bridge: init, as far as a supervisor can tell. It believes nothing from the stream. */
#pragma once

#include <sys/queue.h>

#include "base/link.h"
#include "bridge/channel.h"
#include "policy/policy.h"
#include "sandbox/messages.h"

struct bridge {
    struct event_base *loop;
    struct mux *mux;
    struct link *node, *supervisor, *porter; /* NULL once they have left */
    struct event *deadline;
    int alive; /* BRIDGE_FD_ALIVE */
    bool connected, attached, leaving, place_gone, overdue;
    char digest[DIGEST_SIZE];

    bool changes_due;     /* the porter has yet to store them */
    struct buf last_exit; /* the main process's, until then */

    size_t ports_asked; /* and not yet answered */
    LIST_HEAD(, process) processes;
    struct loopback *loopback; /* NULL before INIT_READY */
};

/* Takes over the descriptors. */
void bridge_tell(const struct bridge *bridge, enum init_frame type, struct cursor body,
                 const int *fds, size_t count);

/* `failure` is NULL if it has done all that it was to. */
void bridge_on_porter_done(struct bridge *bridge, const struct error *failure);

/* shipping.c. Starts a porter, and gives the order its channels. `store` may be NULL. */
must_check bool shipping_begin(struct bridge *bridge, char *project, char *store,
                               struct packet *order, struct error *err);

/* confine.c. It is left in a network of its own, with no file in reach. */
must_check bool confine_bridge(struct error *err);

/* loopback.c. A supervisor needs real TCP and UDP sockets, so each has a twin here. These take a
 * well-formed packet, and are false if it comes out of turn. */
must_check bool loopback_on_ready(struct bridge *bridge, const struct packet *packet);
must_check bool loopback_on_connection(struct bridge *bridge, const struct packet *packet);
must_check bool loopback_on_dns(struct bridge *bridge, const struct packet *packet);

/* processes.c. The first takes INIT_SPAWN, and the second whatever concerns one process. */
must_check bool processes_spawn(struct bridge *bridge, struct frame *frame);
must_check bool processes_hear(struct bridge *bridge, const struct packet *packet);

/* Gives the supervisor the last of every process's output. */
void processes_conclude(struct bridge *bridge);
