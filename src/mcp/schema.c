#include "mcp/schema.h"

#include "base/alloc.h"

const json_t *schema_tools(void)
{
    static json_t *tools;
    tools = tools ?: json_loads(schema_text, JSON_REJECT_DUPLICATES, NULL);
    return tools;
}

const json_t *schema_find(const json_t *name)
{
    size_t i;
    const json_t *tool;
    json_array_foreach (schema_tools(), i, tool)
        if (json_equal(json_object_get(tool, "name"), name))
            return tool;
    return NULL;
}

static bool is_in_range(const json_t *schema, json_int_t number)
{
    return number >= json_get_integer(schema, "minimum") &&
           number <= json_get_integer(schema, "maximum");
}

static bool fits(const json_t *schema, const json_t *value);

static bool all_fit(const json_t *schema, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!fits(schema, json_array_get(array, i)))
            return false;
    return true;
}

static bool fits(const json_t *schema, const json_t *value)
{
    const char *type = json_get_string(schema, "type");
    if (strcmp(type, "string") == 0)
        return json_is_string(value) &&
               (json_object_get(schema, "contentMediaType") ||
                strlen(json_string_value(value)) == json_string_length(value));
    if (strcmp(type, "integer") == 0)
        return json_is_integer(value) && is_in_range(schema, json_integer_value(value));
    if (strcmp(type, "array") == 0)
        return json_is_array(value) && all_fit(json_object_get(schema, "items"), value);
    return strcmp(type, "boolean") == 0 ? json_is_boolean(value) : json_is_object(value);
}

static char *describe(const json_t *schema)
{
    const char *type = json_get_string(schema, "type");
    if (strcmp(type, "integer") == 0)
        return xasprintf("an integer from %lld to %lld", json_get_integer(schema, "minimum"),
                         json_get_integer(schema, "maximum"));
    return xstrdup(strcmp(type, "string") == 0    ? "a string with no NUL"
                   : strcmp(type, "array") == 0   ? "an array of strings with no NUL"
                   : strcmp(type, "boolean") == 0 ? "true or false"
                                                  : "an object");
}

static bool check_given(const json_t *properties, json_t *arguments, struct error *err)
{
    const char *name;
    void *next;
    const json_t *value;
    json_object_foreach_safe(arguments, next, name, value)
    {
        const json_t *schema = json_object_get(properties, name);
        if (!schema)
            return fail(err, "bad_request", "there is no argument `%.100s`", name);
        if (json_is_null(value)) {
            json_object_del(arguments, name);
        } else if (!fits(schema, value)) {
            scoped_free char *kind = describe(schema);
            return fail(err, "bad_request", "`%s` must be %s", name, kind);
        }
    }
    return true;
}

static bool check(const json_t *input, json_t *arguments, struct error *err)
{
    if (!json_is_object(arguments))
        return fail(err, "bad_request", "the arguments must be an object");
    if (!check_given(json_object_get(input, "properties"), arguments, err))
        return false;
    size_t i;
    const json_t *name;
    json_array_foreach (json_object_get(input, "required"), i, name)
        if (!json_object_get(arguments, json_string_value(name)))
            return fail(err, "bad_request", "`%s` is missing", json_string_value(name));
    return true;
}

bool schema_admit(const json_t *tool, json_t *arguments, struct error *err)
{
    const char *name;
    const json_t *schema, *input = json_object_get(tool, "inputSchema");
    bool sound = check(input, arguments, err);
    scoped_buf struct buf names = { 0 };
    json_object_foreach (json_object_get(input, "properties"), name, schema) {
        buf_printf(&names, "%s%s", names.len > 0 ? ", " : "", name);
        if (sound && !json_object_get(arguments, name))
            json_object_set(arguments, name, json_object_get(schema, "default"));
    }
    return sound ||
           fail_hint(err, "%s takes %s", json_get_string(tool, "name"), names.data ?: "nothing");
}
