#include "proxy/pipeline/turn.h"

enum {
    TICK_MS = 1000,
    MAX_SPARE_BYTES = 8 << 20,
};

static void on_end(int fd, short what, void *arg)
{
    struct turn *turn = arg;
    for (struct task *task; (task = TAILQ_FIRST(&turn->tasks));) {
        turn_cancel(turn, task);
        task->run(task->owner);
    }
    turn->ending = false;
}

static void free_spares(struct turn *turn)
{
    while (turn->spare_count > 0)
        buf_free(&turn->spares[--turn->spare_count]);
    turn->spare_bytes = 0;
    free(move_ptr(&turn->scratch));
}

static void keep_ticking(struct turn *turn)
{
    if (!turn->ticking)
        loop_after(turn->tick, TICK_MS);
    turn->ticking = true;
}

static void on_tick(int fd, short what, void *arg)
{
    struct turn *turn = arg;
    for (struct alarm *alarm = LIST_FIRST(&turn->alarms), *next; alarm; alarm = next) {
        next = LIST_NEXT(alarm, link);
        if (--alarm->ticks == 0) {
            LIST_REMOVE(alarm, link);
            turn_defer(turn, &alarm->task);
        }
    }
    turn->ticking = false;
    if (!turn->busy)
        free_spares(turn);
    if (turn->busy || !LIST_EMPTY(&turn->alarms))
        keep_ticking(turn);
    turn->busy = false;
}

void turn_init(struct turn *turn, struct event_base *loop)
{
    *turn = (struct turn){
        .loop = loop,
        .end = loop_timer(loop, on_end, turn),
        .tick = loop_timer(loop, on_tick, turn),
    };
    TAILQ_INIT(&turn->tasks);
}

void turn_close(struct turn *turn)
{
    loop_drop(&turn->end);
    loop_drop(&turn->tick);
    free_spares(turn);
}

void turn_defer(struct turn *turn, struct task *task)
{
    if (task->queued)
        return;
    task->queued = true;
    TAILQ_INSERT_TAIL(&turn->tasks, task, link);
    /* libevent puts this behind the events that are active already. */
    if (!turn->ending)
        event_active(turn->end, 0, 0);
    turn->ending = true;
}

void turn_cancel(struct turn *turn, struct task *task)
{
    if (task->queued)
        TAILQ_REMOVE(&turn->tasks, task, link);
    task->queued = false;
}

void turn_set_alarm(struct turn *turn, struct alarm *alarm, unsigned seconds)
{
    turn_cancel(turn, &alarm->task);
    if (alarm->ticks > 0)
        LIST_REMOVE(alarm, link);
    alarm->ticks = seconds > 0 ? seconds + 1 : 0;
    if (seconds > 0) {
        LIST_INSERT_HEAD(&turn->alarms, alarm, link);
        keep_ticking(turn);
    }
}

char *turn_scratch(struct turn *turn)
{
    if (!turn->scratch)
        turn->scratch = xreallocarray(NULL, TURN_READ_SIZE + TURN_CLEAR_SIZE, 1);
    turn->busy = true;
    keep_ticking(turn);
    return turn->scratch;
}

void turn_lend(struct turn *turn, struct buf *buf)
{
    if (buf->data || turn->spare_count == 0)
        return;
    *buf = turn->spares[--turn->spare_count];
    turn->spare_bytes -= buf->capacity + buf->consumed;
}

void turn_reclaim(struct turn *turn, struct buf *buf)
{
    size_t size = buf->capacity + buf->consumed;
    if (size == 0 || turn->spare_count == TURN_MAX_SPARES ||
        turn->spare_bytes + size > MAX_SPARE_BYTES) {
        buf_free(buf);
        return;
    }
    buf->len = 0;
    turn->spares[turn->spare_count++] = *buf;
    turn->spare_bytes += size;
    *buf = (struct buf){ 0 };
    turn->busy = true;
    keep_ticking(turn);
}
