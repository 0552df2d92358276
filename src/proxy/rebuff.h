/* Tells a client that it was refused, in its own protocol, and sees it off. */
#pragma once

#include "base/loop.h"

enum rebuff_protocol {
    REBUFF_UNKNOWN, /* the client's first byte will tell */
    REBUFF_HTTP,
    REBUFF_TLS, /* gets the alert access_denied, which has no room for the text */
};

struct notice {
    enum rebuff_protocol protocol;
    unsigned status;
    char *text;
};

struct rebuff;

/* Takes over `fd` and borrows `notice`. `done` is called once, from the loop, and frees it. */
must_check struct rebuff *rebuff_new(struct event_base *loop, int fd, const struct notice *notice,
                                     void (*done)(void *owner), void *owner);
void rebuff_free(struct rebuff *rebuff);
