#include "proxy/socket.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    KEEPALIVE_IDLE_S = 60,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

int socket_dial(const struct in6_addr *address, uint16_t port)
{
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(address);
    struct sockaddr_in v4 = { AF_INET, htons(port), { address->s6_addr32[3] } };
    struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = *address };
    scoped_fd int fd =
        socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    int result = is_v4 ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                       : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    if (result < 0 && errno != EINPROGRESS)
        return -1;
    /* The workload's own keep-alives end at the relay. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    return move_fd(&fd);
}

void socket_adopt(int fd)
{
    ioctl(fd, FIONBIO, &(int){ 1 });
    /* The sender has already chosen how to pack its bytes. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

void socket_reset(int *fd)
{
    if (*fd >= 0)
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
    close_fd(fd);
}

static bool has_queued(int fd, unsigned long queue)
{
    int bytes = 0;
    return ioctl(fd, queue, &bytes) == 0 && bytes > 0;
}

bool socket_has_unread(int fd)
{
    return has_queued(fd, SIOCINQ);
}

bool socket_has_unsent(int fd)
{
    return has_queued(fd, SIOCOUTQNSD);
}
