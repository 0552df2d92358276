#include "compiler/registry/toolconfig.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/wire.h"

enum {
    MAX_KEY = 512, /* with its section, which each key would otherwise multiply */
};

static bool starts_with_any(struct cursor text, const char *chars)
{
    return text.len > 0 && text.data[0] && strchr(chars, text.data[0]);
}

/* Takes what comes before any of `stops`. */
static struct cursor take_until_any(struct cursor *in, const char *stops)
{
    struct cursor taken = { in->data, 0 };
    while (in->len > 0 && !starts_with_any(*in, stops) && cursor_skip(in, 1))
        taken.len++;
    return taken;
}

static void skip_any(struct cursor *in, const char *chars)
{
    while (starts_with_any(*in, chars) && cursor_skip(in, 1))
        ;
}

static struct cursor take_word(struct cursor *in)
{
    skip_any(in, " \t");
    return take_until_any(in, " \t");
}

static bool is_word(struct cursor text, const char *word)
{
    return cursor_equal_folded(text, cursor_of(word));
}

static void set(json_t *settings, struct cursor key, struct cursor value)
{
    if (key.len > 0 && key.len <= MAX_KEY && !memchr(key.data, '\0', key.len))
        json_object_setn_new(settings, key.data, key.len,
                             json_stringn_nocheck(value.len ? value.data : "", value.len));
}

static void key_cut(struct buf *key, size_t len)
{
    key->len = len;
    buf_add(key, "", 0);
}

static void key_add(struct buf *key, struct cursor part)
{
    if (key->len > MAX_KEY)
        return;
    buf_add(key, ".", key->len > 0);
    buf_add(key, part.data, part.len > MAX_KEY ? MAX_KEY + 1 : part.len);
}

static bool read_section(struct cursor line, struct buf *key)
{
    if (!cursor_take(&line, "["))
        return false;
    key_cut(key, 0);
    key_add(key, cursor_trimmed(take_until_any(&line, "]")));
    return true;
}

/* For npm and Python, a CR ends a line as an LF does. Both pass over the empty one in a CRLF. */
static bool take_ini_line(struct cursor *text, struct cursor *ret)
{
    if (text->len == 0)
        return false;
    *ret = take_until_any(text, "\r\n");
    (void)!cursor_skip(text, 1);
    return true;
}

const char *toolconfig_read_npmrc(struct cursor text, json_t *settings)
{
    scoped_buf struct buf key = { 0 };
    (void)cursor_take(&text, UTF8_BOM);
    for (struct cursor line, name; take_ini_line(&text, &line);) {
        line = cursor_trimmed(line);
        if (starts_with_any(line, "#;") || read_section(line, &key) ||
            !cursor_until(&line, '=', &name))
            continue;
        size_t section = key.len;
        line = cursor_trimmed(line);
        key_add(&key, cursor_unquoted(cursor_trimmed(name)));
        set(settings, buf_view(&key), cursor_unquoted(cursor_trimmed(take_until_any(&line, "#;"))));
        key_cut(&key, section);
    }
    return NULL;
}

/* Yarn 1: a key and a value, either perhaps in quotes. */
const char *toolconfig_read_yarnrc(struct cursor text, json_t *settings)
{
    (void)cursor_take(&text, UTF8_BOM);
    for (struct cursor line; take_ini_line(&text, &line);) {
        struct cursor name = take_word(&line);
        name.len -= name.len > 0 && name.data[name.len - 1] == ':';
        if (!starts_with_any(name, "#"))
            set(settings, cursor_unquoted(name), cursor_unquoted(take_word(&line)));
    }
    return NULL;
}

const char *toolconfig_read_go(struct cursor text, json_t *settings)
{
    (void)cursor_take(&text, UTF8_BOM);
    for (struct cursor line, name; cursor_line(&text, &line);)
        if (cursor_until(&line, '=', &name))
            set(settings, cursor_trimmed(name), cursor_unquoted(cursor_trimmed(line)));
    return NULL;
}

/* Python's configparser: a line that is indented further than its key goes on with the value. */
const char *toolconfig_read_pip(struct cursor text, json_t *settings)
{
    scoped_buf struct buf key = { 0 }, value = { 0 };
    size_t section = 0, key_indent = SIZE_MAX;
    (void)cursor_take(&text, UTF8_BOM);
    for (struct cursor whole; take_ini_line(&text, &whole);) {
        struct cursor line = cursor_trimmed(whole);
        size_t indent = (size_t)(line.data - whole.data);
        if (line.len == 0 || starts_with_any(line, "#;"))
            continue;
        if (indent <= key_indent) {
            if (key_indent != SIZE_MAX)
                set(settings, buf_view(&key), cursor_trimmed(buf_view(&value)));
            key_cut(&value, 0);
            key_indent = SIZE_MAX;
            if (memchr(line.data, ']', line.len) && read_section(line, &key)) {
                section = key.len;
                continue;
            }
            key_indent = indent;
            (void)cursor_take(&line, "--");
            key_cut(&key, section);
            key_add(&key, cursor_trimmed(take_until_any(&line, "=:")));
            for (size_t i = section; i < key.len; i++)
                key.data[i] = (char)(key.data[i] == '_' ? '-' : tolower((uint8_t)key.data[i]));
            if (section == 0 || !cursor_skip(&line, 1))
                return whole.data;
        }
        buf_add(&value, " ", 1);
        buf_add(&value, line.data, line.len);
    }
    if (key_indent != SIZE_MAX)
        set(settings, buf_view(&key), cursor_trimmed(buf_view(&value)));
    return NULL;
}

/* TOML 1.0. Escapes stay as they are written: no URL needs one. */

static void toml_skip_space(struct cursor *in)
{
    for (skip_any(in, " \t\r\n"); starts_with_any(*in, "#"); skip_any(in, " \t\r\n"))
        take_until_any(in, "\n");
}

/* One that never ends is left where it starts. */
static bool toml_string(struct cursor *in, struct cursor *ret)
{
    static const char *const quotes[] = { "\"\"\"", "'''", "\"", "'" };
    size_t kind = 0;
    struct cursor rest = *in;
    while (kind < ARRAY_LEN(quotes) && !cursor_take(&rest, quotes[kind]))
        kind++;
    if (kind == ARRAY_LEN(quotes))
        return false;
    const char *quote = quotes[kind];
    for (*ret = (struct cursor){ rest.data, 0 }; !cursor_take(&rest, quote);) {
        size_t step = quote[0] == '"' && starts_with_any(rest, "\\") ? 2 : 1;
        if ((!quote[1] && starts_with_any(rest, "\n")) || !cursor_skip(&rest, step))
            return false;
        ret->len += step;
    }
    while (quote[1] && cursor_take(&rest, quote + 2)) /* its text may end with quotes */
        ret->len++;
    *in = rest;
    return true;
}

static bool toml_key(struct cursor *in, struct buf *key)
{
    do {
        struct cursor part;
        skip_any(in, " \t");
        if (!toml_string(in, &part)) {
            part = (struct cursor){ in->data, 0 };
            while (in->len > 0 && (isalnum((uint8_t)in->data[0]) || starts_with_any(*in, "-_")))
                part.len += cursor_skip(in, 1);
            if (part.len == 0)
                return false;
        }
        key_add(key, part);
        skip_any(in, " \t");
    } while (cursor_take(in, "."));
    return true;
}

/* A number, a date or a boolean, and so no string that lacks its quotes. */
static bool toml_scalar(struct cursor *in, struct cursor *ret)
{
    *ret = cursor_trimmed(take_until_any(in, "\n,]}#"));
    return starts_with_any(*ret, "0123456789+-") || cursor_is(*ret, "true") ||
           cursor_is(*ret, "false") || cursor_is(*ret, "inf") || cursor_is(*ret, "nan");
}

/* An array's item is named by a number that no earlier one with a setting has. */
static void toml_item_key(struct buf *key, const json_t *settings)
{
    if (key->len <= MAX_KEY)
        buf_printf(key, ".%zu", json_object_size(settings));
}

static bool toml_member(struct cursor *in, struct buf *key, bool named, json_t *settings,
                        unsigned depth);

static bool toml_value(struct cursor *in, struct buf *key, json_t *settings, unsigned depth)
{
    struct cursor text;
    bool table = cursor_take(in, "{");
    if (!table && !cursor_take(in, "[")) {
        if (!toml_string(in, &text) && !toml_scalar(in, &text))
            return false;
        set(settings, buf_view(key), text);
        return true;
    }
    for (toml_skip_space(in); !cursor_take(in, table ? "}" : "]"); toml_skip_space(in))
        if (!cursor_take(in, ",") &&
            (depth == TOML_MAX_DEPTH || !toml_member(in, key, table, settings, depth + 1)))
            return false;
    return true;
}

/* A table's pair if it is `named`, and else an array's item. */
static bool toml_member(struct cursor *in, struct buf *key, bool named, json_t *settings,
                        unsigned depth)
{
    size_t outer = key->len;
    if (!named)
        toml_item_key(key, settings);
    else if (!toml_key(in, key) || !cursor_take(in, "="))
        return false;
    skip_any(in, " \t");
    bool sound = toml_value(in, key, settings, depth);
    key_cut(key, outer);
    return sound;
}

static bool toml_header(struct cursor *in, struct buf *key, const json_t *settings)
{
    bool array = cursor_take(in, "[");
    key_cut(key, 0);
    if (!toml_key(in, key) || !cursor_take(in, array ? "]]" : "]"))
        return false;
    if (array)
        toml_item_key(key, settings);
    return true;
}

const char *toolconfig_read_toml(struct cursor text, json_t *settings)
{
    scoped_buf struct buf key = { 0 };
    (void)cursor_take(&text, UTF8_BOM);
    for (toml_skip_space(&text); text.len > 0; toml_skip_space(&text)) {
        if (!(cursor_take(&text, "[") ? toml_header(&text, &key, settings)
                                      : toml_member(&text, &key, true, settings, 0)))
            return text.data;
        skip_any(&text, " \t\r");
        if (text.len > 0 && !starts_with_any(text, "\n#"))
            return text.data;
    }
    return NULL;
}

static void add_uri(json_t *settings, struct cursor uri)
{
    set(settings, uri, (struct cursor){ 0 });
}

const char *toolconfig_read_apt_list(struct cursor text, json_t *settings)
{
    (void)cursor_take(&text, UTF8_BOM);
    for (struct cursor line, options; cursor_line(&text, &line);) {
        line = cursor_trimmed(take_until_any(&line, "#"));
        struct cursor type = take_word(&line);
        skip_any(&line, " \t");
        if ((is_word(type, "deb") || is_word(type, "deb-src")) &&
            (!cursor_take(&line, "[") || cursor_until(&line, ']', &options)))
            add_uri(settings, cursor_unquoted(take_word(&line)));
    }
    return NULL;
}

/* Takes one stanza off `text`. */
static void read_stanza(struct cursor *text, json_t *settings)
{
    scoped_json json_t *uris = json_object();
    struct cursor line, field = { "", 0 };
    bool enabled = true;
    while (cursor_line(text, &line) && cursor_trimmed(line).len > 0) {
        if (starts_with_any(line, "#") ||
            (!starts_with_any(line, " \t") && !cursor_until(&line, ':', &field)))
            continue;
        line = cursor_trimmed(line);
        if (is_word(field, "Enabled"))
            enabled = !is_word(line, "no") && !is_word(line, "false");
        while (is_word(field, "URIs") && line.len > 0)
            add_uri(uris, take_word(&line));
    }
    if (enabled)
        json_object_update(settings, uris);
}

const char *toolconfig_read_apt_sources(struct cursor text, json_t *settings)
{
    (void)cursor_take(&text, UTF8_BOM);
    while (text.len > 0)
        read_stanza(&text, settings);
    return NULL;
}

const char *toolconfig_read_apt_mirrors(struct cursor text, json_t *settings)
{
    for (struct cursor line; cursor_line(&text, &line);) {
        line = cursor_trimmed(take_until_any(&line, "#"));
        add_uri(settings, take_word(&line));
    }
    return NULL;
}
