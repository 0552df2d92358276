/* What a workload has done to the terminal, as far as it takes to put a word in between its output,
 * or to borrow the screen and give it back. The workload can mislead this, so only looks depend on
 * it. */
#pragma once

#include "base/buf.h"
#include "base/tty/sequence.h"

/* Zero-initialized is an untouched terminal. */
struct display {
    struct sequence sequence;
    bool alternate;
    bool mid_line;
    unsigned top, bottom; /* of the scrolling region; 0 for the screen's edge */
};

void display_feed(struct display *screen, struct cursor output);

/* The same for a file or a pipe, where only the end of the last line matters. */
void display_feed_tail(struct display *screen, struct cursor output);

/* Whether the output so far ends with a whole character or sequence. */
static inline bool display_is_at_rest(const struct display *screen)
{
    return screen->sequence.in == IN_NOTHING;
}

/* Append what leaves a plain screen to draw on, whatever the workload has done; and what undoes
 * that. The alternate screen has no other beneath it, so its program must then draw it again. */
void display_borrow(const struct display *screen, struct buf *out);
void display_give_back(const struct display *screen, struct buf *out);
