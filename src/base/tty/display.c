#include "base/tty/display.h"

#include <sys/param.h>

static void note_control(struct display *screen)
{
    char final = screen->sequence.text[screen->sequence.len - 1];
    if (final != 'r' && final != 'h' && final != 'l')
        return;
    struct control control = sequence_control(&screen->sequence);
    if (control.final == 'r' && !control.marker) {
        screen->top = control.parameters[0].value;
        screen->bottom = control.parameters[1].value;
    }
    if (control.marker != '?' || (control.final != 'h' && control.final != 'l'))
        return;
    for (size_t i = 0; i < control.count; i++) {
        unsigned mode = control.parameters[i].value;
        if (mode == 47 || mode == 1047 || mode == 1049)
            screen->alternate = control.final == 'h';
    }
}

void display_feed(struct display *screen, struct cursor output)
{
    for (size_t i = 0; i < output.len; i++) {
        char byte = output.data[i];
        enum sequence_kind kind = display_is_at_rest(screen) && byte >= ' ' && byte <= '~'
                                      ? SEQUENCE_CHARACTER
                                      : sequence_feed(&screen->sequence, byte);
        if (kind == SEQUENCE_CHARACTER)
            screen->mid_line = byte != '\n';
        else if (kind == SEQUENCE_CONTROL)
            note_control(screen);
        else if (kind == SEQUENCE_ESCAPE && screen->sequence.text[1] == 'c') /* a full reset */
            *screen = (struct display){ 0 };
    }
}

void display_feed_tail(struct display *screen, struct cursor output)
{
    const char *newline = output.len > 0 ? memrchr(output.data, '\n', output.len) : NULL;
    size_t skipped = MAX(newline ? (size_t)(newline - output.data) : 0,
                         output.len - MIN(output.len, SEQUENCE_KEPT));
    if (cursor_skip(&output, skipped) && (newline || skipped > 0))
        *screen = (struct display){ .mid_line = true };
    display_feed(screen, output);
}

void display_borrow(const struct display *screen, struct buf *out)
{
    /* Out of any sequence, string, printer mode, Tektronix mode and VT52 mode; answers in 7 bits;
     * and an end to a synchronized update, behind which the screen would stand still. */
    buf_add_text(out, "\30\33\\\33[4i\33\3\30\33<\33 F\33[?2026l");
    /* Both save the cursor, with its colours, character sets and origin mode. */
    buf_add_text(out, screen->alternate ? "\0337" : "\0337\33[?1049h");
    /* No margins, no colours, and ASCII. */
    buf_add_text(out, "\33[?69l\33[?6l\33[r\33[m\33(B\17");
}

void display_give_back(const struct display *screen, struct buf *out)
{
    buf_add_text(out, screen->alternate ? "\33[2J" : "\33[?1049l");
    if (screen->bottom > 0)
        buf_printf(out, "\33[%u;%ur", screen->top, screen->bottom);
    else if (screen->top > 0)
        buf_printf(out, "\33[%ur", screen->top);
    buf_add_text(out, "\0338");
    if (!display_is_at_rest(screen)) /* the rest of it comes next */
        buf_add(out, screen->sequence.text, screen->sequence.len);
}
