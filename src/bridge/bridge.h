/* The node's end of a sandbox that runs elsewhere. cordon-bridge stands where init would, for the
 * supervisor, and carries all that they say over a driver's stream to cordon-outpost. */
#pragma once

#include "driver/driver.h"

/* What the outpost is to build. */
struct bridge_order {
    const struct site *site;
    struct cursor policy; /* the bytes of site->policy */

    /* The site as laid out on this host, if the place shares its files. NULL if the outpost is to
     * be sent the project, and to lay the site out against its own. */
    const struct layout *layout;

    /* The directory to send then; NULL for the working directory. What is changed in it comes back
     * to site->review_store, if there is one. */
    const char *project;
};

/* On the wire that bridge_start gives. If that closes before one of the first two, the sandbox
 * fails; afterwards the bridge does without it. */
enum bridge_frame {
    BRIDGE_STREAM = 1, /* the driver's stream */
    BRIDGE_REFUSE,     /* an error, as buf_put_error has it, for the supervisor */

    /* To the node */
    BRIDGE_ATTACHED, /* JSON {digest, protections}, as the outpost has them */
};

/* What cordon-bridge [PROJECT [REVIEW_STORE]] is started with. With BRIDGE_FAR_PORTER for PROJECT
 * it starts no porter, but has its own ends of the wire and the pipes to one. */
#define BRIDGE_FAR_PORTER "-"
enum bridge_fd {
    BRIDGE_FD_NODE = 3,
    BRIDGE_FD_SUPERVISOR,
    BRIDGE_FD_LIFELINE,
    BRIDGE_FD_ORDER, /* a file that holds what order_to_json made */
    BRIDGE_FD_ALIVE, /* a pipe to hold, and never to write to */
    BRIDGE_FD_PORTER,
    BRIDGE_FD_CARGO, /* and onwards */
};

/* Never waits for the bridge. Fills `ret` for the supervisor, and gives a wire to the bridge.
 * *ret_ended turns readable once the sandbox is over. `order` need only last for the call. */
must_check int bridge_start(const struct bridge_order *order, struct place *ret, int *ret_ended,
                            struct error *err);

/* The same where the project is not. `porter` has its descriptors from BRIDGE_FD_PORTER on. */
must_check int bridge_start_far(struct cursor order, const int *porter, size_t count,
                                struct place *ret, int *ret_ended, struct error *err);

/* A file for BRIDGE_FD_ORDER, or -1 with errno; and REVIEW_STORE, or NULL if nothing comes back. */
must_check int bridge_store_order(const struct bridge_order *order);
const char *bridge_review_store(const struct bridge_order *order);

/* `mounts` of docs/driver-contract.md. */
must_check json_t *bridge_mounts(const struct layout *layout);

/* Whether the layout lets the workload reach a Unix socket of this host's. */
bool bridge_needs_sockets(const struct layout *layout);
