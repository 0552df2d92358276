/* A workload's output on its way to a terminal, without the sequences that are not harmless.
 *
 * Terminals disagree about malformed sequences. So each one is held until it is whole, and only
 * well-formed ones go on: whatever a terminal makes of those, it sees no other. */
#pragma once

#include "base/buf.h"
#include "base/tty/sequence.h"

enum {
    FILTER_MAX_HELD = 64 << 20, /* an image; what is longer is dropped */
};

struct filter_stage {
    struct sequence sequence;
    struct buf held;
};

/* Zero-initialized is the start of the output. */
struct filter {
    struct filter_stage outer;

    /* tmux and screen hand what is in a wrapper to their own terminal. */
    enum {
        WRAPPER_NONE,
        WRAPPER_TMUX,
        WRAPPER_SCREEN
    } wrapper, last_wrapper; /* the last, if nothing has followed it */
    bool escaped;
    struct filter_stage inner;
    struct buf unwrapped;
};

void filter_feed(struct filter *filter, struct cursor output, struct buf *out);

/* An unfinished sequence is dropped, or the next run's output could complete it. */
void filter_free(struct filter *filter);
