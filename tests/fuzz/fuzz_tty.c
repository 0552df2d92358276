/* The input as a workload's output and as a terminal's, in reads whose size its first byte gives.
 */
#include <sys/param.h>

#include "base/tty/display.h"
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
    check_keyboard(text, step + 1U, "");
    check_keyboard(text, step + 1U, "ad");
    return 0;
}
