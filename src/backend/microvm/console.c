#include "backend/microvm/console.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "backend/microvm/guest.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/text.h"

enum {
    LINE_MAX_BYTES = 1024,
    LOG_MAX_BYTES = 16 << 10, /* for each guest */
    CLOCK_PERIOD_MS = 5000,
};

static void take_line(struct console *console, struct cursor line)
{
    line = cursor_trimmed(line);
    if (cursor_is(line, GUEST_READY)) {
        console->ready = true;
        return;
    }
    if (line.len == 0 || console->logged >= LOG_MAX_BYTES)
        return;
    scoped_buf struct buf text = { 0 };
    text_escape(&text, line.data, line.len);
    if (console->logged == 0)
        snprintf(console->first_words, sizeof console->first_words, "%s", text.data);
    console->logged += strlen(console->id) + text.len;
    fprintf(stderr, "microvm %s: %s\n", console->id, text.data);
}

/* False once the guest has gone, or the stream has been closed. */
static bool listen_for(struct console *console, int timeout_ms)
{
    struct pollfd events[] = { { console->fd, POLLIN }, { STDIN_FILENO, POLLRDHUP } };
    if (poll(events, ARRAY_LEN(events), timeout_ms) < 0 || events[1].revents)
        return false;
    if (!events[0].revents)
        return true;
    ssize_t got = read(console->fd, buf_reserve(&console->unread, LINE_MAX_BYTES), LINE_MAX_BYTES);
    if (got <= 0)
        return false;
    buf_commit(&console->unread, (size_t)got);
    struct cursor rest = { console->unread.data, console->unread.len }, line;
    while (cursor_until(&rest, '\n', &line) || cursor_slice(&rest, LINE_MAX_BYTES, &line))
        take_line(console, line);
    buf_consume(&console->unread, console->unread.len - rest.len);
    return true;
}

bool console_await_guest(struct console *console, struct error *err)
{
    while (!console->ready) {
        if (listen_for(console, -1))
            continue;
        error_set(err, "driver_failed", "the guest did not start: %s",
                  console->logged ? console->first_words : "it gave no reason");
        return fail_hint(err, "the node's log has all that it said; docs/drivers.md has what the "
                              "kernel and QEMU must offer");
    }
    return true;
}

/* The guest's clock stands still while the host sleeps. One that does not read misses a turn. */
static void tell_time(const struct console *console)
{
    char line[32];
    int len = snprintf(line, sizeof line, "%" PRId64 "\n", clock_ms(CLOCK_REALTIME));
    send(console->fd, line, (size_t)len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void console_attend(struct console *console)
{
    int64_t due = 0, now;
    do {
        now = clock_ms(CLOCK_MONOTONIC);
        if (now >= due) {
            tell_time(console);
            due = now + CLOCK_PERIOD_MS;
        }
    } while (listen_for(console, (int)(due - now)));
}

void console_close(struct console *console)
{
    close_fd(&console->fd);
    buf_free(&console->unread);
}
