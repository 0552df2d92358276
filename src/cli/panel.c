/* The workload has had this terminal, and may have made it type, or stop showing what it is sent.
 * So each drawing ends by asking where the cursor is, at places chosen by chance. A terminal
 * answers in order: once the right answers are in, it has shown the drawing, and whatever was typed
 * or asked for earlier is behind us. Even then a key decides only by itself and after a pause,
 * which a paste or a held key does not make. */
#include "cli/panel.h"

#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/brief.h"
#include "cli/panel_items.h"
#include "cli/terminal.h"

enum {
    MIN_ROWS = 12,
    MIN_COLUMNS = 40,
    MAX_LISTED = 6,
    CHROME_ROWS = 8, /* the title, two rules, two for an outcome, and three of keys */
    PROBES = 6,
    CODE_DIGITS = 4,
    ANSWER_PATIENCE_MS = 1500,
    PAUSE_MS = 400,
    PAUSE_AFTER_DECISION_MS = 750, /* longer than a held key takes to repeat */
    CONTROL_C = 3,
};

struct panel {
    const struct panel_terminal *terminal;
    struct terminal_size size;
    struct panel_items list;
    size_t selected;
    size_t page, pages; /* of the selected item, which are turned one at a time */
    struct buf outcome;
    bool closing, broken;

    struct terminal_size probes[PROBES];
    size_t proven;          /* probes answered rightly, in a row */
    char code[CODE_DIGITS]; /* for a terminal that does not answer: a person reads and types it */
    size_t typed;           /* of that */
    bool mute;
    int64_t drawn_ms, quiet_until_ms;
};

static int64_t now_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

static void insist_on_pause(struct panel *panel, int64_t ms)
{
    panel->quiet_until_ms = MAX(panel->quiet_until_ms, now_ms() + ms);
}

static uint32_t random_below(uint32_t limit)
{
    uint32_t number;
    if (getentropy(&number, sizeof number) < 0)
        abort();
    return number % limit;
}

static void show(struct panel *panel, const struct buf *bytes)
{
    panel->broken |= !file_write_fd(panel->terminal->out, bytes->data, bytes->len);
}

/* Drawing */

/* What surely fits in `columns`: no character is wider than two. */
static struct cursor take_row(struct cursor *text, size_t columns)
{
    size_t len = 0;
    for (size_t used = 0, step; len < text->len; len += step) {
        step = text_utf8_len(text->data + len, text->len - len) ?: 1;
        used += step > 1 ? 2 : 1;
        if (used > columns)
            break;
    }
    struct cursor row = { 0 };
    (void)!cursor_slice(text, len, &row);
    return row;
}

/* Draws as much of `text` as fits after `margin`, and takes that from it. */
static void put(const struct panel *panel, struct buf *out, size_t row, const char *margin,
                struct cursor *text)
{
    struct cursor part = take_row(text, panel->size.columns - 1 - strlen(margin));
    if (out) {
        buf_printf(out, "\33[%zuH%s", row, margin);
        buf_add(out, part.data, part.len);
    }
}

static void put_text(const struct panel *panel, struct buf *out, size_t row, size_t rows,
                     const char *margin, const char *text)
{
    struct cursor rest = cursor_of(text);
    for (size_t i = 0; i < rows && rest.len > 0; i++)
        put(panel, out, row + i, margin, &rest);
}

static void put_rule(const struct panel *panel, struct buf *out, size_t row)
{
    buf_printf(out, "\33[%zuH", row);
    for (uint32_t i = 1; i < panel->size.columns; i++)
        buf_add_text(out, "-");
}

/* Whole, over as many pages as it takes. Its margins keep the workload's text from passing for
 * ours, or for a line of its own. */
static void draw_item(struct panel *panel, struct buf *out, size_t first_row, size_t rows)
{
    size_t count = 0;
    strv_foreach (line, &panel->list.items[panel->selected].lines) {
        struct cursor rest = cursor_of(line);
        do {
            put(panel, count / rows == panel->page ? out : NULL, first_row + count % rows,
                rest.data == line ? "| " : "+     ", &rest);
            count++;
        } while (rest.len > 0);
    }
    panel->pages = (count + rows - 1) / rows;
}

static bool has_room(const struct panel *panel)
{
    return panel->size.rows >= MIN_ROWS && panel->size.columns >= MIN_COLUMNS;
}

static bool is_all_shown(const struct panel *panel)
{
    return has_room(panel) && panel->list.count > 0 && panel->page + 1 == panel->pages;
}

static void draw_keys(const struct panel *panel, struct buf *out)
{
    scoped_buf struct buf keys = { 0 };
    buf_add_text(&keys, "");
    if (panel->list.count > 0 && !is_all_shown(panel))
        buf_printf(&keys, "Page %zu of %zu. Space shows the next; decide on the last.",
                   panel->page + 1, panel->pages);
    else if (panel->list.count > 0 && panel->mute && panel->typed < CODE_DIGITS)
        buf_printf(&keys, "This terminal does not answer. To go on, type %.*s", CODE_DIGITS,
                   panel->code);
    else if (panel->list.count > 0)
        panel_item_describe_keys(&panel->list.items[panel->selected], &keys);
    put_text(panel, out, panel->size.rows - 4, 2, "", panel->outcome.data ?: "");
    put_text(panel, out, panel->size.rows - 2, 2, "", keys.data);
    put_text(panel, out, panel->size.rows, 1, "", "j/k select   r refresh   q back");
}

static void draw_list(struct panel *panel, struct buf *out)
{
    const struct panel_items *list = &panel->list;
    scoped_buf struct buf title = { 0 };
    buf_printf(&title, "Cordon: %zu waiting and %zu refused in ", list->asks,
               list->count - list->asks);
    text_escape(&title, list->sandbox, strlen(list->sandbox));
    buf_add_text(out, "\33[1m");
    put_text(panel, out, 1, 1, "", title.data);
    buf_add_text(out, "\33[m");

    size_t listed = MIN(list->count, MIN(MAX_LISTED, (panel->size.rows - CHROME_ROWS) / 3));
    size_t first = panel->selected < listed || !listed ? 0 : panel->selected + 1 - listed;
    for (size_t i = 0; i < listed; i++)
        put_text(panel, out, 2 + i, 1, first + i == panel->selected ? "> " : "  ",
                 list->items[first + i].lines.items[0]);
    put_rule(panel, out, 2 + listed);
    if (list->count > 0)
        draw_item(panel, out, 3 + listed, panel->size.rows - CHROME_ROWS - listed);
    put_rule(panel, out, panel->size.rows - 5);
    draw_keys(panel, out);
}

/* The last is the far corner: on a smaller screen than we think, something was cut off. */
static void add_probes(struct panel *panel, struct buf *out)
{
    for (size_t i = 0; i < PROBES; i++) {
        struct terminal_size *at = &panel->probes[i], size = panel->size;
        *at = i + 1 < PROBES ? (struct terminal_size){ 1 + random_below(size.rows),
                                                       1 + random_below(size.columns) }
                             : size;
        buf_printf(out, "\33[%u;%uH\33[6n", at->rows, at->columns);
    }
}

static void draw(struct panel *panel)
{
    scoped_buf struct buf out = { 0 };
    buf_add_text(&out, "\33[H\33[2J");
    if (has_room(panel))
        draw_list(panel, &out);
    else
        buf_add_text(&out, "Cordon: this window is too small. q goes back.");
    if (!panel->mute)
        add_probes(panel, &out);
    show(panel, &out);
    panel->proven = 0;
    panel->drawn_ms = now_ms();
    insist_on_pause(panel, PAUSE_MS);
}

/* Keys */

static bool is_on_screen(const struct panel *panel)
{
    return panel->mute ? panel->typed == CODE_DIGITS : panel->proven == PROBES;
}

static void load(struct panel *panel)
{
    struct error err;
    panel->selected = panel->page = 0;
    if (panel_items_load(&panel->list, &err))
        return;
    buf_consume(&panel->outcome, panel->outcome.len);
    text_escape(&panel->outcome, err.message, strlen(err.message));
}

static void decide(struct panel *panel, unsigned key)
{
    bool done;
    scoped_buf struct buf outcome = { 0 };
    if (!panel_item_decide(&panel->list, &panel->list.items[panel->selected], key, &done, &outcome))
        return;
    buf_consume(&panel->outcome, panel->outcome.len);
    buf_add(&panel->outcome, outcome.data, outcome.len);
    load(panel);
    insist_on_pause(panel, PAUSE_AFTER_DECISION_MS);
    panel->closing = done && panel->list.asks == 0;
    if (!panel->closing)
        draw(panel);
}

/* False if it is not a key for that. */
static bool move(struct panel *panel, unsigned key)
{
    size_t count = MAX(panel->list.count, 1);
    bool down = key == 'j' || key == KEY_DOWN, up = key == 'k' || key == KEY_UP;
    if (down || up) {
        panel->selected = (panel->selected + (down ? 1 : count - 1)) % count;
        panel->page = 0;
    } else if (key == ' ' && is_on_screen(panel)) {
        panel->page = panel->page + 1 < panel->pages ? panel->page + 1 : 0;
    } else if (key == 'r') {
        load(panel);
    } else {
        return false;
    }
    draw(panel);
    return true;
}

static void say_too_soon(struct panel *panel)
{
    scoped_buf struct buf out = { 0 };
    buf_printf(&out, "\33[%uH\33[2K", panel->size.rows - 3);
    put_text(panel, &out, panel->size.rows - 3, 1, "", "Too soon: pause, then press it again.");
    show(panel, &out);
}

/* `alone`: nothing else was typed in the same read. */
static void take_key(struct panel *panel, struct stroke stroke, bool alone)
{
    bool deliberate = alone && !stroke.repeated && now_ms() >= panel->quiet_until_ms;
    insist_on_pause(panel, PAUSE_MS);
    keyboard_hide(panel->terminal->keyboard, stroke.key);
    if (stroke.key == 'q' || stroke.key == KEY_ESCAPE || stroke.key == CONTROL_C) {
        panel->closing = true;
    } else if (panel->mute && panel->typed < CODE_DIGITS && stroke.key >= '0' &&
               stroke.key <= '9') {
        /* A wrong digit closes the panel, so the code cannot be found by trying. */
        panel->closing = stroke.key != (unsigned)panel->code[panel->typed++];
        if (panel->typed == CODE_DIGITS && !panel->closing)
            draw(panel);
    } else if (!move(panel, stroke.key) && is_on_screen(panel) && is_all_shown(panel)) {
        if (deliberate)
            decide(panel, stroke.key);
        else
            say_too_soon(panel);
    }
}

static void take_position(struct panel *panel, struct stroke stroke)
{
    if (panel->proven == PROBES)
        return;
    struct terminal_size next = panel->probes[panel->proven], first = panel->probes[0];
    if (stroke.row == next.rows && stroke.column == next.columns)
        panel->proven++;
    else
        panel->proven = stroke.row == first.rows && stroke.column == first.columns;
    if (panel->proven == PROBES)
        insist_on_pause(panel, PAUSE_MS);
}

static void read_input(struct panel *panel)
{
    char bytes[4096];
    struct keyboard *keyboard = panel->terminal->keyboard;
    ssize_t got = brief_read(panel->terminal->in, bytes, sizeof bytes);
    panel->broken |= got == 0 || (got < 0 && errno != EAGAIN);
    keyboard_note_time(keyboard, now_ms());
    struct stroke keys[8];
    size_t count = 0;
    bool was_on_screen = is_on_screen(panel);
    for (ssize_t i = 0; i < got; i++) {
        struct stroke stroke = keyboard_feed(keyboard, bytes[i]);
        if (stroke.kind == STROKE_POSITION)
            take_position(panel, stroke);
        else if (stroke.kind == STROKE_KEY && count < ARRAY_LEN(keys))
            keys[count++] = stroke;
    }
    if (got == 1 && bytes[0] == KEY_ESCAPE && was_on_screen) /* and no answer's first byte */
        panel->closing = true;
    for (size_t i = 0; i < count && !panel->closing; i++)
        take_key(panel, keys[i], count == 1 && was_on_screen);
}

static void give_up_on_answers(struct panel *panel)
{
    panel->mute = true;
    for (size_t i = 0; i < CODE_DIGITS; i++)
        panel->code[i] = (char)('0' + random_below(10));
    if (!panel->closing)
        draw(panel);
}

/* Also on closing, or the workload would get them. */
static bool awaits_answers(const struct panel *panel)
{
    return !panel->mute && panel->proven < PROBES;
}

static void wait_for_input(struct panel *panel)
{
    bool awaited = awaits_answers(panel);
    int64_t left = panel->drawn_ms + ANSWER_PATIENCE_MS - now_ms();
    if (awaited && left <= 0) {
        give_up_on_answers(panel);
        return;
    }
    struct pollfd waits[] = { { panel->terminal->in, POLLIN },
                              { panel->closing ? -1 : panel->terminal->signals, POLLIN } };
    if (poll(waits, ARRAY_LEN(waits), awaited ? (int)left : -1) <= 0)
        return;
    panel->closing |= waits[1].revents != 0;
    if (waits[0].revents)
        read_input(panel);
}

void panel_run(const char *sandbox, const struct panel_terminal *terminal)
{
    struct panel panel = { terminal, terminal_size(terminal->out), { sandbox } };
    if (panel.size.rows == 0 || panel.size.columns == 0)
        panel.size = terminal_size(-1);
    scoped_buf struct buf before = { 0 }, after = { 0 };
    load(&panel);
    display_borrow(terminal->screen, &before);
    show(&panel, &before);
    draw(&panel);
    while (!panel.broken && (!panel.closing || awaits_answers(&panel)))
        wait_for_input(&panel);
    display_give_back(terminal->screen, &after);
    show(&panel, &after);
    panel_items_free(&panel.list);
    buf_free(&panel.outcome);
}
