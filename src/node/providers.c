#include "node/providers.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/wipe.h"
#include "compiler/compile.h"
#include "compiler/provider_type.h"
#include "compiler/secrets.h"
#include "compiler/url.h"
#include "node/delivery.h"
#include "node/store.h"
#include "policy/provider.h"
#include "sandbox/trust.h"

struct call {
    struct client *client;
    struct node *node;
    const json_t *request;
    const char *name;
    const json_t *stored; /* the provider of that name, or NULL */
};

bool providers_load(struct node *node, struct error *err)
{
    WIPE_JSON_IF(true);
    size_t i;
    json_t *provider;
    scoped_json json_t *found = store_find(node->store, STORE_PROVIDERS, NULL, err);
    node->providers = json_object();
    json_array_foreach (found, i, provider)
        json_object_set(node->providers, json_get_string(provider, "name"), provider);
    return found != NULL;
}

/* Built member by member, so that nothing is shown by default. */
static json_t *describe(const json_t *provider)
{
    size_t i;
    const json_t *secret;
    json_t *shown = json_object(), *variables = json_array();
    static const char *const members[] = { "name", "type", "url", "hosts", "enabled", "updated" };
    for (i = 0; i < ARRAY_LEN(members); i++)
        json_object_set(shown, members[i], json_object_get(provider, members[i]) ?: json_null());
    json_array_foreach (json_object_get(provider, "secrets"), i, secret)
        if (json_object_get(secret, "value"))
            json_array_extend(variables, json_object_get(secret, "variables"));
    json_object_set_new(shown, "variables", variables);
    return shown;
}

/* Defining one */

static bool invalid(struct error *err, const char *hint, const char *what, const char *why)
{
    error_set(err, "provider_invalid", "%s%s", what, why);
    return fail_hint(err, "%s", hint);
}

static void add_host(struct strv *hosts, const struct url *url)
{
    struct url secure = *url;
    secure.secure = true; /* a host without a port means 443 */
    strv_add_owned(hosts, url_authority(&secure));
}

static bool read_url(const char *text, json_t *provider, struct strv *hosts, struct error *err)
{
    const char *why, *hint = "write a URL such as https://llm.example.com/v1";
    struct url url;
    if (!url_parse(text, &url, &why))
        return invalid(err, hint, "--url cannot be used: it ", why);
    if (url.had_credentials)
        return invalid(err, hint, "--url holds a user or a password", "");
    if (!url.secure && url.host.kind != HOST_MACHINE)
        return invalid(err, "use https; plain HTTP is only for this machine's loopback",
                       "--url would send the secret unencrypted", "");
    scoped_free char *normal = url_format(&url);
    json_object_set_new(provider, "url", json_string(normal));
    add_host(hosts, &url);
    return true;
}

/* Where the secret may go: `type`, `url` and `hosts`. */
static bool read_binding(const struct call *call, json_t *provider, struct error *err)
{
    const json_t *request = call->request;
    const char *why, *url = json_get_string(request, "url");
    scoped_strv struct strv given = { 0 }, hosts = { 0 };
    if (!json_to_strv(json_object_get(request, "hosts"), &given) ||
        given.len + !!url > PROVIDER_MAX_HOSTS)
        return invalid(err, "use a wildcard, or write a type", "there are too many hosts", "");
    if (url && !read_url(url, provider, &hosts, err))
        return false;
    strv_foreach (text, &given) {
        struct url host;
        if (!url_parse_host(text, &host, &why))
            return invalid(err, "write HOST or HOST:PORT; a URL goes in --url",
                           "a --host cannot be used: it ", why);
        add_host(&hosts, &host);
    }
    strv_sort_unique(&hosts);
    json_object_set_new(provider, "hosts", json_from_strv(&hosts));
    return provider_type_choose(provider, call->node->dirs.config,
                                json_get_string(request, "type") ?: GENERIC_TYPE, err);
}

/* A new secret for an old name must not go where the old one went, unless that was meant. */
static bool settle_binding(const struct call *call, json_t *provider, struct error *err)
{
    bool given = json_object_get(call->request, "type") || json_object_get(call->request, "url") ||
                 json_object_get(call->request, "hosts");
    if (!given && call->stored)
        return json_object_update(provider, (json_t *)call->stored) == 0;
    if (!given)
        return invalid(err, "add --type TYPE or --host HOST",
                       "a new provider needs a type or hosts", "");
    if (!read_binding(call, provider, err))
        return false;
    scoped_json json_t *before = provider_binding(call->stored);
    scoped_json json_t *after = provider_binding(provider);
    if (!call->stored || json_equal(before, after))
        return true;
    error_set(err, "provider_exists", "there is a provider named %s, with another type or hosts",
              call->name);
    return fail_hint(err,
                     "leave those out to replace its secret, or run `cordon provider rm %s` first",
                     call->name);
}

static char *made_up_variable(const char *name)
{
    char *variable = xasprintf("%s%s_TOKEN", isdigit((unsigned char)name[0]) ? "_" : "", name);
    for (char *at = variable; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)toupper(*at) : '_';
    return variable;
}

/* The chosen variable leads. Those of earlier additions stay, since scripts may rely on them. */
static bool name_only_secret(const struct call *call, json_t *secret, struct error *err)
{
    const json_t *earlier = json_array_get(json_object_get(call->stored, "secrets"), 0);
    const char *chosen = json_get_string(call->request, "variable");
    scoped_strv struct strv all = { 0 }, unique = { 0 };
    if (chosen && !variable_name_is_valid(chosen))
        return invalid(err, "give a name such as MY_API_KEY, without a `$`",
                       "that is not the name of a variable", "");
    if (chosen)
        strv_add(&all, chosen);
    if (!json_to_strv(json_object_get(earlier, "variables"), &all) ||
        !json_to_strv(json_object_get(secret, "variables"), &all) || all.len == 0)
        strv_add_owned(&all, made_up_variable(call->name));
    strv_foreach (variable, &all)
        if (!strv_contains(&unique, variable))
            strv_add(&unique, variable);
    json_object_set_new(secret, "variables", json_from_strv(&unique));
    return unique.len <= PROVIDER_MAX_VARIABLES ||
           invalid(err, "remove the provider, and add it afresh", "it has too many variables", "");
}

static bool check_among(const char *chosen, const json_t *secrets, struct error *err)
{
    size_t i;
    const json_t *secret;
    scoped_strv struct strv variables = { 0 };
    json_array_foreach (secrets, i, secret)
        if (json_to_strv(json_object_get(secret, "variables"), &variables) &&
            (!chosen || strv_contains(&variables, chosen)))
            return true;
    error_set(err, "provider_invalid", "this type has several secrets, in variables of its own");
    return fail_hint(err, "name one of those, as in --from-env %s, and all are read",
                     variables.len > 0 ? variables.items[0] : "");
}

static bool is_reserved(const char *variable, const struct provider_type *type)
{
    static const char *const names[] = {
        "PATH",
        "HOME",
        "USER",
        "LOGNAME",
        "TERM",
        "COLORTERM",
        "TERM_PROGRAM",
        "NO_COLOR",
        "LANG",
        "LANGUAGE",
        /* For toolchains and presets */
        "PYENV_ROOT",
        "PYENV_VERSION",
        "RUSTUP_HOME",
        "RUSTUP_TOOLCHAIN",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "GOROOT",
        "JAVA_HOME",
        "PIP_INDEX_URL",
        "PIP_EXTRA_INDEX_URL",
        "PIP_TRUSTED_HOST",
        "GOPROXY",
        "GOSUMDB",
        "GOPRIVATE",
        "GONOPROXY",
        "GONOSUMDB",
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (strcmp(variable, names[i]) == 0)
            return true;
    return trust_sets_variable(variable) || tree_find(type->url_variables, variable);
}

static bool check_unreserved(const struct provider_type *type, struct error *err)
{
    size_t i, j;
    const json_t *secret, *variable;
    json_array_foreach (type->secrets, i, secret)
        json_array_foreach (json_object_get(secret, "variables"), j, variable)
            if (is_reserved(json_string_value(variable), type))
                return invalid(err, "choose another name, as in --as MY_API_KEY",
                               json_string_value(variable),
                               " is set by Cordon, so it cannot hold a placeholder");
    return true;
}

/* All but the secrets' values. */
static json_t *define(const struct call *call, struct error *err)
{
    scoped_json json_t *provider = json_pack("{s:s}", "name", call->name);
    scoped_provider_type struct provider_type type = { 0 };
    scoped(layer_free) struct layer trial = { 0 };
    if (!settle_binding(call, provider, err) || !provider_type_load(&type, provider, err) ||
        !provider_type_layer(&type, provider, NULL, &trial, err))
        return NULL;
    if (!type.endpoints && json_array_size(json_object_get(provider, "hosts")) == 0) {
        invalid(err, "add --url URL or --host HOST", "this type has no hosts of its own", "");
        return NULL;
    }
    json_object_set(provider, "secrets", type.secrets);
    json_object_set_new(provider, "enabled",
                        json_boolean(!call->stored || json_get_bool(call->stored, "enabled")));
    bool named = json_array_size(type.secrets) == 1
                     ? name_only_secret(call, json_array_get(type.secrets, 0), err)
                     : check_among(json_get_string(call->request, "variable"), type.secrets, err);
    return named && check_unreserved(&type, err) ? move_ptr(&provider) : NULL;
}

/* Requests */

/* Stores `provider`, or with NULL removes it, and answers once running sandboxes have followed. */
static bool commit(const struct call *call, json_t *provider, struct error *err)
{
    struct node *node = call->node;
    json_int_t now = MAX(clock_ms(CLOCK_REALTIME), json_get_integer(call->stored, "updated") + 1);
    if (provider)
        json_object_set_new(provider, "updated", json_integer(now));
    if (!store_set_provider(node->store, call->name, provider, err))
        return false;
    scoped_json json_t *answer = describe(provider ?: call->stored);
    json_object_set_new(answer, "existed", json_boolean(call->stored));
    if (provider)
        json_object_set(node->providers, call->name, provider);
    else
        json_object_del(node->providers, call->name);
    bool purged = store_purge(node->store, err);
    delivery_refresh(node);
    if (purged)
        delivery_answer_when_loaded(call->client, call->name, answer);
    return purged;
}

static bool check(const struct call *call, struct error *err)
{
    scoped_json json_t *provider = define(call, err);
    if (!provider)
        return false;
    scoped_json json_t *answer =
        json_pack("{s:O}", "secrets", json_object_get(provider, "secrets"));
    client_reply(call->client, answer);
    return true;
}

static bool put(const struct call *call, struct error *err)
{
    const char *text = json_get_string(call->request, "secret") ?: "";
    scoped_json json_t *provider = define(call, err);
    return provider && secrets_read(json_object_get(provider, "secrets"), cursor_of(text), err) &&
           commit(call, provider, err);
}

static bool set_enabled(const struct call *call, bool enabled, struct error *err)
{
    if (json_get_bool(call->stored, "enabled") == enabled) {
        scoped_json json_t *answer = describe(call->stored);
        delivery_answer_when_loaded(call->client, call->name, answer);
        return true;
    }
    scoped_json json_t *provider = json_copy((json_t *)call->stored);
    json_object_set_new(provider, "enabled", json_boolean(enabled));
    return commit(call, provider, err);
}

static bool enable(const struct call *call, struct error *err)
{
    return set_enabled(call, true, err);
}

static bool disable(const struct call *call, struct error *err)
{
    return set_enabled(call, false, err);
}

static bool remove_provider(const struct call *call, struct error *err)
{
    return commit(call, NULL, err);
}

static bool list(struct client *client)
{
    const char *key;
    const json_t *provider;
    scoped_strv struct strv names = { 0 };
    scoped_json json_t *answer = json_array();
    json_object_foreach (client->node->providers, key, provider)
        strv_add(&names, key);
    strv_sort_unique(&names);
    strv_foreach (name, &names)
        json_array_append_new(answer, describe(json_object_get(client->node->providers, name)));
    client_reply(client, answer);
    return true;
}

static const struct route {
    const char *method, *path; /* what follows the name */
    bool may_be_new;
    bool (*serve)(const struct call *call, struct error *err);
} routes[] = {
    { "PUT", "", true, put },
    { "POST", "/check", true, check },
    { "POST", "/enable", false, enable },
    { "POST", "/disable", false, disable },
    { "DELETE", "", false, remove_provider },
};

bool providers_serve(struct client *client, const char *method, const char *path,
                     const json_t *request, struct error *err)
{
    struct node *node = client->node;
    if (!path[0] && strcmp(method, "GET") == 0)
        return list(client);
    scoped_free char *name = path[0] == '/' ? xstrndup(path + 1, strcspn(path + 1, "/")) : NULL;
    for (const struct route *route = routes; name && route < routes + ARRAY_LEN(routes); route++) {
        if (strcmp(route->method, method) != 0 || strcmp(route->path, path + 1 + strlen(name)) != 0)
            continue;
        struct call call = { client, node, request, name, json_object_get(node->providers, name) };
        if (!call.stored && strcasecmp(name, PROVIDER_NODE_API) == 0) {
            error_set(err, "name_invalid", "the provider %s is built in", PROVIDER_NODE_API);
            return fail_hint(err, "attach it with --provider %s, or choose another name",
                             PROVIDER_NODE_API);
        }
        if (!call.stored && !route->may_be_new)
            return provider_is_usable(node->providers, name, err);
        if (provider_name_is_valid(name))
            return route->serve(&call, err);
        error_set(err, "name_invalid", "that cannot name a provider");
        return fail_hint(err,
                         "use up to %d letters, digits, '-', '_' and '.', and start with a "
                         "letter or digit",
                         PROVIDER_NAME_MAX_BYTES);
    }
    error_set(err, "not_found", "the node has no %s " PROVIDERS_PATH "%s", method, path);
    return fail_hint(err, "see docs/api.md");
}
