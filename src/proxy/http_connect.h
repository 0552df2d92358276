/* Asks an HTTP proxy for a tunnel (RFC 9110, 9.3.6), and reads no further than its answer. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct http_connect_config {
    struct event_base *loop;
    int fd; /* connected to the proxy; taken over */
    const char *host;
    uint16_t port;
    const char *credentials; /* for Basic, in base64; or NULL */

    /* Called once, from the loop, and frees the attempt. It takes over `fd`, or gets -1 and why. */
    void (*done)(void *owner, int fd, const struct error *why);
    void *owner;
};

struct http_connect;

must_check struct http_connect *http_connect_new(const struct http_connect_config *config);
void http_connect_free(struct http_connect *attempt);
