/* The only addresses that probes and canaries use: loopback, and Unix sockets. */
#pragma once

#include <netinet/in.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in in;
        struct sockaddr_in6 in6;
        struct sockaddr_un un;
    };
    socklen_t len;
};

static inline struct address address_loopback(int family, uint16_t port)
{
    if (family == AF_INET6)
        return (struct address){ .in6 = { AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT },
                                 .len = sizeof(struct sockaddr_in6) };
    return (struct address){ .in = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } },
                             .len = sizeof(struct sockaddr_in) };
}

/* A name that starts with @ is abstract. One that is too long gets a length the kernel refuses. */
static inline struct address address_unix(const char *name)
{
    struct address address = { .un = { AF_UNIX } };
    size_t len = strlen(name);
    if (len < sizeof address.un.sun_path) {
        memcpy(address.un.sun_path, name, len);
        address.len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len);
    }
    if (name[0] == '@')
        address.un.sun_path[0] = '\0';
    return address;
}
