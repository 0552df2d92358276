#include "base/tty/look.h"

#include <locale.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/text.h"

enum {
    USUAL_COLUMNS = 80, /* for a terminal that does not say */
    WIDEST_CHARACTER = 2,
};

struct look look_of(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return (struct look){ LOOK_UNBOUNDED };
    const char *kind = getenv("TERM") ?: "", *no_colour = getenv("NO_COLOR") ?: "";
    bool escapes = kind[0] && strcmp(kind, "dumb") != 0;
    return (struct look){ size.ws_col ?: USUAL_COLUMNS, escapes, escapes && !no_colour[0] };
}

void look_paint(const struct look *look, struct buf *out, enum tone tone, struct cursor text)
{
    static const char *const sequences[] = {
        [TONE_STRONG] = "\33[1m", [TONE_FAINT] = "\33[2m", [TONE_GOOD] = "\33[32m",
        [TONE_WARY] = "\33[33m",  [TONE_BAD] = "\33[31m",
    };
    bool painted = look->colour && tone != TONE_PLAIN && text.len > 0;
    buf_add_text(out, painted ? sequences[tone] : "");
    buf_add(out, text.data, text.len);
    buf_add_text(out, painted ? "\33[m" : "");
}

/* We write UTF-8 whatever the caller's locale. What libc does not know is given room enough. */
static size_t width_of_point(uint32_t point)
{
    static locale_t utf8;
    static bool sought;
    if (point < 0x80)
        return 1;
    if (!sought)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    sought = true;
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)point);
    uselocale(before);
    return width < 0 ? WIDEST_CHARACTER : (size_t)width;
}

/* Moves past the next character, and gives its width. */
static size_t step(struct cursor *text)
{
    uint32_t point = 0;
    (void)!cursor_skip(text, text_utf8_char(text->data, text->len, &point) ?: 1);
    return width_of_point(point);
}

size_t look_width(struct cursor text)
{
    size_t width = 0;
    while (!cursor_empty(&text))
        width += step(&text);
    return width;
}

struct cursor look_take(struct cursor *text, size_t columns)
{
    struct cursor whole = *text;
    for (size_t used = 0; !cursor_empty(text);) {
        struct cursor rest = *text;
        size_t width = step(&rest);
        if (used > 0 && width > 0 && used + width > columns)
            break;
        used += width;
        *text = rest;
    }
    return (struct cursor){ whole.data, whole.len - text->len };
}

static void skip_spaces(struct cursor *text)
{
    while (cursor_take(text, " "))
        continue;
}

struct cursor look_take_words(struct cursor *text, size_t columns)
{
    struct cursor rest = *text, line = look_take(&rest, columns);
    const char *space = rest.len > 0 ? memrchr(line.data, ' ', line.len + 1) : NULL;
    (void)!cursor_slice(text, space && space > line.data ? (size_t)(space - line.data) : line.len,
                        &line);
    skip_spaces(text);
    return line;
}

static struct cursor take_unbreakable(struct cursor *text)
{
    struct cursor word = { 0 };
    size_t len = 0;
    for (bool quoted = false; len < text->len && (quoted || text->data[len] != ' '); len++)
        quoted ^= text->data[len] == '`';
    (void)!cursor_slice(text, len, &word);
    return word;
}

void look_wrap(const struct look *look, struct buf *out, size_t indent, struct cursor text)
{
    for (size_t used = indent; !cursor_empty(&text);) {
        size_t spaces = text.len;
        skip_spaces(&text);
        spaces -= text.len;
        struct cursor word = take_unbreakable(&text);
        size_t width = look_width(word);
        if (used > indent && used + spaces + width > look->columns) {
            buf_add_text(out, "\n");
            used = 0;
            spaces = indent;
        }
        buf_printf(out, "%*s", (int)spaces, "");
        buf_add(out, word.data, word.len);
        used += spaces + width;
    }
    buf_add_text(out, "\n");
}
