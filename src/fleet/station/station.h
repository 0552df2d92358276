/* cordon-station: a node, as far as a supervisor can tell. It starts the supervisor and the bridge,
 * keeps their files, and serves each link that comes. It outlasts the sandbox, since what
 * that leaves may have to wait for a link. */
#pragma once

#include "fleet/carrier.h"
#include "fleet/mirror.h"

/* In its directory */
#define STATION_LINK "link.sock"

enum station_frame {
    STATION_STREAM = 1, /* from `cordon-station connect`: its input and its output */
};

/* A link. It is the station's `current` one from its launch or its proof, until the next one's. */
struct visit {
    LIST_ENTRY(visit) entry;
    struct station *station;
    struct link *caller; /* whose streams these are */
    struct carrier carrier;
    struct mirror_source mirror;
    bool greeted, has_marks, was_current, told_end, told_done;
};

struct station {
    struct event_base *loop;
    const char *path;
    int dir;
    LIST_HEAD(, visit) visits;
    struct visit *current; /* NULL while the link is down */
    struct event *turn;    /* for visits_advance */
    bool delivered;        /* a node has all that the sandbox left */
    bool leaving;

    int outpost; /* its stream, until there is a bridge to take it */
    struct link *bridge;

    /* supervision.c */
    struct link *supervisor; /* only while there is a current link */
    bool launched, loaded, supervisor_gone;
    uint8_t proof[PROOF_SIZE];
    uint32_t note_series, last_note; /* see ENVOY_NOTE */
    struct mirror_files files;
    int end_file, setup_file;
    struct buf end, setup; /* its SUPERVISOR_ENDED; and the setup's record, as last sent */

    struct cargo_hold *cargo; /* NULL before the launch */
    struct mesh *mesh;
};

/* main.c */
void station_give_outpost(struct station *station);

/* visit.c */
void visit_accept(void *owner, int fd); /* `owner` is the station */

/* Sends the current link what is due, and lets go of the links that are spent. */
void visits_advance(struct station *station);

/* What the supervisor has written goes ahead of whatever it says next. Gives whether all has. */
bool visit_mirror(struct visit *visit, size_t max_backlog);

/* supervision.c. These three take a packet of the current link. */
must_check bool supervision_launch(struct station *station, const struct packet *packet,
                                   struct error *err);
must_check bool supervision_relay(struct station *station, struct frame *frame);
must_check bool supervision_take_setup(struct station *station, struct cursor record);

void supervision_rejoin(struct station *station); /* as a new node would */
void supervision_stop(struct station *station);
void supervision_look(struct station *station); /* at what the supervisor has left in its files */

/* cargo.c: the station is the bridge's porter, and the envoy's porter does the work. The first
 * fills the bridge's descriptors from BRIDGE_FD_PORTER on, and gives their number or 0. */
must_check size_t cargo_open(struct station *station, const struct packet *launch, int *ret);
void cargo_advance(struct station *station);
void cargo_hear(struct station *station, struct cursor failure); /* LINK_PORTER */
void cargo_withdraw(struct station *station);                    /* the current link is no more */

/* Whether changes have yet to reach the node; and whether the sandbox has ended without them. */
bool cargo_is_due(const struct station *station);
bool cargo_is_late(const struct station *station);
const struct error *cargo_failure(const struct station *station); /* of late ones, or NULL */

/* A file in the directory, new and empty. Fails with errno. */
must_check int station_create(const struct station *station, const char *name, int flags);
