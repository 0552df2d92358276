/* Ports of the sandbox's loopback, offered on the host's. */
#pragma once

#include <event2/event.h>

#include "policy/policy.h"
#include "proxy/audit.h"
#include "proxy/inward.h"

enum {
    PUBLISH_MAX_CONNECTIONS = 4096,
};

struct publish;

struct publish_config {
    struct event_base *loop;
    const struct published_port *ports;
    size_t count;
    struct audit *audit;
    struct inward *inward;
    bool listens_elsewhere; /* connections come by publish_take */
};

/* Listens on 127.0.0.1 for each port. Fails with port_in_use or publish_failed. */
must_check struct publish *publish_new(const struct publish_config *config, struct error *err);
void publish_free(struct publish *publish);

/* Takes over a connection that was accepted at that port of the host's. */
void publish_take(struct publish *publish, uint16_t host_port, int fd);

/* Frees the host's ports. Connections that are being relayed go on. */
void publish_stop_listening(struct publish *publish);

/* Like egress_busy: whether a server inside wrote bytes that its client has yet to be sent. */
bool publish_busy(const struct publish *publish);
