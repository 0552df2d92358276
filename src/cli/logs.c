/* The commands that print a sandbox's records as they arrive. */
#include <string.h>

#include "base/file.h"
#include "base/stream.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"

enum {
    LONGEST_COLOUR = 64,
    LONGEST_CHARACTER = 4,
};

/* Kept output goes to a pipe or file byte for byte. A terminal gets text and colours only: replayed
 * there, a query would be answered into the shell's input, and cursor movement could hide lines. */
struct replay {
    int fd;
    bool to_terminal;
    struct buf held; /* the start of a character or colour that the next frame completes */
};

/* The length of the SGR sequence that `text` starts with, or 0. Past `len` if it is unfinished. */
static size_t colour_length(const char *text, size_t len)
{
    if (text[0] != '\033' || (len > 1 && text[1] != '['))
        return 0;
    size_t end = len > 1 ? 2 + strspn(text + 2, "0123456789;:") : 1;
    return end < LONGEST_COLOUR && (end == len || text[end] == 'm') ? end + 1 : 0;
}

static void add_tamed(struct buf *out, struct buf *held, bool more_to_come)
{
    while (held->len > 0) {
        uint32_t point;
        size_t colour = colour_length(held->data, held->len);
        size_t size = text_utf8_char(held->data, held->len, &point);
        bool cut_character = size == 0 && held->len < LONGEST_CHARACTER;
        if (more_to_come && (colour > held->len || cut_character))
            return;
        size = size ?: 1;
        if (colour > 0 && colour <= held->len)
            buf_add(out, held->data, size = colour);
        else if (held->data[0] && strchr("\n\r\t", held->data[0]))
            buf_add(out, held->data, size);
        else
            text_escape(out, held->data, size);
        buf_consume(held, size);
    }
}

static bool replay_bytes(struct replay *replay, struct cursor bytes, bool more_to_come)
{
    if (!replay->to_terminal)
        return file_write_fd(replay->fd, bytes.data, bytes.len);
    scoped_buf struct buf tamed = { 0 };
    buf_add(&replay->held, bytes.data, bytes.len);
    add_tamed(&tamed, &replay->held, more_to_come);
    if (!more_to_come)
        buf_free(&replay->held);
    return file_write_fd(replay->fd, tamed.data, tamed.len);
}

static bool replay_frames(struct wire *wire, struct error *err)
{
    struct replay out = { STDOUT_FILENO, isatty(STDOUT_FILENO) };
    struct replay errors = { STDERR_FILENO, isatty(STDERR_FILENO) };
    bool written = true;
    for (struct frame frame; written && wire_wait(wire, &frame); frame_close(&frame)) {
        if (frame.type == STREAM_STDOUT || frame.type == STREAM_TERMINAL)
            written = replay_bytes(&out, frame.body, true);
        else if (frame.type == STREAM_STDERR)
            written = replay_bytes(&errors, frame.body, true);
    }
    written &= replay_bytes(&out, NO_BODY, false);
    written &= replay_bytes(&errors, NO_BODY, false);
    if (written)
        return true;
    error_set_errno(err, "output_failed", "cannot write the sandbox's output");
    return fail_hint(err, "check where it is redirected");
}

int command_logs(const struct args *args)
{
    struct error err;
    scoped_wire struct wire wire = { .fd = -1 };
    struct call call = { "GET", args->operands.items[0], args->follow ? "/logs?follow" : "/logs" };
    if (!call_open(&call, &wire, &err) || !replay_frames(&wire, &err))
        return report_error(&err, args->json);
    return 0;
}

int command_audit(const struct args *args)
{
    struct error err;
    scoped_wire struct wire wire = { .fd = -1 };
    struct call call = { "GET", args->operands.items[0],
                         args->follow ? "/audit?follow" : "/audit" };
    if (!call_open(&call, &wire, &err))
        return report_error(&err, args->json);
    do {
        const char *last = memrchr(wire.in.data, '\n', wire.in.len);
        size_t whole_lines = last ? (size_t)(last + 1 - wire.in.data) : 0;
        report_json_lines((struct cursor){ wire.in.data, whole_lines });
        buf_consume(&wire.in, whole_lines);
    } while (wire_fill(&wire));
    return 0;
}
