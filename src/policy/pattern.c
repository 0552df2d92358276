#include "policy/pattern.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"

#define WILDCARDS "*?[{\\"

/* A glob without braces. */
struct pattern_choice {
    char *glob;
    size_t literal; /* the bytes before its first wildcard */
};

bool pattern_has_wildcard(const char *glob)
{
    return strpbrk(glob, WILDCARDS) != NULL;
}

/* Past one byte, escape or class; NULL if that does not end. A class may start with its `]`. */
static const char *next_token(const char *at)
{
    if (*at == '\\')
        return at[1] ? at + 2 : NULL;
    if (*at != '[')
        return at + 1;
    at += at[1] == '!' || at[1] == '^' ? 2 : 1;
    const char *end = *at ? strchr(at + 1, ']') : NULL;
    return end ? end + 1 : NULL;
}

static const char *check_syntax(const char *glob)
{
    bool braced = false;
    if (strlen(glob) > PATTERN_MAX_BYTES)
        return "is longer than 1024 bytes";
    for (const char *at = glob, *next; *at; at = next) {
        if (!(next = next_token(at)))
            return *at == '[' ? "has a `[` without its `]`" : "ends in a backslash";
        if (*at == (braced ? '{' : '}'))
            return braced ? "has braces within braces" : "has a `}` without its `{`";
        braced ^= *at == '{' || *at == '}';
    }
    return braced ? "has a `{` without its `}`" : NULL;
}

static const char *find_token(const char *at, const char *among)
{
    while (*at && !strchr(among, *at))
        at = next_token(at);
    return at;
}

static bool expand(struct pattern *pattern, const char *glob, size_t max_count)
{
    const char *open = find_token(glob, "{"), *close = find_token(open, "}");
    if (!*open) {
        pattern->choices =
            xreallocarray(pattern->choices, pattern->count + 1, sizeof *pattern->choices);
        pattern->choices[pattern->count++] =
            (struct pattern_choice){ xstrdup(glob), strcspn(glob, WILDCARDS) };
        return pattern->count <= max_count;
    }
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = find_token(start, ",}");
        scoped_free char *one =
            xasprintf("%.*s%.*s%s", (int)(open - glob), glob, (int)(end - start), start, close + 1);
        if (!expand(pattern, one, max_count))
            return false;
    }
    return true;
}

const char *pattern_add(struct pattern *pattern, const char *glob)
{
    const char *why = check_syntax(glob);
    if (why || expand(pattern, glob, pattern->count + PATTERN_MAX_CHOICES))
        return why;
    return "has braces that stand for more than 64 patterns";
}

size_t pattern_count_choices(const char *glob)
{
    size_t count = 1;
    if (!strchr(glob, '{') || check_syntax(glob))
        return count;
    for (const char *at = glob; *(at = find_token(at, "{"));) {
        size_t alternatives = 1;
        while (*(at = find_token(at + 1, ",}")) == ',')
            alternatives++;
        count = MIN(count * alternatives, PATTERN_MAX_CHOICES);
    }
    return count;
}

void pattern_free(struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->count; i++)
        free(pattern->choices[i].glob);
    free(pattern->choices);
    *pattern = (struct pattern){ 0 };
}

/* Paths */

/* No canonical path has these, so a deny rule that did would never apply. */
static const char *check_path(const char *glob)
{
    const char *question = strchr(glob, '?');
    if (glob[0] != '/')
        return "does not start with `/`";
    if (strstr(glob, "//") || strstr(glob, "/./") || strstr(glob, "/../") ||
        text_ends_with(glob, "/.") || text_ends_with(glob, "/.."))
        return "has an empty, `.` or `..` segment";
    if (question && strchr(question, '='))
        return "has a query, which goes under `query`";
    if (strchr(glob, ';'))
        return "has a `;`, which is %3B if it is part of a name";
    return check_syntax(glob);
}

static bool is_plain_in_path(uint8_t byte)
{
    return byte && byte < 0x80 && (isalnum(byte) || strchr("-._~!$&'()+=:@", byte));
}

size_t pattern_spelt_len(const char *glob)
{
    size_t len = 0;
    for (const char *at = glob; *at; at++)
        len += is_plain_in_path((uint8_t)*at) || strchr("/*?[]{,}%", *at) ? 1 : strlen("%XX");
    return len;
}

static void spell_byte(uint8_t byte, struct buf *out)
{
    if (byte == '*' || byte == ',')
        buf_printf(out, "\\%c", byte);
    else if (is_plain_in_path(byte))
        buf_add(out, &byte, 1);
    else
        buf_printf(out, "%%%02X", byte);
}

const char *pattern_spell_path(const char *glob, struct buf *out)
{
    if (strcmp(glob, "**") == 0)
        glob = "/**";
    const char *why = check_path(glob);
    /* A `**` with only a slash after it is written for "anything", not for "any directory". */
    const char *end = glob + strlen(glob) - text_ends_with(glob, "/**/");
    for (const char *at = glob, *next; !why && at < end; at = next) {
        next = next_token(at);
        if (strchr("/*?[{,}", *at)) {
            buf_add(out, at, (size_t)(next - at));
        } else if (*at != '%') {
            spell_byte((uint8_t)next[-1], out);
        } else if (text_hex_pair(at + 1) >= 0) {
            spell_byte((uint8_t)text_hex_pair(at + 1), out);
            next = at + 3;
        } else {
            why = "has a `%` without two hexadecimal digits";
        }
    }
    return why ?: check_path(out->data);
}

/* Matching */

static uint8_t other_case(uint8_t byte)
{
    return (uint8_t)((byte | 0x20) - 'a') < 26 ? byte ^ 0x20 : byte;
}

static bool class_takes(const char *at, const char *end, uint8_t byte)
{
    bool negated = *at == '!' || *at == '^';
    for (at += negated; at < end; at++) {
        uint8_t low = (uint8_t)*at;
        if (at + 2 < end && at[1] == '-')
            at += 2;
        if (byte >= low && byte <= (uint8_t)*at)
            return !negated;
    }
    return negated;
}

/* The rest of the glob if its first token, which is no star, takes the byte; else NULL. */
static const char *take(const char *at, uint8_t byte, unsigned flags)
{
    uint8_t twin = flags & PATTERN_LOOSE ? other_case(byte) : byte;
    const char *next = next_token(at);
    if (*at != '?' && *at != '[')
        return (uint8_t)next[-1] == byte || (uint8_t)next[-1] == twin ? next : NULL;
    if (byte == '/' && (flags & PATTERN_PATH))
        return NULL;
    return *at == '?' || class_takes(at + 1, next - 1, byte) || class_takes(at + 1, next - 1, twin)
               ? next
               : NULL;
}

/* A wildcard that may be given more of the text. */
struct retry {
    const char *glob; /* what follows it; NULL if there is none */
    size_t at;
    bool segments; /* it takes only whole segments */
};

/* The text, with room for a final `/` that it does not have. */
struct subject {
    struct cursor text;
    size_t len;
    size_t suffix_from; /* where a `.` can first start a format's suffix */
};

static uint8_t byte_at(const struct subject *subject, size_t at)
{
    return at < subject->text.len ? (uint8_t)subject->text.data[at] : '/';
}

/* Only the last `*` and the last `**` are ever tried again, since whatever an earlier one could
 * take, they can. Once a `*` has run into the end of its segment, no later start in the same
 * segment can do better, and skipping those keeps the time linear in the text. */
static bool try_again(const struct subject *subject, struct retry *near, struct retry *far)
{
    if (near->glob && near->at < subject->len && byte_at(subject, near->at) != '/') {
        near->at++;
        return true;
    }
    if (!far->glob || far->at == subject->len)
        return false;
    while ((near->glob || far->segments) && far->at < subject->len &&
           byte_at(subject, far->at) != '/')
        far->at++;
    near->glob = NULL;
    return far->at++ < subject->len;
}

/* Whether the glob has named a path, and the rest of the text leads to the same handler. */
static bool ends_near(const char *rest, const struct subject *subject, size_t at, unsigned flags)
{
    if (at == 0 || at >= subject->text.len || byte_at(subject, at - 1) == '/')
        return false;
    uint8_t byte = byte_at(subject, at);
    return (byte == '/' ? flags & PATTERN_BELOW : byte == '.' && at >= subject->suffix_from) &&
           (!*rest || strcmp(rest, "/") == 0 || strcmp(rest, "/**") == 0);
}

static bool match(const char *glob, const struct subject *subject, unsigned flags)
{
    struct retry near = { 0 }, far = { 0 };
    const char *rest = glob;
    for (size_t at = 0;;) {
        if ((flags & PATTERN_FORMAT) && ends_near(rest, subject, at, flags))
            return true;
        const char *next = rest;
        while (*next == '*')
            next++;
        if (next - rest == 1 && (flags & PATTERN_PATH)) {
            near = (struct retry){ rest = next, at };
        } else if (next > rest) {
            if (!*next)
                return true;
            bool segments =
                (flags & PATTERN_PATH) && rest > glob && rest[-1] == '/' && *next == '/';
            far = (struct retry){ rest = next + segments, at, segments };
            near.glob = NULL;
        } else if (at == subject->len && !*rest) {
            return true;
        } else if (at < subject->len && *rest && (next = take(rest, byte_at(subject, at), flags))) {
            rest = next;
            at++;
        } else if (try_again(subject, &near, &far)) {
            rest = near.glob ?: far.glob;
            at = near.glob ? near.at : far.at;
        } else {
            return false;
        }
    }
}

static bool choice_matches(const struct pattern_choice *choice, struct cursor text, unsigned flags)
{
    if (flags & PATTERN_LOOSE) {
        bool slashed = text.len > 0 && text.data[text.len - 1] == '/';
        const char *last =
            text.len > 1 && !(flags & PATTERN_BELOW) ? memrchr(text.data, '/', text.len - 1) : NULL;
        size_t from = last ? (size_t)(last - text.data) : 0;
        return match(choice->glob, &(struct subject){ text, text.len, from }, flags) ||
               match(choice->glob,
                     &(struct subject){ text, slashed ? text.len - 1 : text.len + 1, from }, flags);
    }
    size_t same = choice->literal;
    if (text.len < same || (same > 0 && memcmp(text.data, choice->glob, same) != 0))
        return false;
    if (!choice->glob[same])
        return text.len == same;
    if (same > 1) { /* the last of them says whether a `**` starts a segment */
        text = (struct cursor){ text.data + same - 1, text.len - same + 1 };
        return match(choice->glob + same - 1, &(struct subject){ text, text.len }, flags);
    }
    return match(choice->glob, &(struct subject){ text, text.len }, flags);
}

bool pattern_matches(const struct pattern *pattern, struct cursor text, unsigned flags)
{
    for (size_t i = 0; i < pattern->count; i++)
        if (choice_matches(&pattern->choices[i], text, flags))
            return true;
    return false;
}

struct cursor pattern_prefix(const struct pattern *pattern)
{
    if (pattern->count == 0)
        return (struct cursor){ "", 0 };
    struct cursor prefix = { pattern->choices[0].glob, pattern->choices[0].literal };
    for (size_t i = 1; i < pattern->count; i++) {
        size_t same = 0;
        while (same < prefix.len && pattern->choices[i].glob[same] == prefix.data[same])
            same++;
        prefix.len = same;
    }
    if (prefix.len > 0 && prefix.data[prefix.len - 1] == '/')
        prefix.len--;
    return prefix;
}
