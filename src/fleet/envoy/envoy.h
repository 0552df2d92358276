/* cordon-envoy: a supervisor, as far as the node can tell. It serves one link, and believes no more
 * of the station than a node would of a supervisor of its own. */
#pragma once

#include "fleet/carrier.h"
#include "fleet/mirror.h"

struct envoy {
    struct event_base *loop;
    struct carrier carrier;
    struct link *maker, *node, *porter; /* NULL once they have left */
    int alive;                          /* ENVOY_FD_ALIVE */
    bool launches, connected, linked, resigned, ended;

    struct mirror_copy copy;
    bool mirrors;
    int end_file, setup_file;
    int changes;           /* the porter's pipe, until the station sends them */
    uint32_t first_client; /* its channel */
    struct buf loopback;   /* the last ENVOY_LOOPBACK */
    SLIST_HEAD(, door) doors;
};

void envoy_on_turned(void *owner);

/* Tells the node how the sandbox has ended, unless it has been told. */
void envoy_report_end(struct envoy *envoy, struct cursor end);

/* The same for a failure. */
void envoy_report_failure(struct envoy *envoy, const char *reason, const struct error *err);

/* relay.c. The first takes over the files, which are in the order of enum resume_fd. */
void relay_begin_mirror(struct envoy *envoy, int *const files[4]);
must_check bool relay_from_node(void *owner, struct frame *frame);
must_check bool relay_from_station(struct envoy *envoy, const struct packet *packet);

/* shipping.c. Starts the porter, and gives `launch`, if there is one, its channels. */
must_check bool shipping_begin(struct envoy *envoy, char *project, char *store,
                               struct packet *launch, struct error *err);

/* doors.c. A launch reserves its ports at once, so as to fail before anything runs. They open
 * when the supervisor has answered, and close for good. */
void doors_add(struct envoy *envoy, uint16_t port);
must_check bool doors_reserve(struct envoy *envoy, struct error *err);
void doors_open(struct envoy *envoy);
void doors_close(struct envoy *envoy);

/* confine.c */
must_check bool confine_envoy(struct error *err);
