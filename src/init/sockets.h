/* Handlers for the socket calls that name an address. */
#pragma once

#include <sys/socket.h>

#include "init/call.h"

long sockets_connect(struct call *call);
long sockets_bind(struct call *call);

/* For socketpair(AF_UNIX, SOCK_DGRAM) where Landlock cannot fence datagrams: see confine.c. */
long sockets_datagram_pair(struct call *call);

/* connect(2) on a socket that the workload shares, without init ever blocking in it. */
must_check long socket_connect_now(int socket, const void *address, socklen_t len);

bool socket_blocks(int socket);
