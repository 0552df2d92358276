#include "cli/input.h"

#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/stream.h"
#include "cli/brief.h"
#include "cli/terminal.h"

enum {
    CHUNK = 64 << 10,
    TERMINAL_BUFFER = 4096, /* what the kernel's line discipline holds */
    LOOK_AGAIN_MS = 100,
    PREFIX_PATIENCE_MS = 1000, /* then Ctrl-] is the workload's: editors have a use for it */
    DETACH_KEY = 'd',
    PANEL_KEY = 'a',
};

static void send_bytes(struct input *input, const char *data, size_t len)
{
    if (len > 0)
        wire_queue(input->wire, STREAM_INPUT, (struct cursor){ data, len }, NULL, 0);
    input->unacknowledged += len;
}

static void send_end(struct input *input)
{
    wire_queue(input->wire, STREAM_INPUT_END, NO_BODY, NULL, 0);
    input->ended = true;
}

static void send_keys(struct input *input, const char *keys, size_t len)
{
    scoped_buf struct buf passed = { 0 };
    char commands[3] = "", *end = commands;
    if (input->can_detach)
        *end++ = DETACH_KEY;
    if (input->has_panel)
        *end++ = PANEL_KEY;
    keyboard_note_time(&input->keyboard, clock_ms(CLOCK_MONOTONIC));
    char command =
        keyboard_filter(&input->keyboard, (struct cursor){ keys, len }, commands, &passed);
    input->detached |= command == DETACH_KEY;
    input->wants_panel |= command == PANEL_KEY;
    send_bytes(input, passed.data, passed.len);
}

static void time_prefix(struct input *input, int *timeout_ms)
{
    if (input->keyboard.held_len == 0 || input->can_detach)
        return;
    int64_t left = input->keyboard.last_ms + PREFIX_PATIENCE_MS - clock_ms(CLOCK_MONOTONIC);
    scoped_buf struct buf passed = { 0 };
    if (left > 0)
        *timeout_ms = (int)left;
    else
        keyboard_let_go(&input->keyboard, &passed);
    send_bytes(input, passed.data, passed.len);
}

/* Less what a held-back key and an end-of-file character may add. */
static size_t window_left(const struct input *input)
{
    return STREAM_INPUT_WINDOW -
           MIN(input->unacknowledged + KEYBOARD_MAX_HELD + 1, STREAM_INPUT_WINDOW);
}

/* `modes` are the terminal's present ones. */
static void relay_keys(struct input *input, const struct termios *modes)
{
    char keys[TERMINAL_BUFFER];
    ssize_t got = brief_read(input->fd, keys, sizeof keys);
    if (got < 0) {
        input->yielding = errno != EAGAIN;
        return;
    }
    send_keys(input, keys, (size_t)got);
    input->interrupted = got > 0 && terminal_is_raw() && (cc_t)keys[got - 1] == modes->c_cc[VINTR];
    if (!(modes->c_lflag & ICANON) || (got > 0 && keys[got - 1] == '\n'))
        return;
    /* A line without its newline was ended by Ctrl-D, which our terminal has swallowed. */
    if (input->to_terminal)
        send_bytes(input, (const char *)&modes->c_cc[VEOF], 1);
    else if (got == 0)
        send_end(input);
}

static bool has_line_waiting(const struct input *input, struct termios *modes)
{
    struct pollfd ready = { .fd = input->fd, .events = POLLIN };
    return poll(&ready, 1, 0) == 1 && ready.revents == POLLIN && tcgetattr(input->fd, modes) == 0 &&
           (modes->c_lflag & ICANON);
}

/* Lines that were typed ahead are read first: leaving canonical mode turns a Ctrl-D into a NUL. */
void input_claim_terminal(struct input *input)
{
    if (!input->interactive || !terminal_in_foreground(input->fd))
        return;
    struct termios modes;
    while (!input->yielding && window_left(input) >= TERMINAL_BUFFER &&
           has_line_waiting(input, &modes))
        relay_keys(input, &modes);
    terminal_make_raw(input->fd, false);
}

int input_prepare(struct input *input, int *timeout_ms)
{
    if (input->ended || input->kind == INPUT_PASSED)
        return -1;
    time_prefix(input, timeout_ms);
    if (input->kind == INPUT_TERMINAL && !terminal_is_raw()) {
        /* No signal tells a running job that `fg` has given it the terminal. */
        if (input->yielding || !terminal_in_foreground(input->fd)) {
            input->yielding = false;
            *timeout_ms = LOOK_AGAIN_MS;
            return -1;
        }
        input_claim_terminal(input);
    }
    return window_left(input) >= TERMINAL_BUFFER ? input->fd : -1;
}

/* Further down the pipeline, a pager leaves canonical mode and a password prompt turns echo off.
 * What is typed for them must not reach the sandbox. */
static bool is_our_turn(const struct input *input, const struct termios *modes)
{
    tcflag_t ordinary = input->in_pipeline ? ICANON | ECHO : ICANON;
    return (modes->c_lflag & ordinary) == ordinary && terminal_in_foreground(input->fd);
}

static void relay_terminal(struct input *input, bool hung_up)
{
    struct termios modes;
    if (hung_up || tcgetattr(input->fd, &modes) < 0) {
        /* Losing the window that one attached from is no reason to end the process's input. */
        if (input->can_detach)
            input->detached = true;
        else
            send_end(input);
    } else if (terminal_is_raw() || is_our_turn(input, &modes)) {
        relay_keys(input, &modes);
    } else {
        input->yielding = true;
    }
}

void input_relay(struct input *input, bool hung_up)
{
    static char chunk[CHUNK]; /* off the stack, whose probes would touch every page */
    if (input->kind == INPUT_TERMINAL) {
        relay_terminal(input, hung_up);
        return;
    }
    size_t room = MIN(sizeof chunk, window_left(input));
    ssize_t got = input->kind == INPUT_FILE ? read(input->fd, chunk, room)
                                            : brief_read(input->fd, chunk, room);
    if (got > 0) {
        send_bytes(input, chunk, (size_t)got);
    } else if (got == 0 || errno != EAGAIN) {
        /* nohup leaves an input that cannot be read, and most commands never notice. */
        if (got < 0 && input->kind == INPUT_FILE && errno != EBADF)
            input->failure = errno;
        send_end(input);
    }
}

void input_put_back(const struct input *input, size_t unread)
{
    size_t unused = input->unacknowledged + unread;
    if (input->kind == INPUT_FILE && unused > 0)
        lseek(input->fd, -(off_t)unused, SEEK_CUR);
}
