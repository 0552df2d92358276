/* What the attached providers add to a sandbox: endpoints, placeholders, and Git's way to them. */
#include <string.h>

#include "base/text.h"
#include "compiler/agent.h"
#include "compiler/provider_type.h"
#include "compiler/url.h"
#include "credential/placeholder.h"
#include "policy/provider.h"

bool provider_is_usable(const json_t *providers, const char *name, struct error *err)
{
    const json_t *provider = json_object_get(providers, name);
    if (!provider) {
        error_set(err, "provider_unknown", "there is no provider named '%.64s'", name);
        return fail_hint(err,
                         "`cordon provider list` shows them, and `cordon provider add` adds one");
    }
    if (json_get_bool(provider, "enabled"))
        return true;
    error_set(err, "provider_disabled", "the provider %s is disabled", name);
    return fail_hint(err, "run `cordon provider enable %s`", name);
}

json_t *provider_binding(const json_t *provider)
{
    return json_pack("[O?, O?, O?, O?]", json_object_get(provider, "type"),
                     json_object_get(provider, "type_text"), json_object_get(provider, "url"),
                     json_object_get(provider, "hosts"));
}

static const char *variable_at(const json_t *secret, size_t i)
{
    return json_string_value(json_array_get(json_object_get(secret, "variables"), i));
}

/* `owners` is {VARIABLE: NAME}. A secret's first variable is its own; the rest go to the first
 * provider that asks. */
static bool claim_first_variables(struct compilation *c, const char *name, json_t *owners)
{
    size_t i;
    const json_t *secret;
    json_array_foreach (json_object_get(json_object_get(c->providers, name), "secrets"), i,
                        secret) {
        const char *variable = variable_at(secret, 0), *owner = json_get_string(owners, variable);
        if (owner) {
            error_set(c->err, "provider_conflict", "the providers %s and %s both need %s", owner,
                      name, variable);
            return fail_hint(c->err, "attach one, or add one again with --as OTHER_VARIABLE");
        }
        json_object_set_new(owners, variable, json_string(name));
    }
    return true;
}

/* What the sandbox was given for a provider that it already has, or NULL. */
static const json_t *handed_before(const struct compilation *c, const char *name)
{
    return json_object_get(json_object_get(c->previous, "placeholders"), name);
}

static char *placeholder_for(const struct compilation *c, const char *name, const json_t *secret)
{
    size_t i;
    const json_t *held;
    json_array_foreach (handed_before(c, name), i, held)
        if (strcmp(json_get_string(held, "variable"), variable_at(secret, 0)) == 0)
            return xstrdup(json_get_string(held, "placeholder"));
    return agent_shape_placeholder(c, secret,
                                   placeholder_make(json_get_string(secret, "value") ?: ""));
}

/* To disable a provider must not stand in the way of the next revision. */
static bool check_attachable(struct compilation *c, const char *name)
{
    return (handed_before(c, name) && json_object_get(c->providers, name)) ||
           provider_is_usable(c->providers, name, c->err);
}

static json_t *hand_out(struct compilation *c, const char *name, const json_t *secret,
                        json_t *owners, struct strv *variables)
{
    const char *value = json_get_string(secret, "value"), *variable;
    scoped_free char *placeholder = placeholder_for(c, name, secret);
    for (size_t i = 0; value && (variable = variable_at(secret, i)); i++) {
        const char *owner = json_get_string(owners, variable);
        if (owner && strcmp(owner, name) != 0) {
            caller_notice(c, "%s is for the provider %s; %s is in %s", variable, owner, name,
                          variable_at(secret, 0));
            continue;
        }
        json_object_set_new(owners, variable, json_string(name));
        strv_add(variables, variable);
        strv_add_owned(&c->out->env, xasprintf("%s=%s", variable, placeholder));
    }
    return json_pack("{s:s, s:s}", "variable", variable_at(secret, 0), "placeholder", placeholder);
}

static void set_url_variables(struct compilation *c, const struct tree *variables,
                              const struct url *url)
{
    scoped_free char *whole = url_format(url);
    scoped_free char *host = url_authority(url);
    scoped_free char *base =
        xstrndup(whole, strlen(whole) - (text_ends_with(url->path, "/v1") ? strlen("/v1") : 0));
    for (size_t i = 0; variables && i < variables->len; i += 2) {
        const char *word = variables->items[i + 1]->text;
        const char *value = strcasecmp(word, "${url}") == 0    ? whole
                            : strcasecmp(word, "${base}") == 0 ? base
                                                               : host;
        strv_add_owned(&c->out->env, xasprintf("%s=%s", variables->items[i]->text, value));
    }
}

/* The helper reads the variable, so the file is the same for every sandbox. SSH cannot carry a
 * placeholder, so remotes of that kind are led to HTTPS. */
static void configure_git(struct compilation *c, const struct url *url, const char *username,
                          const char *variable)
{
    scoped_free char *address = url_format(url);
    struct buf text = { 0 };
    buf_add_text(&text, c->out->gitconfig ?: "");
    buf_printf(
        &text,
        "[credential \"%s\"]\n\thelper =\n"
        "\thelper = \"!f() { printf 'username=%s\\\\npassword=%%s\\\\n' \\\"$%s\\\"; }; f\"\n",
        address, username, variable);
    if (url->host.kind == HOST_NAME)
        buf_printf(&text, "[url \"%s/\"]\n\tinsteadOf = git@%s:\n\tinsteadOf = ssh://git@%s/\n",
                   address, url->host.name, url->host.name);
    free(c->out->gitconfig);
    c->out->gitconfig = buf_take(&text);
}

static void point_tools(struct compilation *c, const json_t *provider,
                        const struct provider_type *type)
{
    const char *variable = variable_at(json_array_get(json_object_get(provider, "secrets"), 0), 0);
    const json_t *hosts = json_object_get(provider, "hosts");
    const char *why, *host = type->git_host;
    struct url url;
    if (url_parse(json_get_string(provider, "url") ?: "", &url, &why)) {
        set_url_variables(c, type->url_variables, &url);
        if (type->git_username)
            configure_git(c, &url, type->git_username, variable);
        return;
    }
    for (size_t i = 0; type->git_username && i < (json_array_size(hosts) ?: 1); i++) {
        host = json_string_value(json_array_get(hosts, i)) ?: host;
        if (host && url_parse_host(host, &url, &why))
            configure_git(c, &url, type->git_username, variable);
    }
}

static bool attach(struct compilation *c, const char *name, json_t *owners)
{
    const json_t *provider = json_object_get(c->providers, name), *secret;
    scoped_provider_type struct provider_type type = { 0 };
    if (!provider_type_load(&type, provider, c->err))
        return false;

    size_t i;
    scoped_strv struct strv variables = { 0 };
    json_t *held = json_array();
    json_array_foreach (json_object_get(provider, "secrets"), i, secret)
        json_array_append_new(held, hand_out(c, name, secret, owners, &variables));
    json_object_set_new(
        c->out->providers, name,
        json_pack("{s:o, s:o}", "binding", provider_binding(provider), "secrets", held));
    point_tools(c, provider, &type);

    scoped(layer_free) struct layer layer = { 0 };
    return provider_type_layer(&type, provider, &variables, &layer, c->err) &&
           sources_add_layer(c, &layer);
}

bool provision_attach(struct compilation *c)
{
    if (json_object_size(c->merged.providers) > 0) {
        const char *key;
        const json_t *unused;
        scoped_strv struct strv names = { 0 };
        scoped_json json_t *owners = json_object();
        json_object_foreach (c->merged.providers, key, unused)
            strv_add(&names, key);
        strv_sort_unique(&names);
        c->out->providers = json_object();
        strv_foreach (name, &names)
            if (!check_attachable(c, name) || !claim_first_variables(c, name, owners))
                return false;
        strv_foreach (name, &names)
            if (!attach(c, name, owners))
                return false;
    }
    /* A file that is only checked may leave its providers to --provider. */
    return json_get_bool(c->request, "check") || layer_check_providers(&c->merged, c->err);
}
