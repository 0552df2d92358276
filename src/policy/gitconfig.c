/* The parser. gitconfig_inert.c judges what it reads. */
#include "policy/gitconfig.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    /* Every key repeats its section's name, so keys could otherwise grow with the square of the
     * file's size. */
    MAX_KEY_BYTES = 8 * GITCONFIG_MAX_BYTES,
};

/* The next byte, with CRLF and the end of the text both read as a newline. */
static char next(struct cursor *in)
{
    uint8_t byte;
    if (!cursor_u8(in, &byte) || (byte == '\r' && !cursor_u8(in, &byte)))
        return '\n';
    return (char)byte;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Appends the name that starts with `c`, in lower case, and gives the byte after it. */
static char read_name(struct cursor *in, char c, bool dots, struct buf *out)
{
    for (; is_letter(c) || (c >= '0' && c <= '9') || c == '-' || (dots && c == '.'); c = next(in))
        buf_add(out, &(char){ (char)(is_letter(c) ? c | 0x20 : c) }, 1);
    return c;
}

static char skip_blanks(struct cursor *in, char c)
{
    while (is_blank(c))
        c = next(in);
    return c;
}

static void skip_line(struct cursor *in)
{
    while (next(in) != '\n')
        continue;
}

static bool read_section(struct cursor *in, struct buf *section)
{
    buf_free(section);
    char c = read_name(in, next(in), true, section);
    if (section->len == 0)
        return false;
    if (c == ']')
        return true;
    if (!is_blank(c) || skip_blanks(in, c) != '"')
        return false;
    buf_add_text(section, ".");
    while ((c = next(in)) != '"') {
        if (c == '\\')
            c = next(in);
        if (c == '\n')
            return false;
        buf_add(section, &c, 1);
    }
    return next(in) == ']';
}

static bool read_escape(struct cursor *in, struct buf *value)
{
    static const char written[] = "ntb\\\"", meant[] = "\n\t\b\\\"";
    char c = next(in);
    const char *known = strchr(written, c);
    if (known)
        buf_add(value, &meant[known - written], 1);
    return known || c == '\n';
}

/* Before 2.45, Git turns an unquoted tab inside a value into a space. It is kept here, and no
 * value with a tab in it is inert. */
static char *read_value(struct cursor *in)
{
    scoped_buf struct buf value = { 0 };
    size_t kept = 0; /* the length without trailing blanks */
    bool quoted = false;
    for (char c; (c = next(in)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(in);
            break;
        }
        if (!quoted && is_blank(c)) {
            if (value.len > 0)
                buf_add(&value, &c, 1);
            continue;
        }
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add(&value, &c, 1);
        else if (!read_escape(in, &value))
            return NULL;
        kept = value.len;
    }
    return quoted ? NULL : xstrndup(kept ? value.data : "", kept);
}

static bool read_entry(struct cursor *in, char first, const struct buf *section, struct strv *keys,
                       struct strv *values)
{
    if (!is_letter(first) || section->len == 0)
        return false;
    scoped_buf struct buf key = { 0 };
    buf_add(&key, section->data, section->len);
    buf_add_text(&key, ".");
    char c = skip_blanks(in, read_name(in, first, false, &key));
    char *value = c == '\n' ? xstrdup("true") : c == '=' ? read_value(in) : NULL;
    if (!value)
        return false;
    strv_add(keys, key.data);
    strv_add_owned(values, value);
    return true;
}

/* Git cuts a value at a NUL, and takes a lone CR for a blank in some places only. */
static bool is_plain_text(struct cursor text)
{
    if (text.len > 0 && memchr(text.data, '\0', text.len))
        return false;
    uint8_t byte;
    for (struct cursor before; cursor_until(&text, '\r', &before);)
        if (!cursor_u8(&text, &byte) || byte != '\n')
            return false;
    return true;
}

bool gitconfig_parse(struct cursor text, struct strv *keys, struct strv *values)
{
    if (text.len > GITCONFIG_MAX_BYTES || !is_plain_text(text))
        return false;
    cursor_take(&text, UTF8_BOM);

    scoped_buf struct buf section = { 0 };
    for (size_t key_bytes = 0; !cursor_empty(&text);) {
        char c = next(&text);
        if (c == '#' || c == ';') {
            skip_line(&text);
        } else if (c == '[') {
            if (!read_section(&text, &section))
                return false;
        } else if (c != '\n' && !is_blank(c)) {
            key_bytes += section.len;
            if (key_bytes > MAX_KEY_BYTES || !read_entry(&text, c, &section, keys, values))
                return false;
        }
    }
    return true;
}
