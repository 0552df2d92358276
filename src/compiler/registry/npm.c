/* npm's registries: config(7). pnpm, Yarn and Bun are told of the same ones. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "compiler/registry/find.h"

static const char *npm_variable(const struct preset *preset, const char *name)
{
    const char *key;
    const json_t *value;
    json_object_foreach (json_object_get(preset->c->request, "host_env"), key, value)
        if (strcasecmp(key, name) == 0 && json_string_length(value) > 0)
            return json_string_value(value);
    return NULL;
}

/* The package that holds the first npm on the PATH, past any shims; or NULL. */
static char *npm_installation(struct compilation *c)
{
    scoped_free char *path = xstrdup(c->search_path);
    for (char *rest = path, *dir; (dir = strsep(&rest, ":"));) {
        if (dir[0] != '/')
            continue;
        scoped_trail struct trail trail = resolve(&c->resolver, dir, "npm");
        if (text_ends_with(trail.real, "/bin/npm-cli.js") && !grants_tainted(c, &trail))
            return path_clean(trail.real, "../..");
    }
    return NULL;
}

static const char *read_npm_default(struct cursor text, json_t *settings)
{
    struct cursor url;
    if (cursor_skip_past(&text, "('registry', {") && cursor_skip_past(&text, "default: '") &&
        cursor_until(&text, '\'', &url))
        json_object_set_new(settings, "registry", json_stringn(url.data, url.len));
    return NULL;
}

static void read_npm_settings(struct preset *preset, json_t *settings)
{
    /* From npm 10, the same as distributions unbundle it, and npm 7 to 9. */
    static const char *const definitions[] = {
        "node_modules/@npmcli/config/lib/definitions/definitions.js",
        "../@npmcli/config/lib/definitions/definitions.js",
        "lib/utils/config/definitions.js",
    };
    scoped_free char *npm = npm_installation(preset->c);
    for (size_t i = 0; npm && i < ARRAY_LEN(definitions); i++)
        registry_read_in(preset, npm, definitions[i], read_npm_default, settings);
    scoped_json json_t *usual = json_incref(json_object_get(settings, "registry"));
    if (npm)
        registry_read_in(preset, npm, "npmrc", toolconfig_read_npmrc, settings);
    const char *global = npm_variable(preset, "npm_config_globalconfig")
                             ?: json_get_string(settings, "globalconfig");
    if (global || npm)
        registry_read_in(preset, npm ?: "/", global ?: "../../../etc/npmrc", toolconfig_read_npmrc,
                         settings);
    preset_read(preset, npm_variable(preset, "npm_config_userconfig") ?: "~/.npmrc",
                toolconfig_read_npmrc, settings);
    const char *chosen = npm_variable(preset, "npm_config_registry");
    if (chosen)
        json_object_set_new(settings, "registry", json_string(chosen));
    registry_add_npm_kin(preset, settings, chosen ? NULL : json_string_value(usual));
}

void registry_find_npm(struct preset *preset)
{
    scoped_json json_t *settings = json_object();
    read_npm_settings(preset, settings);
    if (!json_object_get(settings, "registry"))
        registry_lack(preset, "export npm_config_registry=$(npm config get registry)");
    const char *key;
    const json_t *value;
    scoped_buf struct buf npmrc = { 0 }, yarnrc = { 0 }, scopes = { 0 };
    json_object_foreach (settings, key, value) {
        bool scope = key[0] == '@' && text_ends_with(key, ":registry") &&
                     registry_is_plain_name(key, "@:._-");
        if (!scope && strcmp(key, "registry") != 0)
            continue;
        scoped_free char *url = preset_allow(preset, key, json_string_value(value));
        buf_printf(&npmrc, "%s=%s/\n", key, url);
        if (scope)
            buf_printf(&scopes, "  \"%.*s\": {npmRegistryServer: \"%s\"}\n",
                       (int)(strlen(key) - strlen("@:registry")), key + 1, url);
        else
            buf_printf(&yarnrc, "npmRegistryServer: \"%s\"\n", url);
    }
    if (scopes.len > 0)
        buf_printf(&yarnrc, "npmScopes:\n%s", scopes.data);
    compilation_seed(preset->c, ".npmrc", npmrc.data ?: "");
    compilation_seed(preset->c, ".yarnrc.yml", yarnrc.data ?: ""); /* Yarn 2+ reads no .npmrc */
}
