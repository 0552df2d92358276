/* What both ends do with a link: watch that it lives, and carry frames with their descriptors. */
#pragma once

#include <sys/queue.h>

#include "base/link.h"
#include "bridge/channel.h"
#include "fleet/protocol.h"

struct carrier {
    struct mux *mux;
    struct event *beat;
    unsigned missed_beats;
    LIST_HEAD(, far_wire) wires; /* between sandboxes: see proxy/peer_wire.h */
    uint32_t last_wire;
};

/* A link that falls silent ends as one that was closed. */
void carrier_open(struct carrier *carrier, struct event_base *loop, enum mux_side side,
                  const struct mux_handlers *handlers, void *owner);
void carrier_connect(struct carrier *carrier, int in, int out);
void carrier_close(struct carrier *carrier);

void carrier_say(const struct carrier *carrier, enum link_packet type, struct cursor body);

/* Takes over its descriptors. Gives the first one's channel, or 0. */
uint32_t carrier_send(struct carrier *carrier, struct frame *frame);

/* The frame that a LINK_FRAME stands for, which needs frame_close whatever happens. False if the
 * packet makes no sense. */
must_check bool carrier_receive(struct carrier *carrier, const struct packet *packet,
                                struct frame *ret);

/* Passes a frame on, with its descriptors. */
void carrier_deliver(struct link *to, struct frame *frame);

/* LINK_BEAT, LINK_WIRE and LINK_WIRE_END. False for any other, too. */
must_check bool carrier_hear(struct carrier *carrier, const struct packet *packet);

/* Whether any stream or connection is still being carried. */
bool carrier_is_busy(const struct carrier *carrier);
