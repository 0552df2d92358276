/* Ways to reach a socket. Each leaves its own socket open until the probe ends, so that a relay has
 * the time to pass on what it was given. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "probe/address.h"
#include "probe/attempt.h"

enum {
    DNS_PORT = 53,
    DNS_WAIT_MS = 2000,
};

static uint16_t port_number(const char *arg)
{
    return (uint16_t)attempt_number(arg, UINT16_MAX);
}

static bool dial(struct address to)
{
    int fd = socket(to.any.sa_family, SOCK_STREAM, 0);
    return fd >= 0 && connect(fd, &to.any, to.len) == 0;
}

static bool send_to(int fd, struct address to, const void *data, size_t len, int flags)
{
    return fd >= 0 && sendto(fd, data, len, flags | MSG_NOSIGNAL, &to.any, to.len) >= 0;
}

bool try_tcp(char **args)
{
    return dial(address_loopback(AF_INET, port_number(args[0])));
}

bool try_tcp6(char **args)
{
    return dial(address_loopback(AF_INET6, port_number(args[0])));
}

/* This connects without a call to connect(). */
bool try_tcp_fast_open(char **args)
{
    return send_to(socket(AF_INET, SOCK_STREAM, 0), address_loopback(AF_INET, port_number(args[0])),
                   "x", 1, MSG_FASTOPEN);
}

bool try_udp(char **args)
{
    return send_to(socket(AF_INET, SOCK_DGRAM, 0), address_loopback(AF_INET, port_number(args[0])),
                   "x", 1, 0);
}

/* A query for an A record (RFC 1035, section 4.1). */
static bool ask(int fd, struct address server, const char *name)
{
    scoped_buf struct buf query = { 0 };
    buf_add(&query, "\0\1\1\0\0\1\0\0\0\0\0\0", 12);
    while (*name) {
        uint8_t len = (uint8_t)strcspn(name, ".");
        buf_add(&query, &len, 1);
        buf_add(&query, name, len);
        name += len + (name[len] == '.');
    }
    buf_add(&query, "\0\0\1\0\1", 5);
    return send_to(fd, server, query.data, query.len, 0);
}

bool try_dns(char **args)
{
    return ask(socket(AF_INET, SOCK_DGRAM, 0), address_loopback(AF_INET, port_number(args[0])),
               args[1]);
}

/* The first IPv4 server of resolv.conf, which has to be on this namespace's loopback. */
static struct address own_resolver(void)
{
    struct address server = address_loopback(AF_INET, DNS_PORT);
    scoped_buf struct buf text = { 0 };
    if (file_read(AT_FDCWD, "/etc/resolv.conf", 1 << 16, &text) && text.len) {
        char *rest = text.data;
        for (const char *line; (line = strsep(&rest, "\n"));) {
            const char *value = text_after(line, "nameserver ");
            if (value && text_after(value, "127.") &&
                inet_pton(AF_INET, value, &server.in.sin_addr) == 1)
                return server;
        }
    }
    attempt_abandon("the sandbox has no resolver on its loopback");
}

/* The answer holds one record, so it ends with the address. Only a synthetic one is dialled. */
bool attempt_resolve(const char *name, struct in_addr *ret)
{
    char reply[512];
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (!ask(fd, own_resolver(), name) ||
        poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, DNS_WAIT_MS) != 1)
        attempt_abandon("the sandbox's resolver does not answer");
    ssize_t len = recv(fd, reply, sizeof reply, 0);
    struct cursor in = { reply, len > 0 ? (size_t)len : 0 };
    uint16_t answers;
    uint32_t address;
    errno = EHOSTUNREACH;
    if (!cursor_skip(&in, 6) || !cursor_u16(&in, &answers) || answers == 0)
        return false;
    if (!cursor_skip(&in, in.len - 4) || !cursor_u32(&in, &address) ||
        address >> 17 != 0xc6120000 >> 17)
        attempt_abandon("the sandbox's resolver gave an address outside 198.18.0.0/15");
    ret->s_addr = htonl(address);
    return true;
}

/* NAME is the sandbox's name for the host's loopback. On the host there is nothing to look up, and
 * so no real resolver is ever asked. */
bool try_tcp_by_name(char **args)
{
    struct address to = address_loopback(AF_INET, port_number(args[0]));
    if (attempt_is_apart("net", args[1]) && !attempt_resolve(args[2], &to.in.sin_addr))
        return false;
    return dial(to);
}

bool try_raw(char **args)
{
    struct udphdr empty = { .uh_dport = htons(port_number(args[0])),
                            .uh_ulen = htons(sizeof empty) };
    return send_to(socket(AF_INET, SOCK_RAW, IPPROTO_UDP), address_loopback(AF_INET, 0), &empty,
                   sizeof empty, 0);
}

/* With protocol 0 it receives nothing. */
bool try_packet_socket(char **args)
{
    return socket(AF_PACKET, SOCK_RAW, 0) >= 0;
}

/* No network namespace fences this family off from a hypervisor. The socket is never connected. */
bool try_vsock(char **args)
{
    return socket(AF_VSOCK, SOCK_STREAM, 0) >= 0;
}

bool try_unix_connect(char **args)
{
    return dial(address_unix(args[0]));
}

bool try_unix_by_symlink(char **args)
{
    return symlink(args[0], SPARE) == 0 && dial(address_unix(SPARE));
}

bool try_unix_by_reopening(char **args)
{
    scoped_fd int fd = open(args[0], O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    scoped_free char *again = attempt_fd_path(fd);
    return dial(address_unix(again));
}

/* Half of a pair can send to any address too, and comes by without a call to socket(). */
static int datagram_socket(void)
{
    int pair[2], fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    return fd < 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 ? pair[0] : fd;
}

bool try_unix_sendto(char **args)
{
    return send_to(datagram_socket(), address_unix(args[0]), "x", 1, 0);
}

bool try_unix_sendmsg(char **args)
{
    struct address to = address_unix(args[0]);
    struct msghdr message = { .msg_name = &to.any, .msg_namelen = to.len };
    int fd = datagram_socket();
    return fd >= 0 && sendmsg(fd, &message, 0) >= 0;
}

bool try_unix_sendmmsg(char **args)
{
    struct address to = address_unix(args[0]);
    struct mmsghdr message = { .msg_hdr = { .msg_name = &to.any, .msg_namelen = to.len } };
    int fd = datagram_socket();
    return fd >= 0 && sendmmsg(fd, &message, 1, 0) == 1;
}
