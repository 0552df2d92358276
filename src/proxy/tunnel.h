/* An allowed connection whose contents are not inspected: a relay, with a screen as its gate. */
#pragma once

#include "base/error.h"
#include "proxy/destination.h"
#include "proxy/pipes.h"
#include "proxy/rebuff.h"

struct tunnel;

struct tunnel_config {
    struct pipes *pipes;
    const struct destination *to; /* borrowed */
    int client, server;           /* taken over */

    /* At most once, as the screen refuses. The tunnel goes on until `done`. */
    void (*refused)(void *owner, const struct error *why, enum rebuff_protocol protocol);

    /* Once, from the loop; the owner frees the tunnel. It takes over `client` if that is still to
     * be told of the refusal, and else gets -1. */
    void (*done)(void *owner, int client);
    void *owner;
};

must_check struct tunnel *tunnel_new(const struct tunnel_config *config);
void tunnel_free(struct tunnel *tunnel);

/* Whether bytes from the client have yet to leave this machine. */
bool tunnel_busy(const struct tunnel *tunnel);
