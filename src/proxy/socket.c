#include "proxy/socket.h"

#include <event2/util.h>
#include <limits.h>
#include <linux/tcp.h>
#include <netinet/ip.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    KEEPALIVE_IDLE_S = 60,
    WIDE_BUFFER = 4 << 20,
    LOCAL_BACKLOG = 16 << 10,
    DIALLED_TTL = 211, /* marks what we dial to loopback; no system has it by default */
    MAX_SYN = 120,     /* the longest headers of IPv4 and of TCP */
};

static struct {
    socket_dial_fn *dial;
    void *owner;
} diversion;

static int descriptor_limit = INT_MAX;

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

void socket_keep_margins(void)
{
    descriptor_limit = getdtablesize();
}

/* The kernel gives out the lowest free number, so all below it are taken. */
bool socket_crowds(int fd, enum socket_margin margin)
{
    return fd >= 0 && fd >= descriptor_limit - (int)margin;
}

bool socket_is_loopback(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return address->s6_addr[12] == IN_LOOPBACKNET || !address->s6_addr32[3];
    return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address);
}

void socket_divert_loopback(socket_dial_fn *dial, void *owner)
{
    diversion.dial = dial;
    diversion.owner = owner;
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
    errno = ENOBUFS;
    if (!listens && socket_crowds(fd, SOCKET_FIRST))
        return -1;
    /* So that a sandbox can start again while its last run's connections are in TIME_WAIT. */
    if (listens)
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    else if (is_v4 && socket_is_loopback(address) &&
             setsockopt(fd, IPPROTO_IP, IP_TTL, &(int){ DIALLED_TTL }, sizeof(int)) < 0)
        return -1;
    int result = listens ? bind(fd, at, len) : connect(fd, at, len);
    return result == 0 || errno == EINPROGRESS ? move_fd(&fd) : -1;
}

int socket_listen(const struct in6_addr *address, uint16_t port)
{
    errno = EADDRNOTAVAIL;
    scoped_fd int fd = diversion.dial ? -1 : open_at(address, port, true);
    return fd >= 0 && listen(fd, SOMAXCONN) == 0 ? move_fd(&fd) : -1;
}

void socket_keep_alive(int fd)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
}

int socket_dial(const struct in6_addr *address, uint16_t port)
{
    if (diversion.dial && socket_is_loopback(address))
        return diversion.dial(diversion.owner, address, port);
    int fd = open_at(address, port, false);
    if (fd >= 0) /* the workload's own keep-alives end at the relay */
        socket_keep_alive(fd);
    return fd;
}

/* Anyone could connect to the listener, for the moment that it is there. */
bool socket_pair(int ret[2])
{
    struct sockaddr_in at = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } }, ours = at, theirs = at;
    socklen_t len = sizeof at;
    scoped_fd int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    scoped_fd int near = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || near < 0 || bind(listener, (void *)&at, len) < 0 ||
        listen(listener, SOMAXCONN) < 0 || getsockname(listener, (void *)&at, &len) < 0 ||
        connect(near, (void *)&at, len) < 0 || getsockname(near, (void *)&ours, &len) < 0)
        return false;
    scoped_fd int far = accept4(listener, (void *)&theirs, &len, SOCK_CLOEXEC);
    if (far < 0)
        return false;
    errno = ECONNABORTED;
    if (theirs.sin_port != ours.sin_port || theirs.sin_addr.s_addr != ours.sin_addr.s_addr)
        return false;
    socket_adopt(ret[0] = move_fd(&near));
    socket_adopt(ret[1] = move_fd(&far));
    return true;
}

bool socket_watch_for_dialled(int listener)
{
    return setsockopt(listener, IPPROTO_TCP, TCP_SAVE_SYN, &(int){ 1 }, sizeof(int)) == 0;
}

/* Where a SYN cookie stood in for the first packet, none was saved. */
bool socket_may_be_dialled(int fd)
{
    uint8_t syn[MAX_SYN];
    socklen_t len = sizeof syn;
    return getsockopt(fd, IPPROTO_TCP, TCP_SAVED_SYN, syn, &len) < 0 ||
           len < sizeof(struct iphdr) || syn[offsetof(struct iphdr, ttl)] == DIALLED_TTL;
}

/* proc_net(5). A socket that no process holds any longer has no inode. */
static bool lists_foreign_socket(const char *path, uint16_t port)
{
    char line[512], own_port[8], own_user[16];
    snprintf(own_port, sizeof own_port, "%04X", port);
    snprintf(own_user, sizeof own_user, "%u", geteuid());
    FILE *table = fopen(path, "re");
    if (!table)
        return errno != ENOENT;
    bool found = false;
    while (!found && fgets(line, sizeof line, table)) {
        char local[8], user[16], inode[24];
        found = sscanf(line, "%*s %*[0-9A-F]:%7s %*s %*s %*s %*s %*s %15s %*s %23s", local, user,
                       inode) == 3 &&
                strcmp(local, own_port) == 0 && strcmp(user, own_user) != 0 &&
                strcmp(inode, "0") != 0;
    }
    fclose(table);
    return found;
}

bool socket_port_is_shared(uint16_t port)
{
    return lists_foreign_socket("/proc/net/tcp", port) ||
           lists_foreign_socket("/proc/net/tcp6", port);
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
