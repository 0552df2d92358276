/* Nothing else lives in the bridge's network, so whoever calls a listener here is the bridge. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "bridge/host/host.h"
#include "proxy/socket.h"

enum {
    RELAY_PORT = 1025,
    DNS_PORT = 1053,
    MAX_DATAGRAM = 4096,
};

struct loopback {
    int relay; /* a listener, to make pairs with */
    int dns;   /* connected to the supervisor's */
};

static int open_socket(int type, uint16_t port, bool serves)
{
    struct sockaddr_in at = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    scoped_fd int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || (!serves && connect(fd, (void *)&at, sizeof at) < 0 && errno != EINPROGRESS) ||
        (serves && bind(fd, (void *)&at, sizeof at) < 0) ||
        (serves && (type & ~SOCK_NONBLOCK) == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return move_fd(&fd);
}

static void on_answer(evutil_socket_t fd, short what, void *arg)
{
    struct bridge *bridge = arg;
    char answer[MAX_DATAGRAM];
    for (ssize_t len; (len = read(fd, answer, sizeof answer)) > 0;)
        mux_send(bridge->mux, &(struct packet){ PACKET_DNS, .body = { answer, (size_t)len } });
}

bool loopback_on_ready(struct bridge *bridge, const struct packet *packet)
{
    if (bridge->loopback)
        return false;
    int resolver[] = { open_socket(SOCK_DGRAM | SOCK_NONBLOCK, DNS_PORT, true),
                       open_socket(SOCK_STREAM | SOCK_NONBLOCK, DNS_PORT, true) };
    struct loopback *loopback = bridge->loopback = xnew(struct loopback);
    loopback->relay = open_socket(SOCK_STREAM, RELAY_PORT, true);
    loopback->dns = open_socket(SOCK_DGRAM | SOCK_NONBLOCK, DNS_PORT, false);
    if (resolver[0] < 0 || resolver[1] < 0 || loopback->relay < 0 || loopback->dns < 0)
        return false;
    event_add(loop_event(bridge->loop, loopback->dns, EV_READ | EV_PERSIST, on_answer, bridge),
              NULL);
    bridge_tell(bridge, INIT_READY, NO_BODY, resolver, ARRAY_LEN(resolver));
    return true;
}

/* A connection that could not be accepted would be taken for the next one, so the descriptor that
 * it will need is set aside first. */
static int make_pair(const struct loopback *loopback, int *ret_theirs)
{
    scoped_fd int spare = fcntl(loopback->relay, F_DUPFD_CLOEXEC, 0);
    scoped_fd int ours = spare < 0 ? -1 : open_socket(SOCK_STREAM, RELAY_PORT, false);
    close_fd(&spare);
    if (ours < 0)
        return -1;
    *ret_theirs = accept4(loopback->relay, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (*ret_theirs < 0)
        _exit(EXIT_FAILURE);
    socket_tune_for_loopback(ours);
    return move_fd(&ours);
}

bool loopback_on_connection(struct bridge *bridge, const struct packet *packet)
{
    int theirs = -1;
    if (!bridge->loopback)
        return false;
    if (packet->count > 0 && !channel_accept(bridge->mux, packet->channels[0], CHANNEL_TCP,
                                             make_pair(bridge->loopback, &theirs))) {
        close_fd(&theirs);
        return false;
    }
    bridge_tell(bridge, packet->type - PACKET_INIT, packet->body, &theirs, theirs >= 0);
    return true;
}

/* Like any resolver, this one loses the queries that it has no room for. */
bool loopback_on_dns(struct bridge *bridge, const struct packet *packet)
{
    if (!bridge->loopback || packet->count != (packet->type == PACKET_DNS_STREAM))
        return false;
    if (packet->type == PACKET_DNS_STREAM)
        return cursor_empty(&packet->body) &&
               channel_accept(bridge->mux, packet->channels[0], CHANNEL_TCP,
                              open_socket(SOCK_STREAM | SOCK_NONBLOCK, DNS_PORT, false));
    if (packet->body.len > MAX_DATAGRAM)
        return false;
    (void)!write(bridge->loopback->dns, packet->body.data, packet->body.len);
    return true;
}
