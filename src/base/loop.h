/* libevent, on the terms of base/alloc.h. */
#pragma once

#include <event2/event.h>

#include "base/alloc.h"

allocates static inline struct event *loop_event(struct event_base *loop, int fd, short what,
                                                 event_callback_fn callback, void *owner)
{
    struct event *event = event_new(loop, fd, what, callback, owner);
    if (!event)
        abort();
    return event;
}

allocates static inline struct event *loop_timer(struct event_base *loop,
                                                 event_callback_fn callback, void *owner)
{
    return loop_event(loop, -1, 0, callback, owner);
}

/* Starts or restarts a timer, or the time-out of another event. */
static inline void loop_after(struct event *event, long ms)
{
    event_add(event, &(struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 });
}

static inline void loop_drop(struct event **event)
{
    if (*event)
        event_free(move_ptr(event));
}

/* The same for an event that owns its descriptor. */
static inline void loop_close(struct event **event)
{
    scoped_fd int fd = *event ? event_get_fd(*event) : -1;
    loop_drop(event);
}
