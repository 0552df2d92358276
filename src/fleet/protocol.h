/* A supervisor that runs in the place. cordon-envoy stands where it would, for the node, and
 * cordon-station stands where the node would, for it. Between them is the link: a driver's stream,
 * with the packets and channels of bridge/mux.h, and the envoy in the bridge's role. A packet that
 * fleet/hearsay.c does not allow ends the sandbox. docs/driver-contract.md has the driver's part.
 *
 * Each link has an envoy of its own. To the supervisor, a new link is a new node. */
#pragma once

#include "bridge/packet.h"
#include "supervisor/protocol.h"

#define LINK_GREETING "cordon link 1"

enum {
    LINK_BEAT_MS = 15000,
    LINK_MISSED_BEATS = 3,     /* then it is taken for broken */
    LINK_FAREWELL_MS = 130000, /* a little more than a bridge gives the project's changes */
};

enum link_packet {
    /* Either way */
    LINK_HELLO = 32, /* LINK_GREETING; the envoy's first, and the station's answer */
    LINK_BEAT,
    LINK_SETUP,    /* all of the setup's record */
    LINK_WIRE,     /* u32 wire, u32 enum peer_frame, its body; a channel for its connection */
    LINK_WIRE_END, /* u32 wire */

    /* From the envoy */
    LINK_LAUNCH, /* the bridge's order; CARGO_PROJECT, and CARGO_EARLIER if changes are kept */
    LINK_MARKS,  /* where the node's files end: see fleet/mirror.h */
    LINK_PORTER, /* the changes are stored; or an error, also for the project's way out */
    LINK_RESIGN, /* its node has gone, and it only carries the channels that are open */

    /* From the station */
    LINK_ATTACHED, /* as BRIDGE_ATTACHED */
    LINK_AUDIT,    /* u32 which file, u64 offset, bytes */
    LINK_OUTPUT,   /* the file's header, u64 offset, whole frames */
    LINK_CHANGES,  /* the channel of CARGO_CHANGES */
    LINK_DONE, /* all that the supervisor left has been sent. Said back, it lets the station go. */

    /* Plus an enum supervisor_frame or envoy_frame. Its descriptors are new channels, but a
     * SUPERVISOR_PEER's is a u32 wire before the body. */
    LINK_FRAME = 512,
};

/* On the node's wire to the supervisor, besides enum supervisor_frame. */
enum envoy_frame {
    ENVOY_MESH = 128, /* to the station: see fleet/mesh */
    ENVOY_NOTE,       /* to it: u32 series, u32 number, a SUPERVISOR_AUDIT; it takes each once */
    ENVOY_LINKED,     /* to the node, first: a station has answered */
    ENVOY_LOOPBACK,   /* to the envoy: a u32 for each port that the station may reach; 0 is any */
};

/* What cordon-envoy [-pHOST_PORT]... AUDIT_BUDGET PROJECT [REVIEW_STORE] is started with. */
enum envoy_fd {
    ENVOY_FD_NODE = 3,   /* a wire for enum bridge_frame */
    ENVOY_FD_SUPERVISOR, /* the end that a supervisor would have */
    ENVOY_FD_ALIVE,      /* a pipe, held for as long as the place has anything to deliver */
    ENVOY_FD_ORDER,      /* as BRIDGE_FD_ORDER; empty if the sandbox runs already */
};

/* For one that runs already, BRIDGE_STREAM brings these too. */
enum resume_fd {
    RESUME_STREAM,
    RESUME_AUDIT,
    RESUME_AUDIT_SECOND,
    RESUME_OUTPUT,
    RESUME_END,
    RESUME_FDS,
};
