/* uv's indexes: "Configuration files" and "Package indexes" in its manual. It reads none of pip's
 * settings. Variables stay variables inside and the file a file, so that a project's own settings
 * rank as they do outside. */
#include <string.h>

#include "base/text.h"
#include "compiler/registry/find.h"

#define SYSTEM_FILE "/etc/uv/uv.toml"

/* Words of the form [NAME=]URL */
static void carry_variable(struct preset *preset, const char *variable)
{
    scoped_free char *list = xstrdup(caller_variable(preset->c, variable) ?: "");
    scoped_buf struct buf inside = { 0 };
    for (char *rest = list, *word; (word = strsep(&rest, " \t\r\n"));) {
        size_t name_len = strcspn(word, "=:/");
        name_len = word[name_len] == '=' ? name_len + 1 : 0;
        scoped_free char *url =
            word[0] ? registry_allow_index(preset, variable, word + name_len) : NULL;
        if (url)
            buf_printf(&inside, "%s%.*s%s", inside.len ? " " : "", (int)name_len, word, url);
    }
    registry_set_variable(preset, variable, inside.data);
}

/* `index-url` and `extra-index-url`, beneath `table`. */
static void carry_urls(struct preset *preset, const json_t *settings, const char *table,
                       struct buf *config)
{
    scoped_free char *main_key = xasprintf("%sindex-url", table);
    scoped_free char *extra_key = xasprintf("%sextra-index-url", table);
    scoped_buf struct buf extras = { 0 };
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)settings, key, value) {
        bool is_main = strcmp(key, main_key) == 0;
        scoped_free char *url = is_main || text_after(key, extra_key)
                                    ? registry_allow_index(preset, key, json_string_value(value))
                                    : NULL;
        if (url && is_main)
            buf_printf(config, "%s = \"%s\"\n", key, url);
        else if (url)
            buf_printf(&extras, "\"%s\", ", url);
    }
    if (extras.len > 0)
        buf_printf(config, "%s = [%s]\n", extra_key, extras.data);
}

/* The `[[index]]` whose members are `stem` and their names. */
static void carry_index(struct preset *preset, const json_t *settings, struct cursor stem,
                        const char *given, struct buf *config)
{
    static const struct {
        const char *name, *quote;
    } members[] = { { "name", "\"" }, { "format", "\"" }, { "default", "" }, { "explicit", "" } };
    scoped_free char *url = registry_allow_index(preset, "index", given);
    buf_printf(config, "[[index]]\nurl = \"%s\"\n", url);
    for (size_t i = 0; i < ARRAY_LEN(members); i++) {
        scoped_free char *key = xasprintf("%.*s%s", (int)stem.len, stem.data, members[i].name);
        const char *value = json_get_string(settings, key), *quote = members[i].quote;
        if (value && registry_is_plain_name(value, "._-"))
            buf_printf(config, "%s = %s%s%s\n", members[i].name, quote, value, quote);
    }
}

/* Allows the indexes of a file, and gives one with nothing else in it. */
static void carry_file(struct preset *preset, const char *path, struct buf *config)
{
    const char *key;
    const json_t *value;
    scoped_json json_t *settings = json_object();
    preset_read(preset, path, toolconfig_read_toml, settings);
    carry_urls(preset, settings, "", config);
    carry_urls(preset, settings, "pip.", config);
    json_object_foreach (settings, key, value)
        if (text_after(key, "index.") && text_ends_with(key, ".url"))
            carry_index(preset, settings, (struct cursor){ key, strlen(key) - strlen("url") },
                        json_string_value(value), config);
}

static bool is_index_key(const char *key)
{
    return strstr(key, "index-url") || (text_after(key, "index.") && text_ends_with(key, ".url"));
}

/* Of a uv.toml, or of a pyproject.toml, which has the same beneath `tool.uv`. */
static bool names_an_index(const json_t *settings, const json_t *unused)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)settings, key, value)
        if (is_index_key(text_after(key, "tool.") ? text_after(key, "tool.uv.") ?: "" : key))
            return true;
    return false;
}

/* uv refuses a file with two defaults, or two indexes of one name, so the two cannot be joined. */
static void carry_system_file(struct preset *preset, struct buf *config)
{
    struct compilation *c = preset->c;
    scoped_buf struct buf seen_inside = { 0 };
    carry_file(preset, SYSTEM_FILE, config->len > 0 ? &seen_inside : config);
    if (preset->failed || seen_inside.len == 0 || !(c->image.pin || c->placement.is_apart))
        return;
    error_set(c->err, "registry_invalid",
              "--allow pip cannot bring the indexes of both your uv.toml and " SYSTEM_FILE
              " to a sandbox with another /etc");
    error_set_hint(c->err, "put them all in one file, and name that in UV_CONFIG_FILE");
    preset->failed = true;
}

void registry_find_uv(struct preset *preset)
{
    static const char *const variables[] = { "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL",
                                             "UV_EXTRA_INDEX_URL" };
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        carry_variable(preset, variables[i]);
    const char *chosen = caller_variable(preset->c, "UV_CONFIG_FILE");
    scoped_free char *usual = xasprintf("%s/uv/uv.toml", registry_config_home(preset));
    scoped_buf struct buf config = { 0 };
    carry_file(preset, chosen ?: usual, &config);
    if (!chosen) {
        registry_check_above(preset, "uv.toml", toolconfig_read_toml, names_an_index, NULL);
        registry_check_above(preset, "pyproject.toml", toolconfig_read_toml, names_an_index, NULL);
        carry_system_file(preset, &config);
    }
    if (config.len > 0)
        compilation_seed(preset->c, ".config/uv/uv.toml", config.data);
}
