#include "policy/provider.h"

#include <ctype.h>
#include <string.h>

#include "policy/request.h"
#include "policy/rules.h"

bool provider_name_is_valid(const char *name)
{
    size_t len = 0;
    while (isalnum((uint8_t)name[len]) || (len > 0 && name[len] && strchr("-_.", name[len])))
        len++;
    return len > 0 && len <= PROVIDER_NAME_MAX_BYTES && !name[len];
}

bool provider_check_name(const char *key, const struct tree *value, struct error *err)
{
    return schema_text(key, value, err) &&
           (provider_name_is_valid(value->text) ||
            fail_at(err, &value->at, "use up to 63 letters, digits, `-`, `_` and `.`",
                    "`%s` cannot be `%.200s`", key, value->text));
}

static void attach(struct layer *layer, const char *name, json_t *description)
{
    layer->providers = layer->providers ?: json_object();
    json_object_set_new(layer->providers, name, description);
}

bool provider_read_name(const char *key, const struct tree *value, void *layer, struct error *err)
{
    if (!provider_check_name(key, value, err))
        return false;
    if (strcmp(value->text, PROVIDER_NODE_API) == 0)
        ((struct layer *)layer)->node_api = true;
    else
        attach(layer, value->text, json_object());
    return true;
}

bool layer_add_provider(struct layer *layer, const struct provider_source *source,
                        struct error *err)
{
    scoped_strv struct strv variables = { 0 };
    for (size_t i = 0; source->variables && i < source->variables->len; i++)
        strv_add(&variables, source->variables->items[i]);
    strv_sort_unique(&variables);
    attach(layer, source->name, json_pack("{s:o}", "variables", json_from_strv(&variables)));
    layer->name = LAYER_PROVIDER;
    layer->rules = json_object();
    return rules_add_provider(layer->rules, source, err);
}

static bool check_endpoint(const char *id, const json_t *endpoint, const json_t *providers,
                           struct error *err)
{
    const char *name = json_get_string(json_object_get(endpoint, "credential_binding"), "provider");
    if (name && !json_object_get(providers, name)) {
        error_set(err, "policy_invalid", "the rule %s binds the provider %s, which is not attached",
                  id, name);
        return fail_hint(err, "add --provider %s, or list it in `providers`", name);
    }
    if (json_object_get(endpoint, "credential_signing") && json_object_size(providers) == 0) {
        error_set(err, "policy_invalid", "the rule %s signs requests, but has no key to do so", id);
        return fail_hint(err, "attach an AWS provider with --provider, or in `providers`");
    }
    return true;
}

bool layer_check_providers(const struct layer *merged, struct error *err)
{
    if (json_object_size(merged->providers) > POLICY_MAX_PROVIDERS) {
        error_set(err, "policy_invalid", "a sandbox has at most %d providers",
                  POLICY_MAX_PROVIDERS);
        return fail_hint(err, "attach fewer");
    }
    const char *id;
    json_t *rule, *endpoint;
    size_t i;
    json_object_foreach (merged->rules, id, rule)
        json_array_foreach (json_object_get(rule, "endpoints"), i, endpoint)
            if (!check_endpoint(id, endpoint, merged->providers, err))
                return false;
    return true;
}
