/* Large pipes for splice(), lent to a connection only while bytes are in them.
 *
 * A pipe's capacity counts against its user (pipe-user-pages-soft in pipe(7)), and past that limit
 * every program of that user gets tiny pipes. So there are few, and they are closed when idle. */
#pragma once

#include "base/loop.h"

enum {
    PIPES_MAX = 4,
    PIPES_CAPACITY = 1 << 20,
};

struct pipe_ends {
    int read, write;
};

/* Set `loop` and zero the rest. */
struct pipes {
    struct event_base *loop;
    struct event *sweep;
    struct pipe_ends spare[PIPES_MAX];
    size_t spare_count, lent_count;
};

/* False if none is to be had; the caller then copies. */
must_check bool pipes_borrow(struct pipes *pipes, struct pipe_ends *ret);
void pipes_return(struct pipes *pipes, struct pipe_ends ends, bool empty);
void pipes_close(struct pipes *pipes);
