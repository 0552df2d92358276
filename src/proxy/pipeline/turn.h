/* What the pipeline's connections share from one turn of the event loop to the next: work that is
 * put off until the turn's end, coarse time-outs, and buffers. None of it costs a system call. */
#pragma once

#include <sys/queue.h>

#include "base/buf.h"
#include "base/loop.h"

enum {
    TURN_READ_SIZE = 256 << 10,
    TURN_CLEAR_SIZE = TURN_READ_SIZE + (32 << 10), /* with the rest of a record begun earlier */
    TURN_MAX_SPARES = 64,
};

/* Set `run` and `owner`, and zero the rest. */
struct task {
    void (*run)(void *owner);
    void *owner;
    bool queued;
    TAILQ_ENTRY(task) link;
};

/* Runs its task after so many seconds, or up to one more. */
struct alarm {
    struct task task;
    unsigned ticks;
    LIST_ENTRY(alarm) link;
};

struct turn {
    struct event_base *loop;
    struct event *end, *tick;
    bool ending, ticking, busy;
    TAILQ_HEAD(, task) tasks;
    LIST_HEAD(, alarm) alarms;
    char *scratch;
    struct buf spares[TURN_MAX_SPARES];
    size_t spare_count, spare_bytes;
};

void turn_init(struct turn *turn, struct event_base *loop);
void turn_close(struct turn *turn);

/* Tasks run in order, once each, after every socket that was ready has been read. */
void turn_defer(struct turn *turn, struct task *task);
void turn_cancel(struct turn *turn, struct task *task);

/* Zero seconds turns it off. */
void turn_set_alarm(struct turn *turn, struct alarm *alarm, unsigned seconds);

/* TURN_READ_SIZE bytes and then TURN_CLEAR_SIZE, until the caller returns to the loop. */
char *turn_scratch(struct turn *turn);

/* Gives an empty buffer some room that was used before, and takes it back. All spare room is freed
 * after a second of quiet. */
void turn_lend(struct turn *turn, struct buf *buf);
void turn_reclaim(struct turn *turn, struct buf *buf);
