#include "compiler/provider_type.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "compiler/authored.h"
#include "compiler/builtin.h"
#include "compiler/url.h"
#include "policy/provider.h"
#include "policy/schema.h"

enum {
    MAX_VARIABLE_NAME = 128,
};

bool variable_name_is_valid(const char *name)
{
    size_t len = 0;
    while (isalnum((unsigned char)name[len]) || name[len] == '_')
        len++;
    return len > 0 && len <= MAX_VARIABLE_NAME && !name[len] && !isdigit((unsigned char)name[0]);
}

bool variable_check_name(const char *key, const struct tree *value, struct error *err)
{
    return schema_text(key, value, err) &&
           (variable_name_is_valid(value->text) ||
            fail_at(err, &value->at, "use letters, digits and `_`, as in MY_API_KEY",
                    "this is not the name of a variable"));
}

static bool add_variable(const char *key, const struct tree *value, void *list, struct error *err)
{
    if (json_array_size(list) == PROVIDER_MAX_VARIABLES)
        return fail_at(err, &value->at, "list fewer", "a secret has at most %d variables",
                       PROVIDER_MAX_VARIABLES);
    return variable_check_name(key, value, err) &&
           json_array_append_new(list, json_string(value->text)) == 0;
}

static bool read_variables(const char *key, const struct tree *value, void *secret,
                           struct error *err)
{
    return schema_list(key, value, add_variable, json_object_get(secret, "variables"), err);
}

static bool read_optional(const char *key, const struct tree *value, void *secret,
                          struct error *err)
{
    bool optional;
    return schema_bool(key, value, &optional, err) &&
           json_object_set_new(secret, "optional", json_boolean(optional)) == 0;
}

static bool add_secret(const char *key, const struct tree *value, void *list, struct error *err)
{
    static const struct schema_key keys[] = {
        { "variables", read_variables },
        { "optional", read_optional },
        { 0 },
    };
    if (json_array_size(list) == PROVIDER_MAX_SECRETS)
        return fail_at(err, &value->at, "make several types of it", "a type has at most %d secrets",
                       PROVIDER_MAX_SECRETS);
    json_t *secret = json_pack("{s:[], s:b}", "variables", "optional", false);
    json_array_append_new(list, secret);
    if (!schema_map(key, value, keys, secret, err))
        return false;
    return json_array_size(list) > 1 || !json_get_bool(secret, "optional") ||
           fail_at(err, &value->at, "put a required one first", "the first secret is optional");
}

static bool read_secrets(const char *key, const struct tree *value, void *target, struct error *err)
{
    json_t *secrets = ((struct provider_type *)target)->secrets;
    if (!schema_list(key, value, add_secret, secrets, err))
        return false;
    for (size_t i = 0; json_array_size(secrets) > 1 && i < json_array_size(secrets); i++)
        if (json_array_size(json_object_get(json_array_get(secrets, i), "variables")) == 0)
            return fail_at(err, &value->at, "give each its `variables`",
                           "one of several secrets has no variable");
    return true;
}

static bool check_url_variable(const struct tree *name, const struct tree *value, void *unused,
                               struct error *err)
{
    static const char *const words[] = { "${url}", "${base}", "${host}", NULL };
    size_t word;
    return variable_check_name("url_variables", name, err) &&
           schema_word(name->text, value, words, &word, err);
}

static bool read_url_variables(const char *key, const struct tree *value, void *type,
                               struct error *err)
{
    ((struct provider_type *)type)->url_variables = value;
    return schema_entries(key, value, check_url_variable, NULL, err);
}

static bool read_git_host(const char *key, const struct tree *value, void *type, struct error *err)
{
    struct url url;
    const char *why;
    ((struct provider_type *)type)->git_host = value->text;
    return schema_text(key, value, err) &&
           (url_parse_host(value->text, &url, &why) ||
            fail_at(err, &value->at, "write HOST or HOST:PORT", "this is not a host: it %s", why));
}

/* It becomes a word of a shell command. */
static bool read_git_username(const char *key, const struct tree *value, void *type,
                              struct error *err)
{
    ((struct provider_type *)type)->git_username = value->text;
    return schema_text(key, value, err) &&
           (provider_name_is_valid(value->text) ||
            fail_at(err, &value->at, "use letters, digits, `-`, `_` and `.`",
                    "`%.200s` cannot be Git's username", value->text));
}

static bool read_git(const char *key, const struct tree *value, void *type, struct error *err)
{
    static const struct schema_key keys[] = {
        { "host", read_git_host },
        { "username", read_git_username },
        { 0 },
    };
    return schema_map(key, value, keys, type, err) &&
           (((struct provider_type *)type)->git_username ||
            fail_at(err, &value->at, "add `username`", "`git` has no username"));
}

/* These three are in policy syntax, and are checked when they become a layer. */

static bool keep_endpoints(const char *key, const struct tree *value, void *type, struct error *err)
{
    bool empty = value->kind != TREE_TEXT && value->len == 0;
    ((struct provider_type *)type)->endpoints = empty ? NULL : value;
    return true;
}

static bool keep_binaries(const char *key, const struct tree *value, void *type, struct error *err)
{
    ((struct provider_type *)type)->binaries = value;
    return true;
}

static bool check_host_option(const struct tree *name, const struct tree *value, void *unused,
                              struct error *err)
{
    return (strcmp(name->text, "host") != 0 && strcmp(name->text, "port") != 0) ||
           fail_at(err, &name->at, "remove it", "`%s` comes from --host or --url", name->text);
}

static bool keep_host_options(const char *key, const struct tree *value, void *type,
                              struct error *err)
{
    ((struct provider_type *)type)->host_options = value;
    return schema_entries(key, value, check_host_option, NULL, err);
}

bool provider_type_read(struct provider_type *type, const char *file, struct cursor text,
                        struct error *err)
{
    static const struct schema_key keys[] = {
        { "description", schema_label },
        { "secrets", read_secrets },
        { "endpoints", keep_endpoints },
        { "binaries", keep_binaries },
        { "host_options", keep_host_options },
        { "url_variables", read_url_variables },
        { "git", read_git },
        { 0 },
    };
    type->file = xstrdup(file);
    type->secrets = json_array();
    type->root = tree_parse(type->file, text, err);
    if (!type->root || !schema_map("a provider type", type->root, keys, type, err))
        return false;
    return json_array_size(type->secrets) > 0 ||
           fail_at(err, &((struct origin){ type->file, 1, 1 }),
                   "add `secrets: [{variables: [MY_API_KEY]}]`", "a provider type has no secrets");
}

static bool unknown_type(const char *name, struct error *err)
{
    scoped_buf struct buf known = { 0 };
    for (const struct builtin *type = builtin_providers; type->name; type++)
        buf_printf(&known, "%s, ", type->name);
    error_set(err, "provider_type_unknown", "there is no provider type '%.24s'", name);
    return fail_hint(err, "use %sor write providers/TYPE.yaml in Cordon's config directory",
                     known.data);
}

bool provider_type_choose(json_t *provider, const char *config_dir, const char *name,
                          struct error *err)
{
    if (!provider_name_is_valid(name))
        return unknown_type(name, err);
    scoped_free char *path = xasprintf("%s/providers/%s.yaml", config_dir, name);
    scoped_buf struct buf text = { 0 };
    if (!authored_read(path, PROVIDER_MAX_TYPE_BYTES, &text, err))
        return false;
    if (!text.data) {
        const struct builtin *builtin = builtin_find(builtin_providers, name);
        return builtin ? json_object_set_new(provider, "type", json_string(builtin->name)) == 0
                       : unknown_type(name, err);
    }
    if (text.len > PROVIDER_MAX_TYPE_BYTES) {
        error_set(err, "policy_unreadable", "%s is larger than %d KiB", path,
                  PROVIDER_MAX_TYPE_BYTES >> 10);
        return fail_hint(err, "make several types of it");
    }
    json_object_set_new(provider, "type", json_string(name));
    json_object_set_new(provider, "type_file", json_escaped(path));
    json_t *whole = strlen(text.data) == text.len ? json_string(text.data) : NULL;
    return json_object_set_new(provider, "type_text", whole) == 0 ||
           fail_at(err, &((struct origin){ path, 1, 1 }),
                   "save the file as UTF-8, not as UTF-16 or Latin-1", "this is not UTF-8 text");
}

bool provider_type_load(struct provider_type *type, const json_t *provider, struct error *err)
{
    const char *name = json_get_string(provider, "type");
    const struct builtin *builtin = builtin_find(builtin_providers, name);
    const char *text = json_get_string(provider, "type_text") ?: builtin ? builtin->text : NULL;
    return text ? provider_type_read(type, json_get_string(provider, "type_file") ?: name,
                                     (struct cursor){ text, strlen(text) }, err)
                : unknown_type(name, err);
}

void provider_type_free(struct provider_type *type)
{
    tree_release(&type->root);
    json_decref(type->secrets);
    free(type->file);
}

/* --host and --url */

static const char *text_at(const struct tree *map, const char *key)
{
    const struct tree *value = tree_find(map, key);
    return value && value->kind == TREE_TEXT ? value->text : "";
}

static bool restricts(const struct tree *endpoint)
{
    static const char *const keys[] = { "path",       "access", "rules",
                                        "deny_rules", "mcp",    "allowed_ips" };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (tree_find(endpoint, keys[i]))
            return true;
    return false;
}

/* The type's endpoints if other hosts are to have their restrictions, or else NULL. */
static bool find_models(const struct provider_type *type, const struct tree **ret,
                        struct error *err)
{
    const struct tree *all = type->endpoints;
    bool restricted = false, one_host = true;
    *ret = NULL;
    if (!all || restricts(type->host_options))
        return true;
    for (size_t i = 0; i < all->len; i++) {
        if (all->kind != TREE_LIST || all->items[i]->kind != TREE_MAP)
            return fail_at(err, &all->at, "write [{host: HOST, port: 443}]",
                           "`endpoints` is not a list of maps");
        restricted |= restricts(all->items[i]);
        one_host &= strcasecmp(text_at(all->items[i], "host"), text_at(all->items[0], "host")) == 0;
    }
    *ret = restricted ? all : NULL;
    return !restricted || one_host ||
           fail_at_as(err, "provider_invalid", &all->at,
                      "leave out --host and --url, or give the type `host_options` with `access` "
                      "or `rules`",
                      "this type restricts several hosts, so it is not clear what another may do");
}

static bool is_within(const char *path, const char *root, size_t root_len)
{
    return strncmp(path, root, root_len) == 0 && (!path[root_len] || path[root_len] == '/');
}

/* Gives the endpoint the narrower of the URL's path and the type's. */
static bool bind_path(struct tree *endpoint, const char *root, const char *own, struct error *err)
{
    if (!root[0] || is_within(own, root, strlen(root)))
        return true;
    if (own[0] &&
        !(text_ends_with(own, "/**") && is_within(root, own, strlen(own) - strlen("/**")))) {
        error_set(err, "provider_invalid", "the type's path %.200s is outside that of --url", own);
        return fail_hint(err, "use --host, or change the type's path");
    }
    scoped_free char *text = xasprintf("{path: \"%s/**\"}", root);
    scoped_tree struct tree *path = tree_parse(NULL, (struct cursor){ text, strlen(text) }, err);
    url_endpoint_add(endpoint, path);
    return path != NULL;
}

static bool add_host(const struct provider_type *type, const struct tree *models,
                     const struct url *url, struct tree *list, struct error *err)
{
    for (size_t i = 0; i < (models ? models->len : 1); i++) {
        const struct tree *model = models ? models->items[i] : type->host_options;
        struct tree *endpoint = url_endpoint(url, NULL, err);
        if (!endpoint)
            return false;
        list->items = xreallocarray(list->items, list->len + 1, sizeof(struct tree *));
        list->items[list->len++] = endpoint;
        if (!bind_path(endpoint, url->path, text_at(model, "path"), err))
            return false;
        url_endpoint_add(endpoint, model);
        url_endpoint_add(endpoint, type->host_options);
    }
    return true;
}

static bool add_hosts(const struct provider_type *type, const json_t *provider, struct tree *list,
                      struct error *err)
{
    const struct tree *models;
    const json_t *text;
    const char *why;
    struct url given, host;
    size_t i;
    if (!find_models(type, &models, err))
        return false;
    bool has_url = url_parse(json_get_string(provider, "url") ?: "", &given, &why);
    json_array_foreach (json_object_get(provider, "hosts"), i, text) {
        if (!url_parse_host(json_string_value(text) ?: "", &host, &why))
            return fail(err, "store_failed", "a stored host of %s %s",
                        json_get_string(provider, "name"), why);
        bool is_url =
            has_url && host.port == given.port && strcmp(host.host.name, given.host.name) == 0;
        if (!add_host(type, models, is_url ? &given : &host, list, err))
            return false;
    }
    return true;
}

bool provider_type_layer(const struct provider_type *type, const json_t *provider,
                         const struct strv *variables, struct layer *layer, struct error *err)
{
    bool has_hosts = json_array_size(json_object_get(provider, "hosts")) > 0;
    struct tree list = { .kind = TREE_LIST };
    struct provider_source source = {
        .name = json_get_string(provider, "name"),
        .endpoints = has_hosts ? &list : type->endpoints,
        .binaries = type->binaries,
        .variables = variables,
    };
    bool sound = (!has_hosts || add_hosts(type, provider, &list, err)) &&
                 layer_add_provider(layer, &source, err);
    while (list.len > 0)
        tree_release(&list.items[--list.len]);
    free(list.items);
    return sound;
}
