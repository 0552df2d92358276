/* TCP sockets as the proxy uses them: not blocking, and close-on-exec. */
#pragma once

#include <netinet/in.h>

#include "base/scope.h"

/* A process that has no descriptor free loses the next wire that brings it one, and a supervisor
 * with that its sandbox. So each of a connection's two sockets must leave so many descriptors free.
 * The first leaves more, so that a connection is refused at its start and not broken halfway. */
enum socket_margin {
    SOCKET_FIRST = 128,
    SOCKET_SECOND = 64,
};

/* No socket crowds until this is called. It reads RLIMIT_NOFILE, so call it unconfined. */
void socket_keep_margins(void);

/* Whether a socket that is new to this process leaves fewer than `margin` descriptors free. */
bool socket_crowds(int fd, enum socket_margin margin);

/* Starts to connect. IPv4 is ::ffff:a.b.c.d. Fails with errno: ENOBUFS if it would crowd. */
must_check int socket_dial(const struct in6_addr *address, uint16_t port);

/* Listens there. Fails with errno. */
must_check int socket_listen(const struct in6_addr *address, uint16_t port);

/* Two connected ends, on loopback. Fails with errno. */
must_check bool socket_pair(int ret[2]);

/* Whether to dial it is to dial this machine. */
bool socket_is_loopback(const struct in6_addr *address);

/* For a process on another machine than the one that its policy speaks of. From now on `dial`
 * stands in for socket_dial to loopback, and socket_listen fails. */
typedef int socket_dial_fn(void *owner, const struct in6_addr *address, uint16_t port);
void socket_divert_loopback(socket_dial_fn *dial, void *owner);

/* Whether a connection to loopback may come from socket_dial, in any process. Its listener must
 * have been told to watch for that. */
must_check bool socket_watch_for_dialled(int listener);
bool socket_may_be_dialled(int fd);

/* Whether another user has a socket at this local port. */
bool socket_port_is_shared(uint16_t port);

/* Readies a connected socket from anywhere for relaying. */
void socket_adopt(int fd);
void socket_keep_alive(int fd);
void socket_tune_for_loopback(int fd);

/* With little left unsent, we do the sending, and not the reader as it acknowledges. */
void socket_keep_backlog_short(int fd);

/* Gives it room for several batches. */
void socket_widen(int fd);

/* Makes it readable only once so many bytes have come, or the end. */
void socket_await_batch(int fd, int bytes);

/* Closes with RST, so that the peer cannot take the end for a complete one. Ignores -1. */
void socket_reset(int *fd);

bool socket_has_unread(int fd);
bool socket_has_unsent(int fd);

/* From now on the socket is writable only once it has nothing unsent. */
void socket_await_sent(int fd);
