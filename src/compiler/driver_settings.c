#include "compiler/driver_settings.h"

#include "base/text.h"
#include "policy/layer.h"
#include "policy/schema.h"

static bool read_word(const char *key, const struct tree *value, void *words, struct error *err)
{
    return schema_text(key, value, err) &&
           json_array_append_new(words, json_string_nocheck(value->text)) == 0;
}

static bool read_command(const char *key, const struct tree *value, void *driver, struct error *err)
{
    json_t *words = json_array();
    json_object_set_new(driver, key, words);
    if (!schema_list(key, value, read_word, words, err))
        return false;
    const char *program = json_string_value(json_array_get(words, 0)) ?: "";
    return program[0] == '/' || (program[0] && !strchr(program, '/')) ||
           fail_at(err, &value->at, "write `command: [/path/to/program, ARGUMENT...]`",
                   "`%s` must start with an absolute path, or the name of a system program", key);
}

static bool read_provider(const char *key, const struct tree *value, void *driver,
                          struct error *err)
{
    return schema_visible(key, value, err) &&
           json_object_set_new(driver, key, json_string_nocheck(value->text)) == 0;
}

static bool read_flag(const char *key, const struct tree *value, void *driver, struct error *err)
{
    bool truth;
    return schema_bool(key, value, &truth, err) &&
           json_object_set_new(driver, key, json_boolean(truth)) == 0;
}

/* Digits with a leading zero, as an account's number may have, stay text. */
static json_t *scalar_to_json(const struct tree *value)
{
    struct error unheard;
    uint64_t number;
    bool truth;
    bool padded = value->text[0] == '0' && value->text[1];
    if (!value->quoted && !padded && text_to_number(value->text, INT64_MAX, &number))
        return json_integer((json_int_t)number);
    if (schema_bool("", value, &truth, &unheard))
        return json_boolean(truth);
    return json_string_nocheck(value->text);
}

static json_t *to_json(const struct tree *value)
{
    if (value->kind == TREE_NULL || value->kind == TREE_TEXT)
        return value->kind == TREE_NULL ? json_null() : scalar_to_json(value);
    json_t *all = value->kind == TREE_LIST ? json_array() : json_object();
    for (size_t i = 0; i < value->len; i++) {
        if (value->kind == TREE_LIST)
            json_array_append_new(all, to_json(value->items[i]));
        else if (i % 2)
            json_object_set_new(all, value->items[i - 1]->text, to_json(value->items[i]));
    }
    return all;
}

static bool read_option(const struct tree *name, const struct tree *value, void *options,
                        struct error *err)
{
    return json_object_set_new(options, name->text, to_json(value)) == 0;
}

static bool read_variable(const struct tree *name, const struct tree *value, void *env,
                          struct error *err)
{
    if (!name->text[0] || strchr(name->text, '='))
        return fail_at(err, &name->at, "write `NAME: VALUE`", "`%.100s` cannot name a variable",
                       name->text);
    return schema_text(name->text, value, err) &&
           json_object_set_new(env, name->text, json_string_nocheck(value->text)) == 0;
}

static bool read_entries(const char *key, const struct tree *value, void *driver, struct error *err)
{
    json_t *entries = json_object();
    json_object_set_new(driver, key, entries);
    return schema_entries(key, value, strcmp(key, "env") == 0 ? read_variable : read_option,
                          entries, err);
}

static bool read_driver(const struct tree *name, const struct tree *value, void *drivers,
                        struct error *err)
{
    static const struct schema_key keys[] = {
        { "command", read_command },           { "provider", read_provider },
        { "options", read_entries },           { "env", read_entries },
        { "trusted_with_secrets", read_flag }, { 0 },
    };
    scoped_free char *normal = layer_driver_name("drivers", name, err);
    if (!normal)
        return false;
    if (strcmp(normal, NATIVE_DRIVER) == 0 || json_object_get(drivers, normal))
        return fail_at(err, &name->at, "choose another name", "there is a driver `%s` already",
                       normal);
    json_t *driver = json_object();
    json_object_set_new(drivers, normal, driver);
    return schema_map(normal, value, keys, driver, err);
}

json_t *driver_settings_read(const struct tree *value, struct error *err)
{
    scoped_json json_t *drivers = json_object();
    return schema_entries("drivers", value, read_driver, drivers, err) ? move_ptr(&drivers) : NULL;
}
