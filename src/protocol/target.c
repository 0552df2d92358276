/* RFC 3986, 6.2.2, and what servers do beyond it: they merge slashes, drop `;` parameters, and
 * take a backslash for a slash. Each is either done here first or refused.
 *
 * An escaped delimiter is not the same as a plain one (S3 reads `+` as a space), so it is forwarded
 * as it came. Most servers decode it before they route, though, so it is matched decoded. */
#include "protocol/target.h"

#include <string.h>

#include "base/text.h"
#include "http/head.h"

enum byte_class {
    ESCAPED,    /* always written as %XX */
    UNRESERVED, /* never written so */
    DELIMITER,  /* forwarded either way, and matched plain */
};

static const uint8_t classes[256] = {
    ['0' ... '9'] = UNRESERVED, ['A' ... 'Z'] = UNRESERVED, ['a' ... 'z'] = UNRESERVED,
    ['-'] = UNRESERVED,         ['.'] = UNRESERVED,         ['_'] = UNRESERVED,
    ['~'] = UNRESERVED,         ['!'] = DELIMITER,          ['$'] = DELIMITER,
    ['&' ... ','] = DELIMITER,  ['='] = DELIMITER,          [':'] = DELIMITER,
    ['@'] = DELIMITER,
};

static bool invalid(struct error *err, const char *why, const char *hint)
{
    error_set(err, "target_invalid", "the request target %s", why);
    return fail_hint(err, "%s", hint);
}

static int hex_pair_at(struct cursor text, size_t at)
{
    return text.len - at < 2 ? -1 : text_hex_pair(text.data + at);
}

int target_escape_at(struct cursor text, size_t at)
{
    return at < text.len && text.data[at] == '%' ? hex_pair_at(text, at + 1) : -1;
}

static bool is_dots(struct cursor text)
{
    return (text.len == 1 || text.len == 2) && memcmp(text.data, "..", text.len) == 0;
}

/* The usual case, in which there is nothing to do. */
static bool is_plain(struct cursor path)
{
    if (cursor_empty(&path))
        return false;
    for (size_t at = 1, start = 1;; at++) {
        if (at < path.len && classes[(uint8_t)path.data[at]] != ESCAPED)
            continue;
        if (is_dots((struct cursor){ path.data + start, at - start }))
            return false;
        if (at == path.len)
            return true;
        if (path.data[at] != '/' || at == start)
            return false;
        start = at + 1;
    }
}

static bool check_byte(int byte, bool allow_encoded_slash, struct error *err)
{
    if (byte < 0)
        return invalid(err, "has a `%` without two hexadecimal digits", "Write `%` as %25.");
    /* C0 and C1 only ever start an overlong spelling of ASCII, such as of `.` or `/`. */
    if (byte < ' ' || byte == 0x7f || byte == 0xc0 || byte == 0xc1)
        return invalid(err, "has a control character or overlong UTF-8 in its path", "Remove it.");
    if ((byte == '/' || byte == '\\') && !allow_encoded_slash)
        return invalid(err, "has an encoded slash or backslash in its path",
                       "If the server needs it, set allow_encoded_slash on the endpoint.");
    return true;
}

static bool add_segment(struct buf *out, struct cursor segment, bool allow_encoded_slash,
                        struct error *err)
{
    char *start = buf_reserve(out, 3 * segment.len), *end = start;
    for (size_t at = 0; at < segment.len;) {
        if (segment.data[at] == '\\')
            return invalid(err, "has a backslash in its path", "Separate segments with `/`.");
        bool escaped = segment.data[at] == '%';
        int value = escaped ? target_escape_at(segment, at) : (uint8_t)segment.data[at];
        if (!check_byte(value, allow_encoded_slash, err))
            return false;
        uint8_t byte = (uint8_t)value;
        if (classes[byte] == UNRESERVED || (classes[byte] == DELIMITER && !escaped)) {
            *end++ = (char)byte;
        } else {
            *end++ = '%';
            *end++ = "0123456789ABCDEF"[byte >> 4];
            *end++ = "0123456789ABCDEF"[byte & 0xf];
        }
        at += escaped ? 3 : 1;
    }
    buf_commit(out, (size_t)(end - start));
    return true;
}

/* `;name=value` is a parameter. Any other `;` may as well be part of a name. */
static bool drop_parameters(struct cursor *segment, struct error *err)
{
    struct cursor rest = *segment;
    if (cursor_until(&rest, ';', segment) && !memchr(rest.data, '=', rest.len))
        return invalid(err, "has a `;` in its path that servers read in different ways",
                       "If it is part of a name, write it as %3B.");
    return true;
}

/* Takes the byte at `*at` of a canonical segment, decoded however often it was encoded. */
static int take_decoded(struct cursor segment, size_t *at)
{
    int byte = (uint8_t)segment.data[(*at)++];
    for (; byte == '%' && hex_pair_at(segment, *at) >= 0; *at += 2)
        byte = hex_pair_at(segment, *at);
    return byte;
}

/* A server that decodes before it resolves would find a dot segment in `a%2F..` or `..%3B`, and
 * one behind a proxy that decodes too would find one in `%252e%252e`. */
static bool check_hidden_dots(struct cursor segment, struct error *err)
{
    size_t len = 0, dots = 0;
    for (size_t at = 0; at <= segment.len;) {
        int byte = '/';
        if (at < segment.len)
            byte = take_decoded(segment, &at);
        else
            at++;
        bool ends = byte == '/' || byte == '\\' || byte == ';';
        if (ends && dots == len && (len == 1 || len == 2))
            return invalid(err, "hides a `.` or `..` segment in escapes", "Remove it.");
        len = ends ? 0 : len + 1;
        dots = ends ? 0 : dots + (byte == '.');
    }
    return true;
}

/* Takes back the segment at `start`, which is `.` or `..`, and for the latter the one before. */
static bool resolve_dots(struct buf *out, size_t start, struct error *err)
{
    bool up = out->len - start == 2;
    if (up && start == 1)
        return invalid(err, "climbs above the root with `..`", "Remove it.");
    out->len = up ? (size_t)((char *)memrchr(out->data, '/', start - 1) - out->data) + 1 : start;
    return true;
}

static bool add_path(struct buf *out, struct cursor path, bool allow_encoded_slash,
                     struct error *err)
{
    buf_add(out, "/", 1);
    for (bool more = true; more;) {
        struct cursor segment = path;
        more = cursor_until(&path, '/', &segment);
        size_t start = out->len;
        if (!drop_parameters(&segment, err) || !add_segment(out, segment, allow_encoded_slash, err))
            return false;
        struct cursor added = { out->data + start, out->len - start };
        if (!(is_dots(added) ? resolve_dots(out, start, err) : check_hidden_dots(added, err)))
            return false;
        if (more && out->len > start)
            buf_add(out, "/", 1);
    }
    return true;
}

/* Appends the first `len` bytes of `out` once more, with their delimiters decoded. */
static void add_matched_path(struct buf *out, size_t len)
{
    char *start = buf_reserve(out, len), *end = start;
    struct cursor path = { out->data, len };
    for (size_t at = 0; at < len;) {
        int byte = target_escape_at(path, at);
        bool decode = byte >= 0 && classes[byte] == DELIMITER;
        *end++ = decode ? (char)byte : path.data[at];
        at += decode ? 3 : 1;
    }
    buf_commit(out, (size_t)(end - start));
}

/* RFC 9112, 3.2.2. */
static bool drop_origin(struct cursor *raw)
{
    struct cursor scheme, slashes;
    if (!cursor_until(raw, ':', &scheme) ||
        !(http_text_is(scheme, "http") || http_text_is(scheme, "https")) ||
        !cursor_slice(raw, 2, &slashes) || !http_text_is(slashes, "//"))
        return false;
    size_t len = 0;
    while (len < raw->len && raw->data[len] != '/' && raw->data[len] != '?')
        len++;
    return len > 0 && cursor_skip(raw, len);
}

static bool check_bytes(struct cursor raw, struct error *err)
{
    for (size_t at = 0; at < raw.len; at++)
        if ((uint8_t)raw.data[at] <= ' ' || raw.data[at] == 0x7f || raw.data[at] == '#')
            return invalid(err, "has a space, a control character or a fragment",
                           "Percent-encode it.");
    return true;
}

bool target_canonicalize(struct cursor raw, bool allow_encoded_slash, struct target *ret,
                         struct error *err)
{
    if (!check_bytes(raw, err))
        return false;
    bool asterisk = raw.len == 1 && raw.data[0] == '*';
    if (!asterisk && (cursor_empty(&raw) || (raw.data[0] != '/' && !drop_origin(&raw))))
        return invalid(err, "is neither a path nor an HTTP URL", "Start it with `/`.");

    struct cursor path = raw, query = raw;
    if (!cursor_until(&query, '?', &path))
        query.len = 0;
    if (is_plain(path)) {
        *ret = (struct target){ .text = raw, .path = path, .query = query };
        return true;
    }

    scoped_buf struct buf out = { 0 };
    if (!add_path(&out, path, allow_encoded_slash, err))
        return false;
    size_t path_len = out.len;
    buf_add(&out, raw.data + path.len, raw.len - path.len);
    size_t text_len = out.len;
    add_matched_path(&out, path_len);
    *ret = (struct target){
        .text = { out.data, text_len },
        .path = { out.data + text_len, out.len - text_len },
        .query = { out.data + text_len - query.len, query.len },
        .storage = out,
    };
    out = (struct buf){ 0 };
    return true;
}

void target_free(struct target *target)
{
    buf_free(&target->storage);
    *target = (struct target){ 0 };
}

bool target_query_next(struct cursor *query, struct cursor *ret_name, struct cursor *ret_value)
{
    struct cursor pair = { 0 };
    while (cursor_empty(&pair)) {
        if (cursor_empty(query))
            return false;
        if (!cursor_until(query, '&', &pair) && !cursor_slice(query, query->len, &pair))
            return false;
    }
    *ret_name = pair;
    if (!cursor_until(&pair, '=', ret_name))
        pair.len = 0;
    *ret_value = pair;
    return true;
}

/* As the URL Standard's application/x-www-form-urlencoded parser: a stray `%` is itself. */
struct cursor target_query_decode(struct cursor text, char *room)
{
    if (cursor_empty(&text) ||
        (!memchr(text.data, '%', text.len) && !memchr(text.data, '+', text.len)))
        return text;
    size_t len = 0;
    for (size_t at = 0; at < text.len;) {
        int byte = target_escape_at(text, at);
        if (byte >= 0)
            room[len++] = (char)byte;
        else
            room[len++] = text.data[at] == '+' ? ' ' : text.data[at];
        at += byte >= 0 ? 3 : 1;
    }
    return (struct cursor){ room, len };
}
