/* cordon-outpost: a node and a supervisor, as far as init can tell. It builds the sandbox with the
 * native driver, and decides nothing. */
#pragma once

#include <sys/queue.h>

#include "base/link.h"
#include "bridge/channel.h"
#include "driver/driver.h"
#include "sandbox/messages.h"
#include "supervisor/pins.h"

struct outpost {
    const char *files; /* --files, or empty */
    bool no_limits;

    struct event_base *loop;
    struct mux *mux;
    json_t *order; /* until it is built */
    bool ordered;

    struct link *porter; /* NULL where files are shared */
    pid_t porter_pid;

    struct link *init; /* NULL before it is built, and once it has gone */
    int lifeline;
    json_t *objects; /* as the native driver names them */

    LIST_HEAD(, process) processes;
    struct buf last_exit;   /* the main process's, while connections are still being read */
    struct event *patience; /* for those */
    struct pins pins;
};

/* Sends one of init's messages that has no descriptor. */
void outpost_say(const struct outpost *outpost, enum init_frame type, struct cursor body);
void outpost_fail(struct outpost *outpost, const struct error *err);

/* building.c. `store` is where the project and the luggage were unpacked, or NULL. */
void building_raise(struct outpost *outpost, const char *store);
void building_raze(struct outpost *outpost); /* returns once nothing is left */

/* shipping.c. The first leads to building_raise. The last returns once the copy is removed. */
must_check bool shipping_begin(struct outpost *outpost, const struct packet *order);
void shipping_return(struct outpost *outpost);
void shipping_end(struct outpost *outpost);

/* relay.c: the two directions of init's conversation. */
void relay_open(struct outpost *outpost, int init);
must_check bool relay_to_init(struct outpost *outpost, const struct packet *packet);
void relay_turned(struct outpost *outpost);

/* streams.c: the processes' descriptors. */
must_check bool streams_spawn(struct outpost *outpost, const struct packet *packet);
must_check bool streams_resize(struct outpost *outpost, struct cursor body);
must_check bool streams_started(struct outpost *outpost, struct frame *frame);
void streams_stopped(struct outpost *outpost, uint32_t id);
bool streams_conclude(struct outpost *outpost, uint32_t id); /* false if it has been */
void streams_conclude_all(struct outpost *outpost);
void streams_watch_terminals(struct outpost *outpost);

/* resolver.c. The first takes over init's two sockets. */
void resolver_open(struct outpost *outpost, int udp, int tcp);
void resolver_answer(struct cursor answer);
