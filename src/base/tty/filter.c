#include "base/tty/filter.h"

#include <ctype.h>

#include "base/text.h"
#include "base/tty/harmless.h"

#define DCS "\33P"
#define ST "\33\\"

enum {
    DEL = 0x7f,
    SCREEN_PIECE = 128,
    SCREEN_MAX_PIECE = 760, /* screen gives up on a string of 768 bytes */
};

static void stage_reset(struct filter_stage *stage)
{
    stage->sequence.in = IN_NOTHING;
    buf_consume(&stage->held, stage->held.len);
}

/* DCS, SOS, CSI, OSC, PM and APC in eight bits. */
static bool is_introducer(uint8_t byte)
{
    return byte == 0x90 || byte == 0x98 || byte == 0x9b || (byte >= 0x9d && byte <= 0x9f);
}

static void add_character(struct buf *out, struct cursor bytes)
{
    bool sound = text_utf8_len(bytes.data, bytes.len) > 0 && (uint8_t)bytes.data[0] != 0xc2;
    for (size_t i = 0; i < bytes.len; i++)
        buf_add(out, sound || !is_introducer((uint8_t)bytes.data[i]) ? bytes.data + i : "?", 1);
}

/* The Linux console's palette commands have no terminator, for which other terminals would wait. */
static bool is_palette(struct cursor held)
{
    return cursor_is(held, "\33]R") ||
           (cursor_take(&held, "\33]P") && held.len == strlen("nrrggbb") &&
            strspn(held.data, "0123456789abcdefABCDEF") == held.len);
}

/* Whether it takes effect in the middle of a sequence, which then goes on. */
static bool interrupts(const struct sequence *sequence, uint8_t byte)
{
    return (sequence->in == IN_ESCAPE || sequence->in == IN_CONTROL) &&
           (byte == DEL || (byte < ' ' && byte != ESC && byte != CAN && byte != SUB));
}

static void stage_feed(struct filter_stage *stage, char byte, struct buf *out)
{
    struct sequence *sequence = &stage->sequence;
    struct buf *held = &stage->held;
    if (sequence->in == IN_STRING_END && byte != '\\') { /* the string was cut short */
        stage_reset(stage);
        stage_feed(stage, ESC, out);
    }
    if (interrupts(sequence, (uint8_t)byte)) {
        buf_add(out, &byte, 1);
        return;
    }
    bool in_character = sequence->in == IN_CHARACTER;
    enum sequence_kind kind = sequence_feed(sequence, byte);
    if (sequence->len == 1) {
        if (in_character)
            add_character(out, buf_view(held));
        buf_consume(held, held->len);
    }
    if (held->len < FILTER_MAX_HELD)
        buf_add(held, &byte, 1);
    if (kind == SEQUENCE_UNFINISHED && !is_palette(buf_view(held)))
        return;

    bool is_string = held->len > 1 && strchr("]P_", held->data[1]);
    if (held->data[0] != ESC)
        add_character(out, buf_view(held));
    else if (kind == SEQUENCE_UNFINISHED)
        buf_printf(out, "%s" ST, held->data);
    else if ((kind != SEQUENCE_OTHER || is_string) && harmless_sequence(buf_view(held)))
        buf_add(out, held->data, held->len);
    stage_reset(stage);
}

/* tmux's passthrough, with each ESC doubled. It must be harmless under screen too, which would take
 * an inner ST for the wrapper's end and send its terminal half of that ST. So the wrapper ends
 * there, and a second one, which only screen passes on, has the other half. */
static void wrap_for_tmux(struct cursor rest, struct buf *out)
{
    while (rest.len > 0) {
        bool ended = false;
        buf_add_text(out, DCS "tmux;");
        for (uint8_t byte; !(ended = cursor_take(&rest, ST)) && cursor_u8(&rest, &byte);) {
            buf_add(out, "\33", byte == ESC);
            buf_add(out, &byte, 1);
        }
        buf_add_text(out, ended ? "\33" ST ST DCS "\\" ST : ST);
    }
}

/* screen's passthrough, for one OSC that ends with BEL, in pieces that screen can hold. Each piece
 * after the first starts with a capital letter, which no terminal takes for a DCS command. */
static void wrap_for_screen(struct cursor rest, struct buf *out)
{
    scoped_buf struct buf pieces = { 0 };
    if (!cursor_starts_with(rest, "\33]") ||
        memchr(rest.data, '\a', rest.len) != rest.data + rest.len - 1 ||
        memchr(rest.data + 1, ESC, rest.len - 1))
        return;
    while (rest.len > 0) {
        size_t len = 0;
        while (len < rest.len && (len < SCREEN_PIECE || !isupper((uint8_t)rest.data[len])))
            len++;
        struct cursor piece;
        if (len > SCREEN_MAX_PIECE || !cursor_slice(&rest, len, &piece))
            return;
        buf_printf(&pieces, DCS "%.*s" ST, (int)piece.len, piece.data);
    }
    buf_add(out, pieces.data, pieces.len);
}

static void leave_wrapper(struct filter *filter, bool properly, struct buf *out)
{
    if (properly && filter->unwrapped.len > 0)
        (filter->wrapper == WRAPPER_TMUX ? wrap_for_tmux
                                         : wrap_for_screen)(buf_view(&filter->unwrapped), out);
    buf_free(&filter->unwrapped);
    filter->last_wrapper = properly ? filter->wrapper : WRAPPER_NONE;
    filter->wrapper = WRAPPER_NONE;
}

static void feed_wrapped(struct filter *filter, char byte, struct buf *out)
{
    bool escaped = filter->escaped;
    filter->escaped = byte == ESC && !escaped;
    if (filter->escaped)
        return;
    if (escaped && byte == '\\') {
        leave_wrapper(filter, true, out);
    } else if (escaped && (byte != ESC || filter->wrapper == WRAPPER_SCREEN)) {
        leave_wrapper(filter, false, out);
        stage_feed(&filter->outer, ESC, out);
        stage_feed(&filter->outer, byte, out);
    } else if (byte == CAN || byte == SUB || filter->unwrapped.len > FILTER_MAX_HELD) {
        leave_wrapper(filter, false, out);
    } else {
        stage_feed(&filter->inner, byte, &filter->unwrapped);
    }
}

/* A long sequence may be spread over wrappers that follow one another. */
static bool enter_wrapper(struct filter *filter, char next)
{
    struct cursor held = buf_view(&filter->outer.held);
    if (!cursor_take(&held, DCS))
        return false;
    bool goes_on = filter->inner.sequence.in != IN_NOTHING;
    bool starts = cursor_is(held, "\33") && next == ']';
    if (cursor_is(held, "tmux;"))
        filter->wrapper = WRAPPER_TMUX;
    else if (starts || (goes_on && filter->last_wrapper == WRAPPER_SCREEN))
        filter->wrapper = WRAPPER_SCREEN;
    else
        return false;
    if (starts || filter->wrapper != filter->last_wrapper)
        stage_reset(&filter->inner);
    if (starts)
        stage_feed(&filter->inner, ESC, &filter->unwrapped);
    stage_reset(&filter->outer);
    return true;
}

static size_t plain_length(struct cursor text)
{
    size_t len = 0;
    while (len < text.len && text.data[len] != ESC && (uint8_t)text.data[len] < 0x80)
        len++;
    return len;
}

/* Takes a run of plain text, or else one byte. */
static void feed_outer(struct filter *filter, struct cursor *output, struct buf *out)
{
    size_t plain = filter->outer.sequence.in == IN_NOTHING ? plain_length(*output) : 0;
    if (plain)
        buf_add(out, output->data, plain);
    else
        stage_feed(&filter->outer, output->data[0], out);
    (void)!cursor_skip(output, plain ?: 1);
    if (filter->outer.sequence.in == IN_NOTHING)
        filter->last_wrapper = WRAPPER_NONE;
}

void filter_feed(struct filter *filter, struct cursor output, struct buf *out)
{
    for (uint8_t byte; output.len > 0;) {
        if (!filter->wrapper && !enter_wrapper(filter, output.data[0]))
            feed_outer(filter, &output, out);
        else if (cursor_u8(&output, &byte))
            feed_wrapped(filter, (char)byte, out);
    }
}

void filter_free(struct filter *filter)
{
    buf_free(&filter->outer.held);
    buf_free(&filter->inner.held);
    buf_free(&filter->unwrapped);
}
