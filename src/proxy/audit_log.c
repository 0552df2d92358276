#include "proxy/audit_log.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "proxy/audit.h"

enum {
    MAX_REPEATS = 32,
    REFILL_MS = 1000,
    MAX_KEPT_BATCH = 256 << 10,
};

/* A recent refusal, with a bucket that holds AUDIT_BURST events and gains one each REFILL_MS. */
struct repeat {
    struct buf event;
    size_t key_len;
    int64_t seen_ms;
    int64_t full_ms; /* when the bucket will be full again */
    uint64_t owed;   /* refusals that no line counts yet */
};

uint64_t audit_log_next_sequence(struct audit_log *log)
{
    return segments_head(&log->files).sequence + 1;
}

static bool append(struct audit_log *log, const struct buf *events)
{
    return segments_append(&log->files, buf_view(events), log->notice, log->owner);
}

void audit_log_end_event(struct buf *batch)
{
    chain_put_time(batch);
    buf_add_text(batch, "\n");
}

bool audit_log_commit(struct audit_log *log)
{
    bool stored = log->batch.len == 0 || append(log, &log->batch);
    log->batch.len = 0;
    if (log->batch.capacity > MAX_KEPT_BATCH)
        buf_free(&log->batch);
    return stored;
}

/* Leaves `event` as it was. */
static bool store(struct audit_log *log, struct buf *event, uint64_t count)
{
    size_t open_len = event->len;
    if (count > 1) {
        buf_add_text(event, ",\"count\":");
        audit_put_number(event, count);
    }
    audit_log_end_event(event);
    bool stored = append(log, event);
    event->len = open_len;
    return stored;
}

bool audit_log_allowed(struct audit_log *log, struct buf *event)
{
    return store(log, event, 1);
}

/* Stores `event` once, with the count of the refusals that are owed. */
static void pay(struct audit_log *log, struct repeat *repeat, struct buf *event)
{
    if (repeat->owed > 0 && store(log, event, repeat->owed))
        repeat->owed = 0;
}

static void retire(struct audit_log *log, struct repeat *repeat)
{
    pay(log, repeat, &repeat->event);
    buf_free(&repeat->event);
    *repeat = (struct repeat){ 0 };
}

static struct repeat *find_repeat(struct audit_log *log, const struct buf *event, size_t key_len)
{
    if (!log->repeats)
        log->repeats = xcalloc(MAX_REPEATS, sizeof *log->repeats);
    struct repeat *oldest = log->repeats;
    for (struct repeat *repeat = log->repeats; repeat < log->repeats + MAX_REPEATS; repeat++) {
        if (repeat->key_len == key_len && memcmp(repeat->event.data, event->data, key_len) == 0)
            return repeat;
        if (repeat->seen_ms < oldest->seen_ms)
            oldest = repeat;
    }
    retire(log, oldest);
    buf_add(&oldest->event, event->data, event->len);
    oldest->key_len = key_len;
    return oldest;
}

void audit_log_refused(struct audit_log *log, struct buf *event, size_t key_len)
{
    struct repeat *repeat = find_repeat(log, event, key_len);
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    int64_t full = (repeat->full_ms > now ? repeat->full_ms : now) + REFILL_MS;
    repeat->seen_ms = now;
    repeat->owed++;
    if (full - now > (int64_t)AUDIT_BURST * REFILL_MS)
        return;
    repeat->full_ms = full;
    pay(log, repeat, event);
}

void audit_log_flush(struct audit_log *log)
{
    for (size_t i = 0; log->repeats && i < MAX_REPEATS; i++)
        retire(log, &log->repeats[i]);
    free(move_ptr(&log->repeats));
}

void audit_log_close(struct audit_log *log)
{
    audit_log_flush(log);
    buf_free(&log->batch);
    segments_close(&log->files);
}
