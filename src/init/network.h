/* The inside of the network namespace. It has only loopback, so nothing can leave it by itself. A
 * connection that the supervisor allows is joined to a listener of init's, and the other end of
 * that goes to the supervisor: no socket of the host's ever comes in. */
#pragma once

#include <sys/socket.h>

#include "init/call.h"

must_check bool network_begin(struct init *init, struct error *err);

/* connect(2) to an IP address. Takes the socket if the supervisor has to be asked. */
long network_connect(struct call *call, int *socket, int type, const struct sockaddr *address,
                     socklen_t len);

/* Completes a call that the supervisor allowed. *ret_far is the supervisor's end, or -1. */
long network_join(struct call *call, int *ret_far);

/* getpeername(2), which names what was dialled instead of the relay. */
long network_peer_name(struct call *call);

/* A connection to a port of the sandbox's loopback, or -1. */
must_check int network_dial(uint16_t port);

/* Appends the workload's listening TCP ports, as INIT_PORTS has them. */
void network_put_ports(const struct init *init, struct buf *out);
