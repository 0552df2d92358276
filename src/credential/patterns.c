/* A window as long as the shortest match slides over the text. It is read from its end, and the
 * first pair of bytes that no match could hold moves it past that pair, so most bytes of most texts
 * are never looked at. Only where every pair fits are the patterns tried. */
#include "credential/patterns.h"

#include <ctype.h>

#include "base/alloc.h"
#include "credential/encode.h"

enum {
    MAX_WINDOW = 32,
    MAX_SPELLING = 7,
    LEAD = 3,
};

/* In a form, C is the character, H and L are its hexadecimal digits, and D is it in decimal. */
static const struct spelling {
    const char *form;
    const char *only; /* the characters that it is for, or NULL for all */
} spellings[] = {
    { "C" },
    { "%HL" },
    { "%25HL" }, /* a URL within a URL */
    { "\\u00HL" },
    { "\\\\u00HL" }, /* JSON within JSON */
    { "\\C", "\"\\/'" },
    { "\\\\C", "/" },
    { "\\\\\\C", "\"\\/" },
    { "&#xHL;" },
    { "&#D;" },
    { "&#0D;", "'" },
    { "&amp;", "&" },
    { "&lt;", "<" },
    { "&gt;", ">" },
    { "&quot;", "\"" },
    { "&apos;", "'" },
    { "+", " " },
    { "-", "+" }, /* base64url */
    { "_", "/" },
};

/* Returns the length, which is 0 if the character has no such spelling. */
static size_t spell(char character, const struct spelling *spelling, char out[MAX_SPELLING])
{
    static const char digits[] = "0123456789abcdef";
    if (spelling->only && !strchr(spelling->only, character))
        return 0;
    size_t len = 0;
    for (const char *form = spelling->form; *form; form++) {
        if (*form == 'D') {
            if (character >= 100)
                out[len++] = '1';
            out[len++] = digits[character / 10 % 10];
            out[len++] = digits[character % 10];
        } else if (*form == 'H' || *form == 'L') {
            out[len++] = digits[*form == 'H' ? character >> 4 : character & 15];
        } else {
            out[len++] = *form == 'C' ? character : *form;
        }
    }
    return len;
}

static bool has_pair(const pair_set pairs, const char *at)
{
    uint16_t pair;
    memcpy(&pair, at, sizeof pair);
    return pairs[pair / 8] >> (pair % 8) & 1;
}

static void add_pair(pair_set pairs, char first, char second)
{
    for (unsigned cases = 0; cases < 4; cases++) {
        char bytes[] = { cases & 1 ? toupper(first) : tolower(first),
                         cases & 2 ? toupper(second) : tolower(second) };
        uint16_t pair;
        memcpy(&pair, bytes, sizeof pair);
        pairs[pair / 8] |= 1 << (pair % 8);
    }
}

static void index_pattern(struct patterns *patterns, struct cursor text)
{
    char before[ARRAY_LEN(spellings)], ends[ARRAY_LEN(spellings)], bytes[MAX_SPELLING];
    size_t before_count = 0;
    for (size_t at = 0; at < text.len && at < MAX_WINDOW; at++) {
        size_t end_count = 0;
        for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
            size_t len = spell(text.data[at], &spellings[i], bytes);
            if (len == 0)
                continue;
            for (size_t j = 0; j < before_count; j++)
                add_pair(patterns->pairs, before[j], bytes[0]);
            for (size_t j = 1; j < len; j++)
                add_pair(patterns->pairs, bytes[j - 1], bytes[j]);
            ends[end_count++] = bytes[len - 1];
        }
        memcpy(before, ends, end_count);
        before_count = end_count;
    }
}

static void index_opening(struct patterns *patterns, const char *text)
{
    char first[MAX_SPELLING], second[MAX_SPELLING];
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        size_t len = spell(text[0], &spellings[i], first);
        if (len > 0)
            patterns->starts[tolower(first[0])] = patterns->starts[toupper(first[0])] = true;
        if (len > 1)
            add_pair(patterns->openings, first[0], first[1]);
        for (size_t j = 0; len == 1 && j < ARRAY_LEN(spellings); j++)
            if (spell(text[1], &spellings[j], second) > 0)
                add_pair(patterns->openings, first[0], second[0]);
    }
}

static void add_pattern(struct patterns *patterns, struct pattern pattern)
{
    size_t len = pattern.text.len, window = patterns->count ? patterns->window : MAX_WINDOW;
    patterns->window = len < window ? len : window;
    if (len * MAX_SPELLING > patterns->longest)
        patterns->longest = len * MAX_SPELLING;
    index_opening(patterns, pattern.text.data);
    index_pattern(patterns, view_of_buf(&pattern.text));
    patterns->items = xreallocarray(patterns->items, patterns->count + 1, sizeof pattern);
    patterns->items[patterns->count++] = pattern;
}

/* Base64 gives a secret three forms, by how many bytes precede it, and mixes the digit at each edge
 * with a neighbour. In Basic authentication the neighbours are known. */
static const struct base64_form {
    const char *before, *after;
    size_t unknown_digits; /* at the start */
    bool ends;
} base64_forms[] = {
    { "", "", 0, true },   { ":", "", 0, true },  { "?:", "", 2, true },  /* a password */
    { "", ":", 0, false },                                                /* a user */
    { "", "", 0, false },  { "?", "", 2, false }, { "??", "", 3, false }, /* anywhere */
};

static struct buf in_base64(const char *text, const struct base64_form *form)
{
    scoped_buf struct buf bytes = { .secret = true };
    struct buf digits = { .secret = true };
    buf_printf(&bytes, "%s%s%s", form->before, text, form->after);
    encode_base64(&digits, view_of_buf(&bytes));
    if (!form->ends)
        digits.len = bytes.len * 8 / 6;
    buf_consume(&digits, form->unknown_digits);
    return digits;
}

void patterns_add_secret(struct patterns *patterns, const char *secret, const char *placeholder)
{
    struct pattern plain = { .text.secret = true };
    buf_add_text(&plain.text, secret);
    buf_add_text(&plain.replacement, placeholder);
    add_pattern(patterns, plain);
    for (size_t i = 0; i < ARRAY_LEN(base64_forms); i++)
        add_pattern(patterns, (struct pattern){ in_base64(secret, &base64_forms[i]),
                                                in_base64(placeholder, &base64_forms[i]) });
    patterns->spaced |= strpbrk(secret, " \"") != NULL;
}

void patterns_free(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        buf_free(&patterns->items[i].text);
        buf_free(&patterns->items[i].replacement);
    }
    free(patterns->items);
    explicit_bzero(patterns, sizeof *patterns);
}

/* Bit N of the result says that the first N bytes of `text` spell `character`. */
static uint64_t read_character(char character, struct cursor text, bool *cut_short)
{
    if (cursor_empty(&text)) {
        *cut_short = true;
        return 0;
    }
    if (isalnum((uint8_t)text.data[0]))
        return tolower(text.data[0]) == tolower(character) ? 1 << 1 : 0;
    uint64_t lengths = text.data[0] == character ? 1 << 1 : 0;
    for (size_t i = 1; i < ARRAY_LEN(spellings); i++) {
        char bytes[MAX_SPELLING];
        size_t len =
            spellings[i].form[0] == text.data[0] ? spell(character, &spellings[i], bytes) : 0;
        if (len == 0 || strncasecmp(bytes, text.data, len < text.len ? len : text.len) != 0)
            continue;
        if (len <= text.len)
            lengths |= 1U << len;
        else
            *cut_short = true;
    }
    return lengths;
}

/* The most bytes at the start of `text` that spell `wanted`, or 0. A `%` or a backslash may stand
 * for itself or begin an escape, so every reading is followed at once: bit N of `readings` is one
 * that has come to `base` + N. */
static size_t read_pattern(struct cursor wanted, struct cursor text, bool *cut_short)
{
    uint64_t readings = 1;
    size_t base = 0;
    for (size_t i = 0; i < wanted.len; i++) {
        uint64_t next = 0;
        for (; readings; readings &= readings - 1) {
            size_t offset = (size_t)__builtin_ctzll(readings), at = base + offset;
            struct cursor rest = { text.data + at, text.len - at };
            next |= read_character(wanted.data[i], rest, cut_short) << offset;
        }
        if (!next)
            return 0;
        base += (size_t)__builtin_ctzll(next);
        readings = next >> __builtin_ctzll(next);
    }
    return base + 63 - (size_t)__builtin_clzll(readings);
}

static bool match_at(const struct patterns *patterns, struct cursor text, size_t at, bool more,
                     struct match *ret)
{
    struct cursor rest = { text.data + at, text.len - at };
    struct match best = { at };
    bool cut_short = false;
    for (size_t i = 0; i < patterns->count; i++) {
        size_t len = read_pattern(view_of_buf(&patterns->items[i].text), rest, &cut_short);
        if (len > best.len)
            best = (struct match){ at, len, &patterns->items[i] };
    }
    *ret = more && cut_short ? (struct match){ at } : best;
    return best.len > 0;
}

bool patterns_find(const struct patterns *patterns, struct cursor text, size_t last_start,
                   bool more, struct match *ret)
{
    size_t window = patterns->window;
    if (patterns->count == 0 || text.len < window)
        return false;
    if (last_start > text.len - window)
        last_start = text.len - window;

    size_t fitting = 0; /* the pairs from the window's start up to this byte are known to fit */
    for (size_t at = 0; at <= last_start;) {
        size_t end = at + window - 1, from = end, known = fitting > at ? fitting : at;
        while (from > known && has_pair(patterns->pairs, text.data + from - 1))
            from--;
        fitting = end;
        if (from > known)
            at = from;
        else if (has_pair(patterns->openings, text.data + at) &&
                 match_at(patterns, text, at, more, ret))
            return true;
        else
            at++;
    }
    return false;
}

static bool could_be_within(const struct patterns *patterns, char byte)
{
    return byte == ' ' || byte == '"' ? patterns->spaced : byte > ' ' && byte <= '~';
}

static bool could_begin(const struct patterns *patterns, struct cursor text)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct buf *wanted = &patterns->items[i].text;
        bool cut_short = false;
        if (text.len < wanted->len * MAX_SPELLING &&
            (read_pattern((struct cursor){ wanted->data, LEAD }, text, &cut_short) || cut_short))
            return true;
    }
    return false;
}

size_t patterns_undecided(const struct patterns *patterns, struct cursor text)
{
    size_t at = text.len;
    while (at > 0 && text.len - at < patterns->longest &&
           could_be_within(patterns, text.data[at - 1]))
        at--;
    while (at < text.len &&
           !(patterns->starts[(uint8_t)text.data[at]] &&
             could_begin(patterns, (struct cursor){ text.data + at, text.len - at })))
        at++;
    return at;
}
