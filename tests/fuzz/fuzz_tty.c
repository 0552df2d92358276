/* The input as a workload's output and as a terminal's, in reads whose size its first byte gives.
 */
#include <sys/param.h>

#include "base/text.h"
#include "base/tty/display.h"
#include "base/tty/filter.h"
#include "base/tty/keyboard.h"
#include "base/wire.h"

static void require(bool property)
{
    if (!property)
        abort();
}

/* Borrowing the screen and giving it back leaves it as it was. */
static void check_screen(struct cursor output, size_t step)
{
    struct display screen = { 0 }, tail = { 0 };
    for (struct cursor part;
         output.len > 0 && cursor_slice(&output, MIN(step, output.len), &part);) {
        display_feed(&screen, part);
        display_feed_tail(&tail, part);
    }
    struct display after = screen;
    scoped_buf struct buf borrow = { 0 }, give_back = { 0 };
    display_borrow(&screen, &borrow);
    display_feed(&after, buf_view(&borrow));
    require(display_is_at_rest(&after) && after.alternate && !after.top && !after.bottom);
    display_give_back(&screen, &give_back);
    display_feed(&after, buf_view(&give_back));
    require(after.alternate == screen.alternate && after.top == screen.top &&
            after.bottom == screen.bottom &&
            display_is_at_rest(&after) == display_is_at_rest(&screen));
}

static void filter_in_steps(struct cursor output, size_t step, struct buf *out)
{
    scoped(filter_free) struct filter filter = { 0 };
    buf_add_text(out, "");
    for (struct cursor part; output.len > 0 && cursor_slice(&output, MIN(step, output.len), &part);)
        filter_feed(&filter, part, out);
}

/* Searches at every ESC, as a terminal might that has lost its place. */
static void check_nothing_reaches_out(struct cursor passed)
{
    static const char *const starts[] = { "]5113", "]1337;Req", "]9;7;", "P@", "P1000p",
                                          "[21t",  "[5i",       "%@",    "X",  "^" };
    require(!memmem(passed.data, passed.len, "\xc2\x9d", 2));
    while (cursor_skip_past(&passed, "\33")) {
        require(passed.len > 0 && (passed.data[0] == '\33' || passed.data[0] >= ' '));
        for (size_t i = 0; i < ARRAY_LEN(starts); i++)
            require(!cursor_starts_with(passed, starts[i]));
        struct cursor string = { passed.data, strcspn(passed.data, "\33\a") };
        require(!cursor_starts_with(string, "]52;") || !memchr(string.data, '?', string.len));
        require(!cursor_starts_with(string, "_") ||
                !memmem(string.data, strcspn(string.data, ";\33"), "t=f", 3));
    }
}

/* How the output is cut makes no difference, and text without a sequence is left alone. */
static void check_filter(struct cursor output, size_t step)
{
    scoped_buf struct buf whole = { 0 }, pieces = { 0 };
    filter_in_steps(output, SIZE_MAX, &whole);
    filter_in_steps(output, step, &pieces);
    require(cursor_equal(buf_view(&whole), buf_view(&pieces)));
    check_nothing_reaches_out(buf_view(&whole));
    if (text_is_utf8(output.data, output.len) && !memchr(output.data, '\33', output.len) &&
        !memchr(output.data, 0xc2, output.len))
        require(cursor_equal(buf_view(&whole), output));
}

/* With no commands nothing is touched. With some, nothing is added or, short of the prefix, lost.
 */
static void check_keyboard(struct cursor typed, size_t step, const char *commands)
{
    struct keyboard keyboard = { 0 };
    scoped_buf struct buf passed = { 0 };
    bool prefixed = false;
    struct cursor rest = typed;
    for (struct cursor part; rest.len > 0 && cursor_slice(&rest, MIN(step, rest.len), &part);)
        prefixed |= keyboard_filter(&keyboard, part, commands, &passed) || keyboard.hidden;
    keyboard_let_go(&keyboard, &passed);
    prefixed |= memchr(typed.data, KEY_PREFIX, typed.len) || memchr(typed.data, '~', typed.len) ||
                memchr(typed.data, 'u', typed.len);
    require(passed.len <= typed.len);
    require((commands[0] && prefixed) || cursor_equal(buf_view(&passed), typed));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t step;
    struct cursor text = { (const char *)data, size };
    if (!cursor_u8(&text, &step))
        return 0;
    check_screen(text, step + 1U);
    check_filter(text, step + 1U);
    check_keyboard(text, step + 1U, "");
    check_keyboard(text, step + 1U, "ad");
    return 0;
}
