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

static const char *start_of_line(struct cursor text, unsigned number)
{
    for (struct cursor line; number > 1 && cursor_line(&text, &line);)
        number--;
    return text.data;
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
    return root ? NULL : start_of_line(text, malformed.line);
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
    return root ? NULL : start_of_line(text, malformed.line);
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

static bool is_same_url(const char *a, const char *b)
{
    const char *rest = !a || !b ? NULL : text_after(a, b) ?: text_after(b, a);
    return rest && (!rest[0] || strcmp(rest, "/") == 0);
}

static bool is_registry_key(const char *key)
{
    return strcmp(key, "registry") == 0 || (key[0] == '@' && text_ends_with(key, ":registry"));
}

struct kin {
    struct preset *preset;
    json_t *settings;
    const char *usual;
    json_t *sources; /* by key, of those that were added */
};

/* The sandbox has one setting for all. Of two that differ, either may be the private one. */
static void add(struct kin *kin, const char *source, const char *key, const char *url)
{
    struct compilation *c = kin->preset->c;
    const char *present = json_get_string(kin->settings, key);
    const char *rival = json_get_string(kin->sources, key);
    if (kin->preset->failed || is_same_url(url, present) ||
        (present && is_same_url(url, kin->usual)))
        return;
    if (rival) {
        error_set(c->err, "registry_invalid",
                  "--allow npm finds one `%.100s` in %s and another in %s", key, rival, source);
        error_set_hint(c->err, "choose with `npm config set`");
        kin->preset->failed = true;
    } else if (!present || is_same_url(present, kin->usual)) {
        json_object_set_new(kin->settings, key, json_string_nocheck(url));
        json_object_set_new(kin->sources, key, json_string_nocheck(source));
        scoped_free char *setting = xasprintf("%.100s in %s", key, source);
        registry_allow(kin->preset, setting, url); /* here, so that a refusal names the source */
        if (strcmp(key, "registry") == 0)
            caller_notice(c, "--allow npm takes the registry of %s, since npm has only its default",
                          source);
    }
}

static void add_file(struct kin *kin, const char *dir, const char *name, toolconfig_reader *read)
{
    const char *key;
    const json_t *value;
    scoped_free char *path = xasprintf("%s/%s", dir, name);
    scoped_json json_t *own = json_object();
    preset_read(kin->preset, path, read, own);
    json_object_foreach (own, key, value)
        if (is_registry_key(key))
            add(kin, path, key, json_string_value(value));
}

static bool names_another(const json_t *theirs, const json_t *ours)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)theirs, key, value)
        if (is_registry_key(key) &&
            !is_same_url(json_string_value(value), json_get_string(ours, key)))
            return true;
    return false;
}

void registry_add_npm_kin(struct preset *preset, json_t *settings, const char *usual)
{
    static const char *const variables[] = { "pnpm_config_registry", "PNPM_CONFIG_REGISTRY",
                                             "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY",
                                             "BUN_CONFIG_REGISTRY" };
    scoped_json json_t *sources = json_object();
    struct kin kin = { preset, settings, usual, sources };
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (caller_variable(preset->c, variables[i]))
            add(&kin, variables[i], "registry", caller_variable(preset->c, variables[i]));
    const char *config = registry_config_home(preset);
    add_file(&kin, config, "pnpm/config.yaml", read_pnpm);
    add_file(&kin, config, "pnpm/auth.ini", toolconfig_read_npmrc);
    add_file(&kin, config, "pnpm/rc", toolconfig_read_npmrc);
    add_file(&kin, "~", ".yarnrc.yml", read_yarn);
    add_file(&kin, "~", ".yarnrc", toolconfig_read_yarnrc);
    add_file(&kin, config, ".bunfig.toml", read_bun);
    add_file(&kin, "~", ".bunfig.toml", read_bun);
    registry_check_above(preset, ".npmrc", toolconfig_read_npmrc, names_another, settings);
    registry_check_above(preset, ".yarnrc.yml", read_yarn, names_another, settings);
    registry_check_above(preset, ".yarnrc", toolconfig_read_yarnrc, names_another, settings);
}
