/* A descriptor whose bytes cross the stream. Each direction has a window of its own, so a channel
 * that nobody reads holds up no other. A channel closes by itself once it is done, and is therefore
 * known by its number: one that is closed stands for nothing, and packets for it are ignored.
 *
 * The packet that first names a channel opens it. The bridge picks odd numbers, and the outpost
 * even ones other than 0. At most CHANNEL_WINDOW bytes may be without credit. */
#pragma once

#include "bridge/mux.h"

enum {
    CHANNEL_WINDOW = 256 << 10,
    CHANNEL_MAX_LAST = 1 << 20,    /* what a pipe can be made to hold */
    CHANNELS_MAX = 32768,          /* open at once */
    CHANNELS_MAX_HELD = 256 << 20, /* bytes that wait for readers; then connections are reset */
};

enum channel_kind {
    CHANNEL_TCP,      /* with half-close, and with a reset that stays one */
    CHANNEL_SOURCE,   /* only read */
    CHANNEL_SINK,     /* only written */
    CHANNEL_TERMINAL, /* a master, which stays open after its last byte */
    CHANNEL_STAND_IN, /* a Unix socket, for a source or a terminal; closing it closes that */

    /* A pair of pipes for standard input. A byte leaves the first only once the workload has read
     * it from the second, so what it does not read is left for the next reader. Only then is it
     * credited, and the lender sends no more until all is. */
    CHANNEL_LENDER,
    CHANNEL_BORROWER,
};

/* Takes over `fd`, and gives the number to announce it by. */
must_check uint32_t channel_open(struct mux *mux, enum channel_kind kind, int fd);

/* Takes over `fd`, for a channel that the peer has announced. Without one, -1, the channel is
 * reset. False if the peer had no right to that number. */
must_check bool channel_accept(struct mux *mux, uint32_t id, enum channel_kind kind, int fd);

/* Sends what there is to read now, as far as the window allows. */
void channel_pump(struct mux *mux, uint32_t id);

/* How many bytes it has sent, for as long as it is open. */
uint64_t channel_sent(const struct mux *mux, uint32_t id);

/* For the streams of a process that has exited. The outpost sends the last output, or settles for
 * the input. The bridge then takes back the descriptor, or -1, and what it has not
 * written there. */
void channel_conclude(struct mux *mux, uint32_t id);
must_check int channel_reclaim(struct mux *mux, uint32_t id, struct buf *ret_unwritten);

/* Whether some connection has yet to be read to its end; whether any bytes wait to be written. */
bool channels_reading(const struct mux *mux);
bool channels_writing(const struct mux *mux);

/* For mux.c. */
must_check struct channels *channels_new(struct mux *mux);
must_check bool channels_hear(struct channels *all, const struct packet *packet);
void channels_resume(struct channels *all);
void channels_abandon(struct channels *all);
void channels_free(struct channels *all);
