#include "compiler/secrets.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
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

static bool set_value(json_t *secret, struct cursor text, struct error *err)
{
    scoped_wiped char *value = xstrndup(text.data, text.len);
    if (strpbrk(value, "\r\n"))
        return refuse(err, "the secret has more than one line",
                      "supply the secret alone, as with `pass show NAME | head -n 1`");
    if (placeholder_find_mark(text))
        return refuse(err, "that is a sandbox's placeholder, not a secret",
                      "supply the real secret, from outside any sandbox");
    return secret_check(value, err) &&
           json_object_set_new(secret, "value", json_string(value)) == 0;
}

static json_t *secret_named(json_t *secrets, struct cursor name)
{
    size_t i, j;
    json_t *secret, *variable;
    json_array_foreach (secrets, i, secret)
        json_array_foreach (json_object_get(secret, "variables"), j, variable)
            if (json_string_length(variable) == name.len &&
                strncasecmp(json_string_value(variable), name.data, name.len) == 0)
                return secret;
    return NULL;
}

/* Other lines are passed over, so that a tool's whole output or a profile's section will do. */
static bool read_assignment(json_t *secrets, struct cursor line, struct error *err)
{
    struct cursor name;
    (void)cursor_take(&line, "export ");
    if (!cursor_until(&line, '=', &name))
        return true;
    json_t *secret = secret_named(secrets, cursor_trimmed(name));
    struct cursor value = cursor_unquoted(cursor_trimmed(line));
    if (!secret || value.len == 0)
        return true;
    if (!json_object_get(secret, "value"))
        return set_value(secret, value, err);
    error_set(err, "secret_invalid", "%s is given twice", first_variable(secret));
    return fail_hint(err, "supply one set of secrets, such as a single profile");
}

bool secrets_read(json_t *secrets, struct cursor text, struct error *err)
{
    (void)cursor_take(&text, UTF8_BOM);
    text = cursor_trimmed(text);
    if (text.len == 0)
        return refuse(err, "the secret is empty", "check that its source gives it");
    if (memchr(text.data, '\0', text.len) || !text_is_utf8(text.data, text.len))
        return refuse(err, "the secret is not UTF-8 text", "save it as UTF-8, not as UTF-16");
    if (json_array_size(secrets) == 1)
        return set_value(json_array_get(secrets, 0), text, err);

    for (struct cursor line; cursor_line(&text, &line);)
        if (!read_assignment(secrets, cursor_trimmed(line), err))
            return false;
    size_t i;
    const json_t *secret;
    json_array_foreach (secrets, i, secret) {
        if (!json_object_get(secret, "value") && !json_get_bool(secret, "optional")) {
            error_set(err, "secret_invalid", "%s is missing", first_variable(secret));
            return fail_hint(err, "this type has several secrets: set each variable for "
                                  "--from-env, or else supply lines of NAME=VALUE");
        }
    }
    return true;
}
