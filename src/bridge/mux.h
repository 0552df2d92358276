/* A driver's stream on an event loop, for either end. It needs of the stream only read, write and
 * poll. Packets that concern a channel go to bridge/channel.h, and the rest to the owner. */
#pragma once

#include <event2/event.h>

#include "base/alloc.h"
#include "bridge/packet.h"

enum {
    MUX_BUSY = 256 << 10, /* with so much unsent, no channel is read */
    MUX_JAMMED = 1 << 20, /* and with so much, nothing else either */
};

enum mux_side {
    MUX_OUTPOST, /* its channels have even numbers */
    MUX_BRIDGE,
};

struct mux_handlers {
    /* Returning false says that the packet made no sense, and ends the stream. */
    bool (*packet)(void *owner, const struct packet *packet);
    void (*ended)(void *owner, bool nonsense); /* once */
    void (*turned)(void *owner);               /* after each of its own and its channels' events */

    /* Optional: a channel has read bytes, and what this sends goes ahead of them. */
    void (*sending)(void *owner);
};

struct mux {
    struct event_base *loop;
    enum mux_side side;
    const struct mux_handlers *handlers;
    void *owner;

    struct event *readable, *writable; /* NULL before mux_connect, and after the end */
    struct buf in, out;
    bool greeted, paused, ended;
    bool starving; /* some channel waits for the backlog to go */

    struct channels *channels;
};

/* What is sent waits for mux_connect, which takes over both descriptors. */
allocates struct mux *mux_new(struct event_base *loop, enum mux_side side,
                              const struct mux_handlers *handlers, void *owner);
void mux_connect(struct mux *mux, int in, int out);
void mux_free(struct mux *mux);

void mux_send(struct mux *mux, const struct packet *packet);

/* No packet is handled while it is paused. */
void mux_pause(struct mux *mux, bool paused);

/* Closes the stream, without calling the owner. Channels still deliver what they have. */
void mux_hang_up(struct mux *mux);

static inline bool mux_busy(const struct mux *mux)
{
    return mux->out.len > MUX_BUSY;
}

static inline bool mux_jammed(const struct mux *mux)
{
    return mux->out.len > MUX_JAMMED;
}
