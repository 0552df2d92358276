#include "credential/keyring.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/wipe.h"
#include "credential/encode.h"
#include "credential/placeholder.h"
#include "credential/secrets.h"

static bool invalid(struct error *err, const char *why)
{
    error_set(err, "keyring_invalid", "cannot load the sandbox's secrets: %s", why);
    return fail_hint(err, "Add the provider again, and report this if it persists.");
}

provider_set keyring_find(const struct keyring *keyring, const char *name)
{
    for (size_t i = 0; keyring && i < keyring->provider_count; i++)
        if (strcmp(keyring->providers[i].name, name) == 0)
            return (provider_set)1 << i;
    return 0;
}

static struct keyring_variable *find_variable(const struct keyring_provider *provider,
                                              const char *name)
{
    for (size_t i = 0; i < provider->variable_count; i++)
        if (strcmp(provider->variables[i].name, name) == 0)
            return &provider->variables[i];
    return NULL;
}

const char *keyring_secret(const struct keyring_provider *provider, const char *variable)
{
    const struct keyring_variable *found = find_variable(provider, variable);
    return found ? found->secret : NULL;
}

static bool check_enabled(const struct keyring_provider *provider, struct error *err)
{
    if (provider->enabled)
        return true;
    error_set(err, "provider_disabled", "the provider %s %s", provider->name,
              provider->removed ? "has been removed" : "is disabled");
    if (provider->removed)
        return fail_hint(err, "Outside the sandbox, add it again with the same type and hosts.");
    return fail_hint(err, "Outside the sandbox, run: cordon provider enable %s", provider->name);
}

bool keyring_any_enabled(const struct keyring *keyring, const char *const *names, size_t count,
                         struct error *err)
{
    provider_set named = 0;
    for (size_t i = 0; i < count; i++)
        named |= keyring_find(keyring, names[i]);
    if (!named) {
        error_set(err, "request_denied", "no one provider allows all of this request");
        return fail_hint(err, "Send its parts one by one, or allow it in the policy.");
    }
    for (; named; named &= named - 1)
        if (check_enabled(&keyring->providers[__builtin_ctzll(named)], err))
            return true;
    return false;
}

bool keyring_use(struct keyring_access *access, size_t index, struct error *err)
{
    const char *name = access->keyring->providers[index].name;
    if (!check_enabled(&access->keyring->providers[index], err))
        return false;
    if (!(access->bound >> index & 1)) {
        error_set(err, "credential_misdirected",
                  "the request carries the key of the provider %s, which is not for this host, "
                  "path or operation",
                  name);
        return fail_hint(err, "Leave the key out, or bind this endpoint to the provider.");
    }
    if (!access->secure) {
        error_set(err, "credential_insecure",
                  "the key of the provider %s would cross the network without TLS", name);
        return fail_hint(err, "Use https://, or a server on the host's loopback.");
    }
    access->used |= (provider_set)1 << index;
    return true;
}

/* What a variable that says "kept" goes on with, or NULL. */
static const char *kept_secret(const struct keyring_variable *variable, const json_t *json)
{
    bool kept = variable && variable->known.len > 0 && json_get_bool(json, "kept");
    return kept ? variable->known.items[variable->known.len - 1] : NULL;
}

static bool check_variable(const json_t *variable, bool needs_secret, struct error *err)
{
    const char *placeholder = json_get_string(variable, "placeholder");
    if (!placeholder || !is_unreserved(cursor_of(placeholder)) ||
        !placeholder_find_mark(cursor_of(placeholder)))
        return invalid(err, "a variable has no placeholder of Cordon's making");
    const char *secret = json_get_string(variable, "secret");
    if (!secret)
        return !needs_secret || invalid(err, "a variable has no secret");
    struct error fault;
    return secret_check(secret, &fault) || invalid(err, fault.message);
}

static bool check(const struct keyring *keyring, json_t *document, struct error *err)
{
    json_t *providers = json_object_get(document, "providers"), *provider, *variable;
    if (!json_is_object(providers) || json_get_integer(document, "revision") < 0)
        return invalid(err, "they are not a JSON object with a revision and providers");
    size_t count = keyring ? keyring->provider_count : 0;
    const char *name, *key;
    json_object_foreach (providers, name, provider) {
        if (!keyring_find(keyring, name) && ++count > KEYRING_MAX_PROVIDERS)
            return invalid(err, "the sandbox has had too many providers");
        json_object_foreach (json_object_get(provider, "variables"), key, variable) {
            provider_set had = keyring ? keyring_find(keyring, name) : 0;
            bool kept =
                had && kept_secret(find_variable(&keyring->providers[__builtin_ctzll(had)], key),
                                   variable);
            if (!check_variable(variable, json_get_bool(provider, "enabled") && !kept, err))
                return false;
        }
    }
    return true;
}

/* Moves `secret` to the end of the list, and forgets the oldest to make room. */
static const char *remember(struct strv *known, const char *secret)
{
    struct strv next = { 0 };
    bool full = known->len > KEYRING_MAX_RETIRED && !strv_contains(known, secret);
    for (size_t i = full; i < known->len; i++)
        if (strcmp(known->items[i], secret) != 0)
            strv_add(&next, known->items[i]);
    strv_add(&next, secret);
    strv_wipe(known);
    *known = next;
    return next.items[next.len - 1];
}

static void load_variable(struct keyring_provider *provider, const char *name, const json_t *json)
{
    struct keyring_variable *variable = find_variable(provider, name);
    if (!variable) {
        provider->variables =
            xreallocarray(provider->variables, provider->variable_count + 1, sizeof *variable);
        variable = &provider->variables[provider->variable_count++];
        *variable = (struct keyring_variable){ .name = xstrdup(name) };
    }
    free(variable->placeholder);
    variable->placeholder = xstrdup(json_get_string(json, "placeholder"));
    const char *mark = placeholder_find_mark(cursor_of(variable->placeholder));
    variable->mark_at = (size_t)(mark - variable->placeholder);

    const char *secret = json_get_string(json, "secret");
    secret = secret ? remember(&variable->known, secret) : kept_secret(variable, json);
    variable->secret = provider->enabled ? secret : NULL;
}

/* `json` is NULL for a provider that is no longer listed. */
static void load_provider(struct keyring_provider *provider, json_t *json)
{
    provider->enabled = json_get_bool(json, "enabled");
    provider->removed = !json || json_get_bool(json, "removed");
    for (size_t i = 0; i < provider->variable_count; i++)
        provider->variables[i].secret = NULL;
    const char *name;
    json_t *variable;
    json_object_foreach (json_object_get(json, "variables"), name, variable) {
        load_variable(provider, name, variable);
    }
}

static void index_secrets(struct keyring_provider *provider, struct patterns *patterns)
{
    provider->same_lengths = provider->unreserved = true;
    for (size_t i = 0; i < provider->variable_count; i++) {
        const struct keyring_variable *variable = &provider->variables[i];
        strv_foreach (secret, &variable->known) {
            patterns_add_secret(patterns, secret, variable->placeholder);
            provider->same_lengths &= strlen(secret) == strlen(variable->placeholder);
            provider->unreserved &= is_unreserved(cursor_of(secret));
        }
    }
}

static void load(struct keyring *keyring, json_t *document)
{
    json_t *providers = json_object_get(document, "providers"), *provider;
    const char *name;
    json_object_foreach (providers, name, provider) {
        if (keyring_find(keyring, name))
            continue;
        keyring->providers = xreallocarray(keyring->providers, keyring->provider_count + 1,
                                           sizeof *keyring->providers);
        keyring->providers[keyring->provider_count++] = (struct keyring_provider){ xstrdup(name) };
    }
    keyring->revision = (uint64_t)json_get_integer(document, "revision");
    patterns_free(&keyring->patterns);
    for (size_t i = 0; i < keyring->provider_count; i++) {
        struct keyring_provider *entry = &keyring->providers[i];
        load_provider(entry, json_object_get(providers, entry->name));
        index_secrets(entry, &keyring->patterns);
    }
}

bool keyring_load(struct keyring **keyring, struct cursor json, struct error *err)
{
    /* The parser copies strings as it goes, and its own messages quote them. */
    WIPE_JSON_IF(true);
    json_t *document = json_loadb(json.data, json.len, JSON_REJECT_DUPLICATES, NULL);
    bool valid = check(*keyring, document, err);
    if (valid) {
        if (!*keyring)
            *keyring = xnew(struct keyring);
        load(*keyring, document);
    }
    json_decref(document);
    return valid;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (size_t i = 0; i < keyring->provider_count; i++) {
        struct keyring_provider *provider = &keyring->providers[i];
        for (size_t j = 0; j < provider->variable_count; j++) {
            free(provider->variables[j].name);
            free(provider->variables[j].placeholder);
            strv_wipe(&provider->variables[j].known);
        }
        free(provider->variables);
        free(provider->name);
    }
    free(keyring->providers);
    patterns_free(&keyring->patterns);
    free(keyring);
}

uint64_t keyring_revision(const struct keyring *keyring)
{
    return keyring ? keyring->revision : 0;
}
