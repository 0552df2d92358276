/* Where a comment or a string ends decides what else is in a document, so both are read strictly.
 * Each function that measures a token gives 0 for an invalid one. */
#include "protocol/graphql_lexer.h"

#include <string.h>

#include "base/text.h"

/* NUL past the end, which no token holds. */
static char peek(struct cursor text, size_t at)
{
    return at < text.len ? text.data[at] : '\0';
}

static bool has_at(struct cursor text, size_t at, const char *word)
{
    return text.len - at >= strlen(word) && memcmp(text.data + at, word, strlen(word)) == 0;
}

static bool is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte);
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_name_byte(char byte)
{
    return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_' || is_digit(byte);
}

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

static bool is_control(char byte)
{
    return (uint8_t)byte < ' ' && byte != '\t';
}

/* Lexers disagree on whether a control character, U+0085, U+2028 or U+2029 ends a comment. */
static size_t comment_len(struct cursor text)
{
    size_t at = 1;
    for (; at < text.len && !is_line_end(text.data[at]); at++)
        if (is_control(text.data[at]) || has_at(text, at, "\xc2\x85") ||
            has_at(text, at, "\xe2\x80\xa8") || has_at(text, at, "\xe2\x80\xa9"))
            return 0;
    return at;
}

static size_t ignored_len(struct cursor text)
{
    char byte = peek(text, 0);
    if (byte == ' ' || byte == ',' || byte == '\t' || is_line_end(byte))
        return 1;
    if (byte == '#')
        return comment_len(text);
    return has_at(text, 0, "\xef\xbb\xbf") ? 3 : 0;
}

static size_t escape_len(struct cursor text, size_t at)
{
    if (peek(text, at + 1) != 'u')
        return is_one_of(peek(text, at + 1), "\"\\/bfnrt") ? 2 : 0;
    bool braced = peek(text, at + 2) == '{';
    size_t digits = 0;
    while ((braced || digits < 4) && text_hex_digit(peek(text, at + 2 + braced + digits)) >= 0)
        digits++;
    if (braced)
        return digits > 0 && peek(text, at + 3 + digits) == '}' ? digits + 4 : 0;
    return digits == 4 ? 6 : 0;
}

static size_t string_len(struct cursor text)
{
    for (size_t at = 1, step; !is_control(peek(text, at)); at += step) {
        if (text.data[at] == '"')
            return at + 1;
        step = text.data[at] == '\\' ? escape_len(text, at) : 1;
        if (step == 0)
            break;
    }
    return 0;
}

/* Its only escape is \""". After a second backslash, some lexers take that for the end. */
static size_t block_string_len(struct cursor text)
{
    for (size_t at = 3; !is_control(peek(text, at)) || is_line_end(peek(text, at));) {
        if (has_at(text, at, "\"\"\""))
            return at + 3;
        if (has_at(text, at, "\\\\\"\"\""))
            break;
        at += has_at(text, at, "\\\"\"\"") ? 4 : 1;
    }
    return 0;
}

static bool skip_digits(struct cursor text, size_t *at)
{
    size_t first = *at;
    while (is_digit(peek(text, *at)))
        ++*at;
    return *at > first;
}

static size_t number_len(struct cursor text)
{
    size_t at = text.data[0] == '-';
    if (peek(text, at) == '0')
        at++;
    else if (!skip_digits(text, &at))
        return 0;
    if (peek(text, at) == '.') {
        at++;
        if (!skip_digits(text, &at))
            return 0;
    }
    if (is_one_of(peek(text, at), "eE")) {
        at += 1 + is_one_of(peek(text, at + 1), "+-");
        if (!skip_digits(text, &at))
            return 0;
    }
    return is_name_byte(peek(text, at)) || peek(text, at) == '.' ? 0 : at;
}

static size_t name_len(struct cursor text)
{
    size_t len = 0;
    while (is_name_byte(peek(text, len)))
        len++;
    return len;
}

static size_t measure(struct cursor text, int *ret_kind)
{
    char byte = text.data[0];
    switch (byte) {
    case '"':
        *ret_kind = GRAPHQL_STRING;
        return has_at(text, 0, "\"\"\"") ? block_string_len(text) : string_len(text);
    case '-':
    case '0' ... '9':
        *ret_kind = GRAPHQL_NUMBER;
        return number_len(text);
    case '.':
        *ret_kind = GRAPHQL_SPREAD;
        return has_at(text, 0, "...") ? 3 : 0;
    default:
        *ret_kind = is_name_byte(byte) ? GRAPHQL_NAME : (uint8_t)byte;
        return is_name_byte(byte) ? name_len(text) : is_one_of(byte, "!$():=@[]{}");
    }
}

struct graphql_token graphql_next_token(struct cursor *rest)
{
    for (size_t len; (len = ignored_len(*rest)) > 0;)
        *rest = (struct cursor){ rest->data + len, rest->len - len };
    struct graphql_token token = { GRAPHQL_END, { rest->data, 0 } };
    if (cursor_empty(rest))
        return token;
    size_t len = measure(*rest, &token.kind);
    if (len == 0 || !cursor_slice(rest, len, &token.text))
        token.kind = GRAPHQL_INVALID;
    return token;
}
