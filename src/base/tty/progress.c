#include "base/tty/progress.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/tty/look.h"
#include "base/wire.h"

enum {
    REDRAW_MS = 100,
    WIDEST_BAR = 30,
    NARROWEST_BAR = 8,
    MIB = 1 << 20,
};

static struct progress {
    const char *activity; /* NULL while there is nothing to show */
    enum progress_unit unit;
    uint64_t done, total;
    int64_t began_ms, due_ms;
    bool shown;
} current;

static bool in_foreground(void)
{
    pid_t group = tcgetpgrp(STDERR_FILENO);
    return group < 0 || group == getpgrp();
}

static void write_line(struct cursor text)
{
    scoped_buf struct buf line = { 0 };
    buf_printf(&line, "\r%.*s\33[K", (int)text.len, text.data);
    current.shown =
        in_foreground() && file_write_fd(STDERR_FILENO, line.data, line.len) && text.len > 0;
}

void progress_begin(const char *activity, enum progress_unit unit, int patience_ms)
{
    progress_end();
    if (!look_of(STDERR_FILENO).escapes)
        return;
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    current = (struct progress){ activity, unit, .began_ms = now, .due_ms = now + patience_ms };
}

void progress_erase(void)
{
    if (current.shown)
        write_line(cursor_of(""));
}

void progress_end(void)
{
    progress_erase();
    current.activity = NULL;
}

void progress_set(uint64_t done, uint64_t total)
{
    if (total > 0 && done >= total && current.shown)
        current.due_ms = 0; /* a bar that was seen is also seen to fill */
    current.done = done;
    current.total = total;
}

void progress_add(uint64_t done)
{
    current.done += done;
}

int progress_timeout(void)
{
    return current.activity ? REDRAW_MS : -1;
}

static double fraction(void)
{
    return (double)MIN(current.done, current.total) / (double)current.total;
}

static void add_amount(struct buf *out, int64_t now)
{
    bool bytes = current.unit == PROGRESS_BYTES;
    if (bytes && current.total > 0)
        buf_printf(out, " %3d%% of %.1f MiB", (int)(fraction() * 100), (double)current.total / MIB);
    else if (bytes)
        buf_printf(out, " %.1f MiB", (double)current.done / MIB);
    else if (current.total > 0)
        buf_printf(out, " %" PRIu64 " of %" PRIu64, current.done, current.total);
    if (!bytes || current.total == 0)
        buf_printf(out, " (%" PRId64 "s)", (now - current.began_ms) / 1000);
}

static void add_bar(struct buf *out, size_t room)
{
    if (current.total == 0 || room < NARROWEST_BAR + strlen(" []"))
        return;
    size_t width = MIN(room - strlen(" []"), WIDEST_BAR);
    size_t filled = (size_t)(fraction() * (double)width);
    buf_add_text(out, " [");
    for (size_t i = 0; i < width; i++)
        buf_add_text(out, i < filled ? "#" : " ");
    buf_add_text(out, "]");
}

void progress_draw(void)
{
    int64_t now = current.activity ? clock_ms(CLOCK_MONOTONIC) : 0;
    if (!current.activity || now < current.due_ms)
        return;
    current.due_ms = now + REDRAW_MS;
    scoped_buf struct buf label = { 0 }, amount = { 0 }, line = { 0 };
    buf_printf(&label, "cordon: %s", current.activity);
    add_amount(&amount, now);

    /* A line that reached the margin would fold, and only its end could be erased. */
    size_t columns = look_of(STDERR_FILENO).columns - 1;
    size_t room = columns - MIN(columns, amount.len);
    struct cursor rest = buf_view(&label), start = look_take_words(&rest, room);
    buf_add(&line, start.data, start.len);
    add_bar(&line, room - MIN(room, look_width(start)));
    buf_add(&line, amount.data, amount.len);
    rest = buf_view(&line);
    write_line(look_take(&rest, columns));
}

void progress_await(int fd, const sigset_t *mask)
{
    const struct timespec pause = { .tv_nsec = REDRAW_MS * 1000L * 1000 };
    while (current.activity && ppoll(&(struct pollfd){ fd, POLLIN }, 1, &pause, mask) == 0)
        progress_draw();
}
