/* Each terminal adds strings of its own, so only those that are listed pass. ESC and CSI sequences
 * carry no text, and pass unless they are listed. The sources are xterm's "Control Sequences",
 * kitty's "Terminal protocol extensions", iTerm2's "Proprietary Escape Codes" and ConEmu's "ANSI
 * escape codes". */
#include "base/tty/harmless.h"

#include "base/text.h"

#define DIGITS "0123456789"

static bool holds(struct cursor text, const char *part)
{
    return cursor_skip_past(&text, part);
}

static bool is_among(struct cursor text, const char *const *words)
{
    while (*words && !cursor_is(text, *words))
        words++;
    return *words;
}

static struct cursor take_any(struct cursor *in, const char *chars)
{
    struct cursor taken = { in->data, 0 };
    while (in->len > 0 && in->data[0] && strchr(chars, in->data[0]))
        taken.len += cursor_skip(in, 1);
    return taken;
}

static struct cursor take_field(struct cursor *in, char separator)
{
    struct cursor field = *in;
    if (!cursor_until(in, separator, &field))
        in->len = 0;
    return field;
}

static bool is_within(struct cursor text, uint8_t lowest, uint8_t highest)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.data[i] < lowest || (uint8_t)text.data[i] > highest)
            return false;
    return true;
}

/* Whether each field that mentions `key` is one of `allowed`, so that it does not matter which of
 * them a terminal takes. One of them must be there if it is `needed`. */
static bool sets_only(struct cursor fields, char separator, const char *key,
                      const char *const *allowed, bool needed)
{
    if (!is_within(fields, '!', '~'))
        return false;
    while (fields.len > 0) {
        struct cursor field = take_field(&fields, separator);
        if (is_among(field, allowed))
            needed = false;
        else if (holds(field, key))
            return false;
    }
    return !needed;
}

/* OSC */

/* After a number come ConEmu's commands, which run programs. 4 is a progress bar. */
static bool is_notification(struct cursor text)
{
    struct cursor number = take_any(&text, DIGITS);
    return number.len == 0 || cursor_is(number, "4") || !cursor_take(&text, ";");
}

static bool is_rxvt_notification(struct cursor text)
{
    return cursor_take(&text, "notify;");
}

static bool is_copy(struct cursor text)
{
    return !holds(text, "?");
}

static bool is_kitty_copy(struct cursor text)
{
    return sets_only(take_field(&text, ';'), ':', "type",
                     WORDS("type=write", "type=wdata", "type=walias"), true);
}

/* A file that is not inline is saved among the downloads. */
static bool is_iterm_display(struct cursor text)
{
    struct cursor command = take_field(&text, '=');
    if (is_among(command, WORDS("File", "MultipartFile")))
        return sets_only(take_field(&text, ':'), ';', "inline", WORDS("inline=1"), true);
    return is_among(command, WORDS("FilePart", "FileEnd", "Capabilities", "ClearScrollback", "Copy",
                                   "CurrentDir", "CursorShape", "HighlightCursorLine",
                                   "ReportCellSize", "RequestAttention", "SetColors", "SetMark"));
}

static const struct {
    unsigned first, last;
    bool (*accepts)(struct cursor text); /* NULL for any */
} commands[] = {
    { 0, 2 }, /* titles */
    { 4, 8 }, /* colours, the directory, hyperlinks */
    { 9, 9, is_notification },
    { 10, 19 }, /* colours */
    { 21, 22 }, /* kitty's colours; the pointer's shape */
    { 52, 52, is_copy },
    { 66, 66 },   /* the size of text */
    { 99, 99 },   /* kitty's notifications */
    { 104, 119 }, /* colours, reset */
    { 133, 133 }, /* the marks of a prompt */
    { 633, 633 }, /* and VS Code's */
    { 777, 777, is_rxvt_notification },
    { 1337, 1337, is_iterm_display },
    { 5522, 5522, is_kitty_copy },
    { 30001, 30001 }, /* kitty's stack of colours */
    { 30101, 30101 },
};

static bool is_harmless_command(struct cursor text)
{
    struct cursor digits = take_any(&text, DIGITS);
    if (digits.len == 0 || digits.len > strlen("65535") ||
        (text.len > 0 && !cursor_take(&text, ";")))
        return false;
    unsigned number = 0;
    for (size_t i = 0; i < digits.len; i++)
        number = number * 10 + (unsigned)(digits.data[i] - '0');
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (number >= commands[i].first && number <= commands[i].last)
            return !commands[i].accepts || commands[i].accepts(text);
    return false;
}

/* DCS and APC */

/* Some terminals repeat a query that they do not know, and so would type it. */
static bool is_harmless_device_control(struct cursor text)
{
    if (cursor_take(&text, "$q")) /* a setting */
        return text.len <= strlen(">4;m") && is_within(text, ' ', '~');
    if (cursor_take(&text, "+q")) /* terminfo's capabilities */
        return take_any(&text, DIGITS "abcdefABCDEF;").len > 0 && text.len == 0;
    if (is_among(text, WORDS("=1s", "=2s"))) /* a synchronized update */
        return true;
    take_any(&text, DIGITS ";");
    return cursor_take(&text, "q") && is_within(text, 0, '~'); /* sixels */
}

/* kitty's graphics. Any medium but `d` is a file or shared memory of the host's. */
static bool is_direct_image(struct cursor text)
{
    return is_within(text, 0, '~') && cursor_take(&text, "G") &&
           sets_only(take_field(&text, ';'), ',', "t", WORDS("t=d", "a=t"), false);
}

/* The rest */

static bool is_harmless_control(struct cursor text)
{
    struct cursor parameters = take_any(&text, DIGITS ":;<=>?");
    bool plain = take_any(&text, " !\"#$%&'()*+,-./").len == 0;
    if (text.len != 1)
        return false;
    switch (text.data[0]) {
    case 'i': /* the printer, and dumps of the screen to a file */
    case 'y': /* checksums, which tell what is on the screen */
        return false;
    case 't': /* 20 and 21 type the window's title */
        return !plain || cursor_take(&parameters, ">") ||
               is_among(take_field(&parameters, ';'),
                        WORDS("1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "13", "14",
                              "15", "16", "18", "19", "22", "23"));
    case 'h':
    case 'p': /* in this mode of kitty's, a paste arrives only if the clipboard is read */
        return !holds(parameters, "5522");
    default:
        return true;
    }
}

/* Out of UTF-8, a part of a character could start a string. `}` starts Terminology's commands. */
static bool is_harmless_escape(struct cursor text)
{
    if (cursor_starts_with(text, "%"))
        return cursor_is(text, "%G");
    return is_within(text, ' ', '~') && !cursor_is(text, "}");
}

/* Takes off the terminator. What is left must end nowhere else, in any terminal. */
static bool take_text(struct cursor *string, bool may_ring)
{
    size_t len = string->len;
    if (len >= 2 && string->data[len - 2] == '\33' && string->data[len - 1] == '\\')
        string->len -= 2;
    else if (may_ring && len >= 1 && string->data[len - 1] == '\a')
        string->len--;
    else
        return false;
    for (size_t at = 0, size; at < string->len; at += size) {
        uint32_t point;
        size = text_utf8_char(string->data + at, string->len - at, &point);
        if (size == 0 || (point < ' ' && (point < '\t' || point > '\r')) ||
            (point >= 0x7f && point < 0xa0))
            return false;
    }
    return true;
}

bool harmless_sequence(struct cursor whole)
{
    if (cursor_take(&whole, "\33["))
        return is_harmless_control(whole);
    if (cursor_take(&whole, "\33]"))
        return take_text(&whole, true) && is_harmless_command(whole);
    if (cursor_take(&whole, "\33P"))
        return take_text(&whole, false) && is_harmless_device_control(whole);
    if (cursor_take(&whole, "\33_"))
        return take_text(&whole, false) && is_direct_image(whole);
    return !cursor_take(&whole, "\33X") && !cursor_take(&whole, "\33^") &&
           cursor_take(&whole, "\33") && is_harmless_escape(whole);
}
