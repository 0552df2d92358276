/* A recursive descent over pointers: each function takes where its production starts and gives
 * where it ends, or NULL with the error set. Every byte is read once, after a check
 * against `end`. */
#include "protocol/json_scan.h"

#include <endian.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    NO_ROW = -1,
};

struct scan {
    const char *start, *end;
    const struct json_pick *picks;
    struct json_span *spans;
    size_t count;
    uint64_t parents; /* a bit for each row that members are picked from */
    unsigned depth;
    struct error *err;
};

/* The decoded keys of one object. */
struct keys {
    size_t count, room_used;
    struct cursor seen[JSON_SCAN_MAX_MEMBERS];
    char room[JSON_SCAN_MAX_ESCAPED_KEYS];
};

typedef int8_t block __attribute__((vector_size(16)));
typedef uint64_t block_halves __attribute__((vector_size(16)));

/* For what runs once a token, where a call would cost as much as the work. */
#define per_token static inline __attribute__((always_inline))

static const char simple_escapes[256] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

__attribute__((cold)) static const char *malformed(const struct scan *scan, const char *at,
                                                   const char *why)
{
    error_set(scan->err, "json_malformed", "malformed JSON at byte %td: %s", at - scan->start,
              at == scan->end ? "the text ends too soon" : why);
    error_set_hint(scan->err, "Send one JSON value in UTF-8, without a byte order mark.");
    return NULL;
}

static bool too_large(const struct scan *scan, int limit, const char *what)
{
    error_set(scan->err, "json_too_large", "the JSON has more than %d %s", limit, what);
    return fail_hint(scan->err, "Send a simpler request.");
}

static bool ambiguous(const struct scan *scan, const struct json_span *key, const char *why)
{
    error_set(scan->err, "json_ambiguous", "the JSON key at byte %td %s",
              key->text.data - scan->start, why);
    return fail_hint(scan->err, "Give each member once, spelled as the protocol spells it.");
}

/* The byte at `at`, or past the end NUL, which no production accepts. */
static inline char peek(const struct scan *scan, const char *at)
{
    return at < scan->end ? *at : '\0';
}

per_token const char *skip_space(const struct scan *scan, const char *at)
{
    while (at < scan->end && (uint8_t)*at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* Strings */

/* Up to the next quote, backslash, control or non-ASCII byte. Most of a body passes through here.
 * As signed bytes, the last two kinds are both less than a space. */
per_token const char *skip_plain(const char *at, const char *end)
{
    for (block bytes; end - at >= (ptrdiff_t)sizeof bytes; at += sizeof bytes) {
        memcpy(&bytes, at, sizeof bytes);
        block_halves halves = (block_halves)((bytes < ' ') | (bytes == '"') | (bytes == '\\'));
        if (halves[0])
            return at + __builtin_ctzll(le64toh(halves[0])) / 8;
        if (halves[1])
            return at + 8 + __builtin_ctzll(le64toh(halves[1])) / 8;
    }
    while (at < end && (int8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* The UTF-16 unit of a \uXXXX at `at`, or -1. */
static int32_t unit_at(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int digit = text_hex_digit(at[i]);
        if (digit < 0)
            return -1;
        unit = unit << 4 | digit;
    }
    return unit;
}

/* The length of the escape at `at`, a surrogate pair being one, or 0. */
static inline size_t read_escape(const char *at, const char *end, uint32_t *ret_point)
{
    *ret_point = end - at >= 2 ? (uint8_t)simple_escapes[(uint8_t)at[1]] : 0;
    if (*ret_point)
        return 2;
    int32_t first = unit_at(at, end);
    if (first < 0xd800 || first > 0xdfff) {
        *ret_point = (uint32_t)first;
        return first < 0 ? 0 : 6;
    }
    int32_t second = unit_at(at + 6, end);
    if (first > 0xdbff || second < 0xdc00 || second > 0xdfff)
        return 0;
    *ret_point = (uint32_t)(0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00));
    return 12;
}

/* A run of non-ASCII bytes is UTF-8 or not whatever is around it. */
static const char *scan_wide(const struct scan *scan, const char *at)
{
    for (size_t size; at < scan->end && (int8_t)*at < 0; at += size) {
        size = text_utf8_len(at, (size_t)(scan->end - at));
        if (size == 0)
            return malformed(scan, at, "a string is not UTF-8");
    }
    return at;
}

per_token const char *scan_string(const struct scan *scan, const char *at, bool *ret_escaped)
{
    for (at++; at;) {
        at = skip_plain(at, scan->end);
        char byte = peek(scan, at);
        if (byte == '"')
            return at + 1;
        if (byte == '\\') {
            uint32_t point;
            size_t len = read_escape(at, scan->end, &point);
            at = len ? at + len : malformed(scan, at, "a bad escape or a lone surrogate");
            *ret_escaped = true;
        } else if ((int8_t)byte < 0) {
            at = scan_wide(scan, at);
        } else {
            at = malformed(scan, at, "a control character in a string");
        }
    }
    return NULL;
}

static char *put_utf8(char *out, uint32_t point)
{
    static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return out;
}

struct cursor json_scan_string(const struct json_span *string, char *room)
{
    const char *at = string->text.data + 1, *end = at + string->text.len - 2;
    if (!string->escaped)
        return (struct cursor){ at, (size_t)(end - at) };
    char *out = room;
    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        uint32_t point;
        out = mempcpy(out, at, (size_t)(escape - at));
        at = escape + read_escape(escape, end, &point);
        out = put_utf8(out, point);
    }
    out = mempcpy(out, at, (size_t)(end - at));
    return (struct cursor){ room, (size_t)(out - room) };
}

char *json_scan_room(const struct json_span *string)
{
    return string->escaped ? xreallocarray(NULL, string->text.len, 1) : NULL;
}

/* Numbers and literals */

per_token const char *scan_digits(const struct scan *scan, const char *at)
{
    const char *first = at;
    while (at < scan->end && *at >= '0' && *at <= '9')
        at++;
    return at > first ? at : malformed(scan, at, "expected a digit");
}

per_token const char *scan_number(const struct scan *scan, const char *at)
{
    at += *at == '-';
    at = peek(scan, at) == '0' ? at + 1 : scan_digits(scan, at);
    if (at && peek(scan, at) == '.')
        at = scan_digits(scan, at + 1);
    if (at && (peek(scan, at) | 0x20) == 'e') {
        char sign = peek(scan, ++at);
        at = scan_digits(scan, at + (sign == '+' || sign == '-'));
    }
    return at;
}

static inline const char *scan_literal(const struct scan *scan, const char *at, const char *word)
{
    size_t len = strlen(word);
    if ((size_t)(scan->end - at) < len || memcmp(at, word, len) != 0)
        return malformed(scan, at, "expected a value");
    return at + len;
}

/* Keys */

/* Takes one character, and gives the small ASCII letter that Go, Java or .NET would fold it to. */
static char take_folded(struct cursor *text)
{
    uint32_t point = (uint8_t)text->data[0];
    size_t size = point < 0x80 ? 1 : text_utf8_char(text->data, text->len, &point);
    *text = (struct cursor){ text->data + size, text->len - size };
    switch (point) {
    case 'A' ... 'Z':
        return (char)(point | 0x20);
    case 0x130: /* capital I with a dot */
    case 0x131: /* small i without one */
        return 'i';
    case 0x17f: /* long s */
        return 's';
    case 0x212a: /* the Kelvin sign */
        return 'k';
    default:
        return point < 0x80 ? (char)point : '\0';
    }
}

/* Whether a key is the wanted one in any case. Most differ in their first byte. */
static bool matches(struct cursor key, struct cursor wanted)
{
    if (key.len < wanted.len || ((int8_t)key.data[0] > 0 && (key.data[0] ^ wanted.data[0]) & ~0x20))
        return false;
    if (cursor_equal(key, wanted))
        return true;
    while (key.len > 0 && wanted.len > 0)
        if (take_folded(&key) != take_folded(&wanted))
            return false;
    return key.len == wanted.len;
}

static void skip_joiners(struct cursor *text)
{
    while (text->len > 0 && (text->data[0] == '_' || text->data[0] == '-'))
        *text = (struct cursor){ text->data + 1, text->len - 1 };
}

bool json_scan_resembles(struct cursor key, struct cursor wanted)
{
    for (;;) {
        skip_joiners(&key);
        skip_joiners(&wanted);
        if (key.len == 0 || key.data[0] == '\0' || wanted.len == 0)
            return wanted.len == 0 && (key.len == 0 || key.data[0] == '\0');
        if (take_folded(&key) != take_folded(&wanted))
            return false;
    }
}

static bool remember_key(const struct scan *scan, struct keys *keys, const struct json_span *key)
{
    if (keys->count == JSON_SCAN_MAX_MEMBERS)
        return too_large(scan, JSON_SCAN_MAX_MEMBERS, "members in an object that rules read");
    if (key->escaped && key->text.len > sizeof keys->room - keys->room_used)
        return too_large(scan, JSON_SCAN_MAX_ESCAPED_KEYS, "bytes of escaped keys in an object");
    struct cursor name = json_scan_string(key, keys->room + keys->room_used);
    if (key->escaped) {
        keys->room_used += name.len;
        for (size_t i = 0; i < name.len; i++)
            if ((uint8_t)name.data[i] < ' ')
                return ambiguous(scan, key, "holds a control character");
    }
    for (size_t i = 0; i < keys->count; i++)
        if (cursor_equal(keys->seen[i], name))
            return ambiguous(scan, key, "is repeated");
    keys->seen[keys->count++] = name;
    return true;
}

/* Finds the row that wants this member of `parent`, if one does. */
static bool pick_key(const struct scan *scan, struct keys *keys, int parent,
                     const struct json_span *key, int *ret_row)
{
    if (!remember_key(scan, keys, key))
        return false;
    struct cursor name = keys->seen[keys->count - 1];
    for (int row = parent + 1; row < (int)scan->count; row++) {
        if (scan->picks[row].parent != (unsigned)parent || !matches(name, scan->picks[row].key))
            continue;
        *ret_row = row;
        return cursor_equal(name, scan->picks[row].key) ||
               ambiguous(scan, key, "differs only in case from one that the protocol uses");
    }
    return true;
}

/* Values */

per_token const char *scan_value(struct scan *scan, const char *at, int row);

per_token const char *scan_member(struct scan *scan, const char *at, int parent, struct keys *keys)
{
    struct json_span key = { .kind = JSON_KIND_STRING, .text.data = at };
    if (peek(scan, at) != '"')
        return malformed(scan, at, "expected a key");
    at = scan_string(scan, at, &key.escaped);
    if (!at)
        return NULL;
    key.text.len = (size_t)(at - key.text.data);
    int row = NO_ROW;
    if (keys && !pick_key(scan, keys, parent, &key, &row))
        return NULL;
    at = skip_space(scan, at);
    if (peek(scan, at) != ':')
        return malformed(scan, at, "expected a colon");
    return scan_value(scan, skip_space(scan, at + 1), row);
}

/* An array or an object, by its `closer`. */
static const char *scan_items(struct scan *scan, const char *at, char closer, int row,
                              struct keys *keys)
{
    if (++scan->depth > JSON_SCAN_MAX_DEPTH &&
        !too_large(scan, JSON_SCAN_MAX_DEPTH, "levels of nesting"))
        return NULL;
    at = skip_space(scan, at + 1);
    for (bool more = peek(scan, at) != closer; more;) {
        at = closer == '}' ? scan_member(scan, at, row, keys) : scan_value(scan, at, NO_ROW);
        if (!at)
            return NULL;
        at = skip_space(scan, at);
        more = peek(scan, at) == ',';
        if (more)
            at = skip_space(scan, at + 1);
        else if (peek(scan, at) != closer)
            return malformed(scan, at, "expected a comma or a closing bracket");
    }
    scan->depth--;
    return at + 1;
}

/* Not inlined, so that only these objects pay for `keys` in stack. */
__attribute__((noinline)) static const char *scan_picked(struct scan *scan, const char *at, int row)
{
    struct keys keys;
    keys.count = keys.room_used = 0;
    return scan_items(scan, at, '}', row, &keys);
}

per_token const char *scan_value(struct scan *scan, const char *at, int row)
{
    struct json_span span = { .text.data = at };
    switch (peek(scan, at)) {
    case '"':
        span.kind = JSON_KIND_STRING;
        at = scan_string(scan, at, &span.escaped);
        break;
    case '{':
        span.kind = JSON_KIND_OBJECT;
        at = row != NO_ROW && scan->parents >> row & 1 ? scan_picked(scan, at, row)
                                                       : scan_items(scan, at, '}', NO_ROW, NULL);
        break;
    case '[':
        span.kind = JSON_KIND_ARRAY;
        at = scan_items(scan, at, ']', NO_ROW, NULL);
        break;
    case '-':
    case '0' ... '9':
        span.kind = JSON_KIND_NUMBER;
        at = scan_number(scan, at);
        break;
    case 't':
    case 'f':
        span.kind = JSON_KIND_BOOLEAN;
        at = *at == 't' ? scan_literal(scan, at, "true") : scan_literal(scan, at, "false");
        break;
    default:
        span.kind = JSON_KIND_NULL;
        at = scan_literal(scan, at, "null");
    }
    if (at && row != NO_ROW) {
        span.text.len = (size_t)(at - span.text.data);
        scan->spans[row] = span;
    }
    return at;
}

bool json_scan(struct cursor text, const struct json_pick *picks, size_t count,
               struct json_span *ret, struct error *err)
{
    const char *start = text.data ? text.data : "";
    struct scan scan = { start, start + text.len, picks, ret, count, .err = err };
    memset(ret, 0, count * sizeof *ret);
    for (size_t row = 1; row < count; row++)
        scan.parents |= UINT64_C(1) << picks[row].parent;
    const char *at = scan_value(&scan, skip_space(&scan, start), 0);
    if (!at)
        return false;
    at = skip_space(&scan, at);
    return at == scan.end || malformed(&scan, at, "more follows the value");
}

/* Takes one of the bytes in `marks` off `rest`, and then a value. */
static bool take_value(struct cursor *rest, const char marks[static 2], struct json_span *ret)
{
    struct error unused;
    if (cursor_empty(rest) || (rest->data[0] != marks[0] && rest->data[0] != marks[1]))
        return false;
    struct scan scan = { rest->data, rest->data + rest->len, .spans = ret, .err = &unused };
    const char *at = skip_space(&scan, scan.start + 1);
    at = peek(&scan, at) == ']' || peek(&scan, at) == '}' ? NULL : scan_value(&scan, at, 0);
    return at && cursor_skip(rest, (size_t)(skip_space(&scan, at) - scan.start));
}

bool json_scan_element(struct cursor *rest, struct json_span *ret)
{
    return take_value(rest, "[,", ret);
}

bool json_scan_member(struct cursor *rest, struct json_span *ret_key, struct json_span *ret_value)
{
    return take_value(rest, "{,", ret_key) && take_value(rest, "::", ret_value);
}
