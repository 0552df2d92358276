/* `where`, from its author to the effective policy, and from there to struct conditions. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/canonical.h"
#include "policy/inbound/condition.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_$@"

static bool add_step(struct condition *condition, struct cursor step)
{
    if (condition->step_count == CONDITION_MAX_STEPS)
        return false;
    condition->steps[condition->step_count++] = step;
    return true;
}

/* Names joined by dots, each followed by any number of `[]`. */
static bool parse_steps(const char *text, struct condition *condition)
{
    struct cursor rest = cursor_of(text), name;
    do {
        if (!cursor_slice(&rest, strspn(rest.data, NAME_BYTES), &name) || cursor_empty(&name) ||
            !add_step(condition, name))
            return false;
        while (cursor_take(&rest, "[]"))
            if (!add_step(condition, (struct cursor){ 0 }))
                return false;
    } while (cursor_take(&rest, "."));
    return cursor_empty(&rest);
}

/* The values of tests. Each is added to a list. */

static bool read_directory(const char *key, const struct tree *value, void *list, struct error *err)
{
    if (!schema_path(key, value, err))
        return false;
    if (value->text[0] != '/' || strpbrk(value->text, "*\\"))
        return fail_at(err, &value->at, "write the directory as the server sees it, such as /data",
                       "`%s` takes an absolute path without wildcards, not `%.200s`", key,
                       value->text);
    scoped_free char *clean = path_clean("/", value->text);
    return json_array_append_new(list, json_string(clean)) == 0;
}

static bool read_glob(const char *key, const struct tree *value, void *list, struct error *err)
{
    scoped(pattern_free) struct pattern pattern = { 0 };
    if (!schema_visible(key, value, err))
        return false;
    const char *why = pattern_add(&pattern, value->text);
    if (why)
        return fail_at(err, &value->at, "put a backslash before what is not a wildcard",
                       "`%.200s` is not a glob: it %s", value->text, why);
    return json_array_append_new(list, json_string(value->text)) == 0;
}

static json_t *typed(const struct tree *value)
{
    json_int_t number;
    bool truth = strcasecmp(value->text, "true") == 0;
    if (!value->quoted && (truth || strcasecmp(value->text, "false") == 0))
        return json_boolean(truth);
    if (!value->quoted && condition_parse_integer(cursor_of(value->text), &number))
        return json_integer(number);
    return json_string(value->text);
}

static bool read_constant(const char *key, const struct tree *value, void *list, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    json_t *constant = typed(value);
    json_array_append_new(list, constant);
    const json_t *first = json_array_get(list, 0);
    return json_typeof(first) == json_typeof(constant) ||
           (json_is_boolean(first) && json_is_boolean(constant)) ||
           fail_at(err, &value->at, "put quotes around what is text",
                   "the values of `%s` are of different types", key);
}

/* Tests */

static bool read_choices(const char *key, const struct tree *value, void *tests, struct error *err)
{
    schema_reader *read = strcmp(key, "under") == 0     ? read_directory
                          : strcmp(key, "matches") == 0 ? read_glob
                                                        : read_constant;
    json_t *list = json_array();
    json_object_set_new(tests, key, list);
    if (!(value->kind == TREE_LIST ? schema_list(key, value, read, list, err)
                                   : read(key, value, list, err)))
        return false;
    canonical_sort(list);
    return json_array_size(list) > 0 ||
           fail_at(err, &value->at, "give it a value", "`%s` is an empty list", key);
}

static bool read_bound(const char *key, const struct tree *value, void *tests, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    json_object_set_new(tests, key, typed(value));
    return json_is_integer(json_object_get(tests, key)) ||
           fail_at(err, &value->at, "write up to 15 digits, without quotes",
                   "`%s` must be a whole number, not `%.200s`", key, value->text);
}

static bool read_optional(const char *key, const struct tree *value, void *tests, struct error *err)
{
    bool optional;
    return schema_bool(key, value, &optional, err) &&
           (!optional || json_object_set_new(tests, key, json_true()) == 0);
}

static bool read_condition(const struct tree *name, const struct tree *value, void *where,
                           struct error *err)
{
    static const struct schema_key keys[] = {
        { "under", read_choices },
        { "is", read_choices },
        { "matches", read_choices },
        { "min", read_bound },
        { "max", read_bound },
        { "optional", read_optional },
        { 0 },
    };
    if (!parse_steps(name->text, &(struct condition){ 0 }))
        return fail_at(err, &name->at,
                       "write `path`, `options.mode` or \"paths[]\", at most 8 levels deep",
                       "`%.200s` does not name an argument", name->text);
    json_t *tests = json_object();
    json_object_set_new(where, name->text, tests);
    if (!schema_map(name->text, value, keys, tests, err))
        return false;
    bool min = json_object_get(tests, "min"), max = json_object_get(tests, "max");
    if (min && max && json_get_integer(tests, "min") > json_get_integer(tests, "max"))
        return fail_at(err, &value->at, "swap them", "`min` is above `max`");
    return json_object_size(tests) - json_get_bool(tests, "optional") - (min && max) == 1 ||
           fail_at(err, &value->at, "give it `under`, `is`, `matches`, or `min` and `max`",
                   "`%s` needs exactly one test", name->text);
}

bool conditions_read(const char *key, const struct tree *value, void *where, struct error *err)
{
    return schema_entries(key, value, read_condition, where, err) &&
           (json_object_size(where) > 0 ||
            fail_at(err, &value->at, "write it as {path: {under: /data}}, or leave it out",
                    "`%s` is empty", key));
}

bool conditions_load(const json_t *where, bool denies, struct conditions *ret)
{
    *ret = (struct conditions){ .denies = denies };
    if (where)
        ret->items = xcalloc(json_object_size(where) + 1, sizeof *ret->items);
    const char *name;
    const json_t *tests, *glob;
    size_t i;
    json_object_foreach ((json_t *)where, name, tests) {
        struct condition *condition = &ret->items[ret->count++];
        *condition = (struct condition){ .optional = json_get_bool(tests, "optional"),
                                         .under = json_object_get(tests, "under"),
                                         .is = json_object_get(tests, "is"),
                                         .min = json_object_get(tests, "min"),
                                         .max = json_object_get(tests, "max") };
        if (!parse_steps(name, condition))
            return false;
        json_array_foreach (json_object_get(tests, "matches"), i, glob)
            if (pattern_add(&condition->matches, json_string_value(glob) ?: ""))
                return false;
    }
    return true;
}

void conditions_free(struct conditions *conditions)
{
    for (size_t i = 0; i < conditions->count; i++)
        pattern_free(&conditions->items[i].matches);
    free(conditions->items);
    *conditions = (struct conditions){ 0 };
}
