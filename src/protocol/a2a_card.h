/* An A2A client calls the address that the agent card names, and a server names the one that it
 * listens on. These make the card name the one that the caller can reach. */
#pragma once

#include "base/buf.h"
#include "http/head.h"

enum {
    A2A_CARD_MAX_BYTES = 1 << 20,
};

struct a2a_port {
    uint16_t own;     /* inside the sandbox */
    uint16_t reached; /* by this caller; 0 if it cannot */
};

struct a2a_address {
    struct cursor origin; /* scheme://authority, as the caller reached the service */
    const char *name;     /* of the sandbox, or NULL */

    /* The service that was asked, whose `reached` is not read, and then the sandbox's others. */
    const struct a2a_port *ports;
    size_t port_count;
    bool grpc; /* the body is in gRPC's frames */
};

/* For a request whose body is not read: whether its answer could be a card. */
bool a2a_card_may_follow(const struct http_head *request);

/* `body` is a whole answer: a card of any version as JSON, as a JSON-RPC result or as protobuf.
 * False if it is none, or needs no change. Else the new body is appended to `out`, without the
 * signatures, which no longer hold. */
must_check bool a2a_card_rewrite(struct cursor body, const struct a2a_address *address,
                                 struct buf *out);
