#include "proxy/socket.h"

#include <event2/util.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    KEEPALIVE_IDLE_S = 60,
    WIDE_BUFFER = 4 << 20,
    LOCAL_BACKLOG = 16 << 10,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* A socket of the address's family, after bind or connect. */
static int open_at(const struct in6_addr *address, uint16_t port, bool listens)
{
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(address);
    struct sockaddr_in v4 = { AF_INET, htons(port), { address->s6_addr32[3] } };
    struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = *address };
    const struct sockaddr *at = is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6;
    socklen_t len = is_v4 ? sizeof v4 : sizeof v6;
    scoped_fd int fd = socket(at->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* So that a sandbox can start again while its last run's connections are in TIME_WAIT. */
    if (listens)
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    else if (is_v4 && (address->s6_addr[12] == IN_LOOPBACKNET || !address->s6_addr32[3]) &&
             setsockopt(fd, IPPROTO_IP, IP_TTL, &(int){ SOCKET_DIALLED_TTL }, sizeof(int)) < 0)
        return -1;
    int result = listens ? bind(fd, at, len) : connect(fd, at, len);
    return result == 0 || errno == EINPROGRESS ? move_fd(&fd) : -1;
}

int socket_listen(const struct in6_addr *address, uint16_t port)
{
    scoped_fd int fd = open_at(address, port, true);
    return fd >= 0 && listen(fd, SOMAXCONN) == 0 ? move_fd(&fd) : -1;
}

void socket_keep_alive(int fd)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
}

int socket_dial(const struct in6_addr *address, uint16_t port)
{
    int fd = open_at(address, port, false);
    if (fd >= 0) /* the workload's own keep-alives end at the relay */
        socket_keep_alive(fd);
    return fd;
}

void socket_adopt(int fd)
{
    evutil_make_socket_nonblocking(fd);
    /* The sender has already chosen how to pack its bytes. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

/* Loopback has no congestion, so BBR's pacing is pure cost; Reno is in every kernel and open to
 * every user. */
void socket_tune_for_loopback(int fd)
{
    static const char reno[] = "reno";
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, reno, sizeof reno - 1);
}

void socket_keep_backlog_short(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, LOCAL_BACKLOG);
}

/* SO_SNDBUF ends the kernel's own sizing, so it is tried on a scratch socket first: where wmem_max
 * is low, it would make the buffer smaller. */
void socket_widen(int fd)
{
    int granted = 0;
    scoped_fd int scratch = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_option(scratch, SOL_SOCKET, SO_SNDBUF, WIDE_BUFFER);
    getsockopt(scratch, SOL_SOCKET, SO_SNDBUF, &granted, &(socklen_t){ sizeof granted });
    if (granted >= WIDE_BUFFER)
        set_option(fd, SOL_SOCKET, SO_SNDBUF, WIDE_BUFFER);
}

void socket_await_batch(int fd, int bytes)
{
    set_option(fd, SOL_SOCKET, SO_RCVLOWAT, bytes);
}

void socket_reset(int *fd)
{
    if (*fd >= 0)
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
    close_fd(fd);
}

bool socket_has_unread(int fd)
{
    int bytes = 0;
    return ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

bool socket_has_unsent(int fd)
{
    struct tcp_info info = { 0 };
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) == 0 &&
           info.tcpi_notsent_bytes > 0;
}

void socket_await_sent(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
}
