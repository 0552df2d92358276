/* Connects to the first of several addresses that answers, starting each attempt when the one
 * before it fails or dawdles (RFC 8305, 5). */
#pragma once

#include <netinet/in.h>

#include "base/loop.h"

enum {
    DIALER_MAX_ADDRESSES = 16,
};

struct addresses {
    struct in6_addr items[DIALER_MAX_ADDRESSES];
    size_t count;
};

/* Drops what does not fit. */
static inline void addresses_add(struct addresses *list, const struct in6_addr *address)
{
    if (list->count < DIALER_MAX_ADDRESSES)
        list->items[list->count++] = *address;
}

struct dialer;

/* `done` is called once, from the loop, and frees the dialer. It takes over `fd`, or gets -1 and
 * ECONNREFUSED, ETIMEDOUT or EHOSTUNREACH. */
must_check struct dialer *dialer_new(struct event_base *loop, const struct addresses *addresses,
                                     uint16_t port, void (*done)(void *owner, int fd, int error),
                                     void *owner);
void dialer_free(struct dialer *dialer);
