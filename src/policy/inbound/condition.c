/* What a condition says of one value. */
#include "policy/inbound/condition.h"

#include <ctype.h>
#include <sys/param.h>

#include "policy/inbound/spellings.h"

enum {
    MAX_DIGITS = 15, /* which a double holds exactly */
};

static struct cursor view_of(const json_t *string)
{
    return (struct cursor){ json_string_value(string) ?: "", json_string_length(string) };
}

/* Text that a server may take for other text */

static bool is_wide(char byte)
{
    return (uint8_t)byte >= 0x80;
}

/* What a server may trim or strip. That includes spaces beyond ASCII. */
static bool is_padding(char byte)
{
    return (uint8_t)byte <= ' ' || byte == '"' || byte == '\'' || is_wide(byte);
}

static struct cursor unpadded(struct cursor text)
{
    while (text.len > 0 && is_padding(text.data[0]))
        text = (struct cursor){ text.data + 1, text.len - 1 };
    while (text.len > 0 && is_padding(text.data[text.len - 1]))
        text.len--;
    return text;
}

static bool has_wide(struct cursor text)
{
    for (size_t i = 0; i < text.len; i++)
        if (is_wide(text.data[i]))
            return true;
    return false;
}

/* Unicode's foldings and normal forms are not known here, so any two such texts may be the same. */
static bool resembles(struct cursor given, struct cursor named)
{
    if (has_wide(given) && has_wide(named))
        return true;
    return cursor_equal_folded(unpadded(given), unpadded(named));
}

/* Paths */

/* Takes the next segment that is neither empty nor `.`. */
static bool next_segment(struct cursor *path, struct cursor *ret)
{
    while (!cursor_empty(path)) {
        if (!cursor_until(path, '/', ret))
            *ret = *path, path->len = 0;
        if (ret->len > 0 && !cursor_is(*ret, "."))
            return true;
    }
    return false;
}

static bool has_escape(struct cursor text)
{
    for (size_t i = 0; i < text.len; i++)
        if (spelling_escape_at(text, i) >= 0)
            return true;
    return false;
}

/* `..` is not resolved, since where it leads depends on the server's symbolic links. */
static bool is_plain_path(struct cursor path)
{
    if (path.len == 0 || path.data[0] != '/' || (path.len > 1 && path.data[1] == '/'))
        return false;
    for (size_t i = 0; i < path.len; i++) {
        int escaped = spelling_escape_at(path, i);
        if ((uint8_t)path.data[i] < ' ' || path.data[i] == '\\' ||
            (escaped >= 0 && (escaped < ' ' || strchr("./\\%", escaped))))
            return false;
    }
    for (struct cursor segment; next_segment(&path, &segment);)
        if (cursor_is(unpadded(segment), ".."))
            return false;
    return true;
}

static enum match match_directory(struct cursor path, struct cursor directory)
{
    enum match match = MATCH_YES;
    for (struct cursor given, named; next_segment(&directory, &named);) {
        if (!next_segment(&path, &given))
            return MATCH_NO;
        if (cursor_equal(given, named))
            continue;
        if (!resembles(given, named) && !has_escape(given))
            return MATCH_NO;
        match = MATCH_UNCLEAR;
    }
    return match;
}

/* Values */

static enum match match_constant(struct cursor text, struct cursor constant)
{
    return cursor_equal(text, constant) ? MATCH_YES
           : resembles(text, constant)  ? MATCH_UNCLEAR
                                        : MATCH_NO;
}

static enum match match_any(const json_t *list, struct cursor text,
                            enum match (*match_one)(struct cursor, struct cursor))
{
    enum match best = MATCH_NO;
    for (size_t i = 0; i < json_array_size(list) && best != MATCH_YES; i++) {
        enum match match = match_one(text, view_of(json_array_get(list, i)));
        best = MAX(best, match);
    }
    return best;
}

enum match condition_match_string(const struct condition *condition, struct cursor text)
{
    if (memchr(text.data, '\0', text.len))
        return MATCH_UNCLEAR;
    if (condition->under)
        return is_plain_path(text) ? match_any(condition->under, text, match_directory)
                                   : MATCH_UNCLEAR;
    if (json_is_string(json_array_get(condition->is, 0)))
        return match_any(condition->is, text, match_constant);
    if (pattern_matches(&condition->matches, text, 0))
        return MATCH_YES;
    return condition->matches.count == 0 ||
                   pattern_matches(&condition->matches, text, PATTERN_LOOSE) ||
                   pattern_matches(&condition->matches, unpadded(text), PATTERN_LOOSE)
               ? MATCH_UNCLEAR
               : MATCH_NO;
}

bool condition_parse_integer(struct cursor text, json_int_t *ret)
{
    bool negative = cursor_take(&text, "-");
    if (text.len == 0 || text.len > MAX_DIGITS || (text.data[0] == '0' && text.len + negative > 1))
        return false;
    json_int_t number = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!isdigit((uint8_t)text.data[i]))
            return false;
        number = number * 10 + (text.data[i] - '0');
    }
    *ret = negative ? -number : number;
    return true;
}

enum match condition_match_other(const struct condition *condition, struct cursor json)
{
    json_int_t number = 0;
    bool whole = condition_parse_integer(json, &number), truth = cursor_is(json, "true");
    if (whole && (condition->min || condition->max))
        return (!condition->min || number >= json_integer_value(condition->min)) &&
                       (!condition->max || number <= json_integer_value(condition->max))
                   ? MATCH_YES
                   : MATCH_NO;

    const json_t *constant = json_array_get(condition->is, 0);
    if (whole ? !json_is_integer(constant)
              : !json_is_boolean(constant) || !(truth || cursor_is(json, "false")))
        return MATCH_UNCLEAR;
    size_t i;
    json_array_foreach (condition->is, i, constant)
        if (whole ? json_integer_value(constant) == number : json_is_true(constant) == truth)
            return MATCH_YES;
    return MATCH_NO;
}
