/* Carries bytes between two TCP sockets, so that neither peer can tell: a half-close arrives as a
 * half-close, and a reset as a reset, after the bytes that preceded it. An idle relay holds no
 * buffer and no timer.
 *
 * The kernel queues up to about 16 MiB for a workload that stops reading. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "proxy/pipes.h"

struct relay;

enum relay_gate {
    RELAY_PASS,
    RELAY_END,   /* send `out`, half-close, and let the server finish its answers */
    RELAY_ABORT, /* reset the server now */
};

struct relay_config {
    struct pipes *pipes;
    int client, server; /* taken over */

    /* Optional. Sees what the client sends, and an empty `in` at its end. Adds what may go on to
     * `out`. The next *ret_unseen bytes then pass without it. */
    enum relay_gate (*gate)(void *owner, struct cursor in, struct buf *out, uint64_t *ret_unseen);

    void (*done)(void *owner); /* once, from the loop; the owner frees the relay */
    void *owner;
};

must_check struct relay *relay_new(const struct relay_config *config);

/* Resets both peers unless all that they sent has been passed on. */
void relay_free(struct relay *relay);

/* From `done`, after the gate has shut: the client, to be told why. -1 if it could take that for a
 * part of what the server said. */
must_check int relay_take_client(struct relay *relay);

/* Whether bytes from that side have yet to leave this machine. */
bool relay_owes_server(const struct relay *relay);
bool relay_owes_client(const struct relay *relay);
