/* The four codecs: each version of HTTP, facing a client and facing an upstream. Each takes over a
 * transport whose handshake is done. */
#pragma once

#include "proxy/pipeline/leg.h"
#include "proxy/pipeline/transport.h"

enum {
    HEAD_SECONDS = 30,          /* for a client's handshake or head, once it has begun */
    UPSTREAM_IDLE_SECONDS = 60, /* after which an unused connection is closed */
};

/* A connection from a client. When its transport has closed it calls conversation_closed. */
struct client {
    void (*free)(struct client *client); /* not its transport; and no leg is left by then */
    bool multiplexes;
};

must_check struct client *h1_client_new(struct conversation *conversation,
                                        struct transport *transport);
must_check struct client *h2_client_new(struct conversation *conversation,
                                        struct transport *transport);

/* A connection to an upstream. When its transport has closed it calls upstream_closed. */
struct upstream {
    struct leg *(*open)(struct upstream *upstream); /* NULL if it cannot take a request now */
    void (*free)(struct upstream *upstream);        /* as a client's */
    struct conversation *conversation;
    struct transport *transport;
    bool multiplexes;
    LIST_ENTRY(upstream) link;
};

must_check struct upstream *h1_upstream_new(struct transport *transport);
must_check struct upstream *h2_upstream_new(struct conversation *conversation,
                                            struct transport *transport);
