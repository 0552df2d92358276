#include "compiler/secrets.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/variables.h"
#include "base/wipe.h"
#include "credential/placeholder.h"

static bool refuse(struct error *err, const char *message, const char *hint)
{
    error_set(err, "secret_invalid", "%s", message);
    return fail_hint(err, "%s", hint);
}

static const char *first_variable(const json_t *secret)
{
    return json_string_value(json_array_get(json_object_get(secret, "variables"), 0));
}

static bool opens_quote(struct cursor text)
{
    return cursor_take(&text, "\"") || cursor_take(&text, "'");
}

static bool set_value(json_t *secret, struct cursor text, struct error *err)
{
    scoped_wiped char *value = xstrndup(text.data, text.len);
    if (strpbrk(value, "\r\n"))
        return refuse(err, "the secret has more than one line",
                      "supply the secret alone, as with `pass show NAME | head -n 1`");
    if (cursor_unquoted(text).len < text.len)
        return refuse(err, "the secret is in quotation marks",
                      "supply the secret alone, as with `jq -r`");
    if (placeholder_find_mark(text))
        return refuse(err, "that is a sandbox's placeholder, not a secret",
                      "supply the real secret, from outside any sandbox");
    return secret_check(value, err) &&
           json_object_set_new(secret, "value", json_string(value)) == 0;
}

static json_t *secret_named(json_t *secrets, struct cursor name,
                            int (*compare)(const char *, const char *, size_t))
{
    size_t i, j;
    json_t *secret, *variable;
    json_array_foreach (secrets, i, secret)
        json_array_foreach (json_object_get(secret, "variables"), j, variable)
            if (json_string_length(variable) == name.len &&
                compare(json_string_value(variable), name.data, name.len) == 0)
                return secret;
    return NULL;
}

/* Leaves what follows the `=` in `line`. */
static bool take_name(struct cursor *line, struct cursor *ret)
{
    *line = cursor_trimmed(*line);
    (void)(cursor_take(line, "export ") || cursor_take(line, "export\t"));
    if (!cursor_until(line, '=', ret))
        return false;
    *ret = cursor_trimmed(*ret);
    return true;
}

static bool is_left_open(struct cursor text)
{
    return opens_quote(text) && cursor_unquoted(text).len == text.len;
}

/* A comment starts at a `#` after a blank, outside quotation marks. */
static struct cursor without_comment(struct cursor text)
{
    for (size_t i = 1; i < text.len; i++) {
        if (text.data[i] != '#' || !isblank((uint8_t)text.data[i - 1]))
            continue;
        struct cursor before = cursor_trimmed((struct cursor){ text.data, i });
        if (!is_left_open(before))
            return before;
    }
    return cursor_trimmed(text);
}

/* Other lines are passed over, so that a tool's whole output or a profile's section will do. */
static bool read_assignment(json_t *secrets, struct cursor line, struct error *err)
{
    struct cursor name;
    if (!take_name(&line, &name))
        return true;
    json_t *secret = secret_named(secrets, name, strncasecmp);
    struct cursor written = without_comment(line), value = cursor_trimmed(cursor_unquoted(written));
    if (!secret || value.len == 0)
        return true;
    if (is_left_open(written)) {
        error_set(err, "secret_invalid", "%s has more than one line, or an unclosed quotation mark",
                  first_variable(secret));
        return fail_hint(err, "supply it as NAME=VALUE, on one line");
    }
    if (!json_object_get(secret, "value"))
        return set_value(secret, value, err);
    error_set(err, "secret_invalid", "%s is given twice", first_variable(secret));
    return fail_hint(err, "supply one set of secrets, such as a single profile");
}

/* As in OTHER_KEY=..., but not in Base64 with its padding. */
static bool looks_assigned(struct cursor name, struct cursor value)
{
    scoped_wiped char *word = xstrndup(name.data, name.len);
    return variable_looks_like_name(word) && value.len > 0 && value.data[0] != '=';
}

/* Letter case counts here, since `token=...` may well be a secret as a whole. */
static bool has_assignment(json_t *secrets, struct cursor text)
{
    for (struct cursor line, name; cursor_line(&text, &line);)
        if (take_name(&line, &name) &&
            (secret_named(secrets, name, strncmp) || looks_assigned(name, line)))
            return true;
    return false;
}

bool secrets_read(json_t *secrets, struct cursor text, struct error *err)
{
    (void)cursor_take(&text, UTF8_BOM);
    text = cursor_trimmed(text);
    if (text.len == 0)
        return refuse(err, "the secret is empty", "check that its source gives it");
    if (memchr(text.data, '\0', text.len) || !text_is_utf8(text.data, text.len))
        return refuse(err, "the secret is not UTF-8 text", "save it as UTF-8, not as UTF-16");
    if (json_array_size(secrets) == 1 && !has_assignment(secrets, text))
        return set_value(json_array_get(secrets, 0), text, err);

    for (struct cursor line; cursor_line(&text, &line);)
        if (!read_assignment(secrets, line, err))
            return false;
    size_t i;
    const json_t *secret;
    json_array_foreach (secrets, i, secret) {
        if (!json_object_get(secret, "value") && !json_get_bool(secret, "optional")) {
            error_set(err, "secret_invalid", "%s is missing", first_variable(secret));
            return fail_hint(err, "set each of the type's variables for --from-env, or else supply "
                                  "lines of NAME=VALUE; --as names another variable");
        }
    }
    return true;
}
