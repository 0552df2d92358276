#include "init/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/file.h"
#include "init/programs.h"
#include "init/sockets.h"
#include "init/turns.h"

/* Addresses, in host order */
#define RESOLVER 0x7f000035U    /* 127.0.0.53 */
#define RELAY 0x7ffffffeU       /* 127.255.255.254 */
#define OWN_ADDRESS 0xc6120001U /* 198.18.0.1; see proxy/egress.h */
#define OWN_NETMASK 0xfffe0000U

enum {
    DNS_PORT = 53,
    RELAY_PORT = 1,
    RELAY_ROOM = 8 << 20,
    HANDSHAKE_MS = 100, /* over loopback it is complete when connect() returns, bar a busy CPU */
    MAX_SOCKET_TABLE = 64 << 20,
};

/* What each relayed connection dialled, by its own port. Untouched pages cost nothing. */
struct dialled {
    struct in6_addr address;
    in_port_t port;
};

static struct sockaddr_in ipv4(uint32_t address, uint16_t port)
{
    return (struct sockaddr_in){ AF_INET, htons(port), { htonl(address) } };
}

/* Either family as IPv6, with IPv4 mapped. */
static struct sockaddr_in6 widen(const void *address)
{
    const struct sockaddr_in *four = address;
    if (four->sin_family == AF_INET6)
        return *(const struct sockaddr_in6 *)address;
    struct sockaddr_in6 six = { AF_INET6, four->sin_port };
    six.sin6_addr.s6_addr32[2] = htonl(0xffff);
    six.sin6_addr.s6_addr32[3] = four->sin_addr.s_addr;
    return six;
}

union inet_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

/* The reverse, for a socket of `family`. Gives the length. */
static socklen_t narrow(const struct sockaddr_in6 *six, sa_family_t family, union inet_address *ret)
{
    if (family == AF_INET6) {
        ret->six = *six;
        return sizeof ret->six;
    }
    ret->four = ipv4(ntohl(six->sin6_addr.s6_addr32[3]), ntohs(six->sin6_port));
    return sizeof ret->four;
}

static bool same_endpoint(const void *a, const void *b)
{
    struct sockaddr_in6 x = widen(a), y = widen(b);
    return x.sin6_port == y.sin6_port && IN6_ARE_ADDR_EQUAL(&x.sin6_addr, &y.sin6_addr);
}

static int open_server(int type, uint32_t address, uint16_t port)
{
    /* SO_REUSEADDR on UDP lets a workload's own DNS server bind the wildcard address. */
    struct sockaddr_in local = ipv4(address, port);
    scoped_fd int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (const void *)&local, sizeof local) < 0 ||
        (type == SOCK_STREAM && listen(fd, 64) < 0))
        return -1;
    return move_fd(&fd);
}

static bool set_address(int fd, unsigned long request, uint32_t value)
{
    struct ifreq change = { .ifr_name = "lo:cordon" };
    struct sockaddr_in address = ipv4(value, 0);
    memcpy(&change.ifr_addr, &address, sizeof address);
    return ioctl(fd, request, &change) == 0;
}

/* With no address but 127.0.0.1, getaddrinfo's AI_ADDRCONFIG would find that there is no IPv4. */
static bool raise_loopback(void)
{
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 &&
           ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }) == 0 &&
           set_address(fd, SIOCSIFADDR, OWN_ADDRESS) &&
           set_address(fd, SIOCSIFNETMASK, OWN_NETMASK);
}

bool network_begin(struct init *init, struct error *err)
{
    /* A convenience, and /proc/sys is read-only in most containers. */
    (void)!file_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", 0, "0", 1);
    if (!raise_loopback())
        return fail_errno(err, "sandbox_failed", "cannot bring up the sandbox's loopback");
    int resolver[] = { open_server(SOCK_DGRAM, RESOLVER, DNS_PORT),
                       open_server(SOCK_STREAM, RESOLVER, DNS_PORT) };
    init->relay = open_server(SOCK_STREAM, RELAY, RELAY_PORT);
    if (resolver[0] < 0 || resolver[1] < 0 || init->relay < 0)
        return fail_errno(err, "sandbox_failed", "cannot listen inside the sandbox");
    wire_queue(&init->supervisor, INIT_READY, NO_BODY, resolver, ARRAY_LEN(resolver));
    return true;
}

static bool stays_inside(const struct in6_addr *address)
{
    if (!IN6_IS_ADDR_V4MAPPED(address))
        return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address);
    uint32_t four = ntohl(address->s6_addr32[3]);
    return four >> 24 == IN_LOOPBACKNET || four == INADDR_ANY || four == OWN_ADDRESS;
}

/* To an IPv4 address, whatever the socket's family. */
static long connect_inside(int socket, sa_family_t family, uint32_t address, uint16_t port)
{
    struct sockaddr_in four = ipv4(address, port);
    struct sockaddr_in6 six = widen(&four);
    union inet_address target;
    if (family == AF_INET6)
        setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    return socket_connect_now(socket, &target, narrow(&six, family, &target));
}

static bool is_connected(int socket)
{
    union inet_address peer;
    return getpeername(socket, &peer.any, &(socklen_t){ sizeof peer }) == 0;
}

long network_connect(struct call *call, int *socket, int type, const struct sockaddr *address,
                     socklen_t len)
{
    if (len < (address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                             : offsetof(struct sockaddr_in6, sin6_scope_id)))
        return -EINVAL;
    struct sockaddr_in6 to = widen(address);
    /* Should the host replace /etc/resolv.conf, its name servers show through our cover. */
    if (type == SOCK_DGRAM && to.sin6_port == htons(DNS_PORT) && !stays_inside(&to.sin6_addr))
        return connect_inside(*socket, address->sa_family, RESOLVER, DNS_PORT);
    if (type != SOCK_STREAM || stays_inside(&to.sin6_addr))
        return socket_connect_now(*socket, address, len);
    if (is_connected(*socket))
        return -EISCONN;
    long turn = turns_take(call, &to.sin6_addr);
    if (turn != 0)
        return turn;

    scoped_buf struct buf body = { 0 };
    scoped(programs_free) struct program_files files = { 0 };
    call->connect_id = ++call->init->last_connect_id;
    buf_put_u32(&body, call->connect_id);
    buf_add(&body, &to.sin6_addr, sizeof to.sin6_addr);
    buf_put_u32(&body, ntohs(to.sin6_port));
    buf_put_u32(&body, socket_blocks(*socket));
    programs_put_actor(call, &files, &body);
    if (!call_is_alive(call)) /* or what we read of it may be another process's */
        return -ESRCH;
    programs_show(call->init, &files);
    init_tell(call->init, INIT_CONNECT, buf_view(&body), -1);
    call->destination = to;
    call->held = move_fd(socket);
    return CALL_WAIT;
}

/* Anyone inside can connect to the relay. Only the socket that was judged is accepted. */
static int accept_from(int relay, const union inet_address *wanted)
{
    while (poll(&(struct pollfd){ .fd = relay, .events = POLLIN }, 1, HANDSHAKE_MS) > 0) {
        union inet_address peer = { 0 };
        scoped_fd int far =
            accept4(relay, &peer.any, &(socklen_t){ sizeof peer }, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (far < 0 || same_endpoint(&peer, wanted))
            return move_fd(&far);
    }
    return -1;
}

/* The kernel sizes a receive buffer by the round trip, and this leg has next to none. A high
 * watermark grows the buffer for good, and unlike SO_RCVBUF is neither capped at rmem_max nor
 * overrides the program's own choice (tcp_set_rcvlowat). */
static void make_room(int socket)
{
    int mark;
    if (getsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &mark, &(socklen_t){ sizeof mark }) < 0)
        return;
    setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &(int){ RELAY_ROOM }, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
}

long network_join(struct call *call, int *ret_far)
{
    struct init *init = call->init;
    union inet_address own = { 0 };
    *ret_far = -1;
    if (getsockname(call->held, &own.any, &(socklen_t){ sizeof own }) < 0)
        return -errno;
    long result = connect_inside(call->held, own.any.sa_family, RELAY, RELAY_PORT);
    if (result != 0 && result != -EINPROGRESS && result != CALL_RETRY)
        return result;
    if (getsockname(call->held, &own.any, &(socklen_t){ sizeof own }) < 0)
        return -errno;
    *ret_far = accept_from(init->relay, &own);
    if (*ret_far < 0)
        return -ECONNREFUSED;

    make_room(call->held);
    init->dialled = init->dialled ?: xcalloc(UINT16_MAX + 1, sizeof *init->dialled);
    init->dialled[ntohs(own.four.sin_port)] =
        (struct dialled){ call->destination.sin6_addr, call->destination.sin6_port };
    return result == CALL_RETRY ? 0 : result;
}

long network_peer_name(struct call *call)
{
    const struct dialled *table = call->init->dialled;
    struct sockaddr_in relay = ipv4(RELAY, RELAY_PORT);
    union inet_address peer = { 0 }, own = { 0 };
    scoped_fd int socket = table ? call_pin_fd(call, (int)call->args[0]) : -1;
    if (socket < 0 || getpeername(socket, &peer.any, &(socklen_t){ sizeof peer }) < 0 ||
        (peer.any.sa_family != AF_INET && peer.any.sa_family != AF_INET6) ||
        !same_endpoint(&peer, &relay) ||
        getsockname(socket, &own.any, &(socklen_t){ sizeof own }) < 0)
        return CALL_CONTINUE; /* it only reads */

    const struct dialled *entry = &table[ntohs(own.four.sin_port)];
    struct sockaddr_in6 dialled = { AF_INET6, entry->port, 0, entry->address };
    socklen_t room, len = narrow(&dialled, peer.any.sa_family, &peer);
    return call_read(call, call->args[2], &room, sizeof room)
               ?: call_write(call, call->args[1], &peer, MIN(room, len))
                      ?: call_write(call, call->args[2], &len, sizeof len);
}

static int dial(const void *address, socklen_t len)
{
    sa_family_t family = ((const struct sockaddr *)address)->sa_family;
    scoped_fd int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, address, len) < 0 && errno != EINPROGRESS))
        return -1;
    /* If it is still under way, a listener's queue is full, and the supervisor can wait. */
    return poll(&(struct pollfd){ .fd = fd }, 1, 0) == 0 ? move_fd(&fd) : -1;
}

int network_dial(uint16_t port)
{
    struct sockaddr_in four = ipv4(INADDR_LOOPBACK, port);
    struct sockaddr_in6 six = { AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT };
    int fd = dial(&four, sizeof four);
    return fd >= 0 ? fd : dial(&six, sizeof six);
}

/* A row is "sl: ADDRESS:PORT ADDRESS:PORT STATE ...", in hex (proc_net_tcp.rst). */
static void put_listeners(char *table, struct buf *out)
{
    for (char *row; (row = strsep(&table, "\n"));) {
        char address[33], port[5], state[3];
        if (sscanf(row, "%*s %32[^:]:%4s %*s %2s", address, port, state) != 3 ||
            strtoul(state, NULL, 16) != TCP_LISTEN)
            continue;
        uint32_t four = strlen(address) == 8 ? ntohl((uint32_t)strtoul(address, NULL, 16)) : 0;
        if (four != RESOLVER && four != RELAY)
            buf_put_u32(out, (uint32_t)strtoul(port, NULL, 16));
    }
}

void network_put_ports(const struct init *init, struct buf *out)
{
    static const char *const tables[] = { "1/net/tcp", "1/net/tcp6" };
    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        scoped_buf struct buf text = { 0 };
        if (file_read(init->proc, tables[i], MAX_SOCKET_TABLE, &text))
            put_listeners(text.data, out);
    }
}
