/* pnpm, Yarn and Bun have settings of their own, which the sandbox does not see. Without them, each
 * would ask npm's registry for the user's private packages. These readers give what they name as an
 * npmrc would have it: `registry` and `@SCOPE:registry`. */
#include <string.h>

#include "base/text.h"
#include "compiler/registry/find.h"
#include "policy/tree.h"

/* `scope` may lack its `@`, and is empty for the main registry. */
static void set_registry(json_t *settings, struct cursor scope, const char *url)
{
    (void)cursor_take(&scope, "@");
    scoped_free char *key = xasprintf("@%.*s:registry", (int)scope.len, scope.data);
    if (url)
        json_object_set_new(settings, scope.len ? key : "registry", json_string_nocheck(url));
}

static const char *text_of(const struct tree *value)
{
    return value && value->kind == TREE_TEXT ? value->text : NULL;
}

static const struct tree *member(const struct tree *map, const char *key, enum tree_kind kind)
{
    const struct tree *value = tree_find(map, key);
    return value && value->kind == kind ? value : NULL;
}

/* `registries` is by scope, or from pnpm 11.23 by URL. */
static const char *read_pnpm(struct cursor text, json_t *settings)
{
    struct error malformed;
    scoped_tree struct tree *root = tree_parse("", text, &malformed);
    set_registry(settings, cursor_of(""), text_of(tree_find(root, "registry")));
    tree_foreach_entry (key, value, member(root, "registries", TREE_MAP)) {
        const char *name = text_of(key) ?: "";
        set_registry(settings, cursor_of(strcmp(name, "default") == 0 ? "" : name), text_of(value));
        tree_foreach_item (scope, member(value, "scopes", TREE_LIST))
            if (text_of(scope))
                set_registry(settings, cursor_of(scope->text), name);
    }
    return root ? NULL : text.data;
}

static const char *read_yarn(struct cursor text, json_t *settings)
{
    static const char server[] = "npmRegistryServer";
    struct error malformed;
    scoped_tree struct tree *root = tree_parse("", text, &malformed);
    set_registry(settings, cursor_of(""), text_of(tree_find(root, server)));
    tree_foreach_entry (scope, value, member(root, "npmScopes", TREE_MAP))
        if (text_of(scope))
            set_registry(settings, cursor_of(scope->text), text_of(tree_find(value, server)));
    return root ? NULL : text.data;
}

static bool is_credential(const char *key)
{
    return text_ends_with(key, ".token") || text_ends_with(key, ".username") ||
           text_ends_with(key, ".password");
}

/* Each is a URL, or a table with one. */
static const char *read_bun(struct cursor text, json_t *settings)
{
    const char *key;
    const json_t *value;
    scoped_json json_t *all = json_object();
    const char *fault = toolconfig_read_toml(text, all);
    json_object_foreach (all, key, value) {
        struct cursor name = cursor_of(key);
        name.len -= text_ends_with(key, ".url") ? strlen(".url") : 0;
        if (cursor_is(name, "install.registry"))
            set_registry(settings, cursor_of(""), json_string_value(value));
        else if (cursor_take(&name, "install.scopes.") && !is_credential(key))
            set_registry(settings, name, json_string_value(value));
    }
    return fault;
}

static bool is_usual(const char *url, const char *usual)
{
    const char *rest = usual ? text_after(usual, url) : NULL;
    return rest && (!rest[0] || strcmp(rest, "/") == 0);
}

static void add_from(struct preset *preset, const char *path, toolconfig_reader *read,
                     json_t *settings, const char *usual)
{
    const char *key;
    json_t *value;
    scoped_json json_t *own = json_object();
    preset_read(preset, path, read, own);
    json_object_foreach (own, key, value) {
        const char *present = json_get_string(settings, key);
        if (!text_ends_with(key, "registry") || (present && !is_usual(present, usual)))
            continue;
        json_object_set(settings, key, value);
        if (strcmp(key, "registry") == 0 && !is_usual(json_string_value(value), usual))
            caller_notice(preset->c,
                          "--allow npm finds a registry in %s, and none in npm's own "
                          "settings",
                          path);
    }
}

void registry_add_npm_kin(struct preset *preset, json_t *settings, const char *usual)
{
    static const struct {
        bool in_config_home;
        const char *name;
        toolconfig_reader *read;
    } files[] = {
        { true, "pnpm/config.yaml", read_pnpm },
        { true, "pnpm/auth.ini", toolconfig_read_npmrc },
        { true, "pnpm/rc", toolconfig_read_npmrc },
        { false, ".yarnrc.yml", read_yarn },
        { false, ".yarnrc", toolconfig_read_yarnrc },
        { true, ".bunfig.toml", read_bun },
        { false, ".bunfig.toml", read_bun },
    };
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        scoped_free char *path = xasprintf(
            "%s/%s", files[i].in_config_home ? registry_config_home(preset) : "~", files[i].name);
        add_from(preset, path, files[i].read, settings, usual);
    }
}
