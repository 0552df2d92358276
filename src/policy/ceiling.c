/* What a layer may not do once an earlier one has locked a rule or a section.
 *
 * A locked network does not rest on the checks here. Whatever comes later is marked `bounded`, and
 * network.c lets no such rule open anything. The checks only tell an author who expected it to.
 * The exception is check_bindings: network.c cannot tell a locked provider from a later one. */
#include "base/alloc.h"
#include "base/text.h"
#include "policy/layer.h"
#include "policy/network.h"
#include "policy/provider.h"
#include "policy/rulings.h"

bool layer_refuse_locked(const char *by, enum section section, const struct origin *at,
                         const char *what, struct error *err)
{
    return fail_at_as(err, "rule_locked", at, "leave it out, or change the layer that locks",
                      "%s would loosen `%s`, which the %s layer has locked", what,
                      section_names[section], by);
}

static bool check_settings(const struct layer *into, const struct layer *layer, struct error *err)
{
    static const struct {
        enum setting setting;
        enum section section;
    } rows[] = {
        { SETTING_READ_ONLY, SECTION_PROFILE },
        { SETTING_REVIEW, SECTION_PROFILE },
        { SETTING_WITHOUT_WORKDIR, SECTION_FILES },
        { SETTING_SSH_AGENT, SECTION_FILES },
        { SETTING_HARD_REQUIREMENT, SECTION_FILES },
        { SETTING_WALL_TIME_MS, SECTION_LIMITS },
        { SETTING_CPU, SECTION_LIMITS },
        { SETTING_MEMORY, SECTION_LIMITS },
        { SETTING_PIDS, SECTION_LIMITS },
        { SETTING_TMP, SECTION_LIMITS },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        const char *by = into->locked_by[rows[i].section];
        if (!by || layer_setting_narrows(into, layer, rows[i].setting))
            continue;
        scoped_free char *what = xasprintf("this %s", layer_setting_key(rows[i].setting));
        return layer_refuse_locked(by, rows[i].section, &layer->settings[rows[i].setting].at, what,
                                   err);
    }
    return true;
}

/* A published port admits every local user, and no rule examines what they send. */
static bool check_published(const struct layer *into, const struct layer *layer, struct error *err)
{
    const char *by = into->locked_by[SECTION_INBOUND];
    return !by || !layer->publish ||
           layer_refuse_locked(by, SECTION_INBOUND, &(struct origin){ 0 }, "--publish", err);
}

struct ceiling {
    const char *by;
    struct network_policy *network;
    const json_t *providers;
    struct error *err;
};

/* `place` has a host and ports, as an endpoint and a rule's subject do. */
static bool check_place(const struct ceiling *ceiling, const char *id, const json_t *place,
                        const struct origin *at)
{
    size_t i;
    const json_t *value;
    const char *host = json_get_string(place, "host");
    json_array_foreach (json_object_get(place, "ports"), i, value) {
        uint16_t port = (uint16_t)json_integer_value(value);
        if (network_covers(ceiling->network, host, port))
            continue;
        scoped_free char *what =
            xasprintf("%s:%u in the rule `%s`", host ?: "allowed_ips", port, id);
        return layer_refuse_locked(ceiling->by, SECTION_NETWORK, at, what, ceiling->err);
    }
    return true;
}

/* A provider or a preset names more hosts than most work needs, so one within reach is enough. */
static bool check_endpoints(const struct ceiling *ceiling, const char *id, const json_t *rule,
                            const struct origin *at)
{
    bool one_is_enough = text_after(id, PROVIDER_RULE_PREFIX) || text_after(id, "--allow ");
    bool within = true;
    size_t i;
    const json_t *endpoint;
    json_array_foreach (json_object_get(rule, "endpoints"), i, endpoint) {
        within = check_place(ceiling, id, endpoint, at);
        if (within == one_is_enough)
            break;
    }
    return within;
}

/* Where a locked provider's secret may go is part of the ceiling. */
static bool check_bindings(const struct ceiling *ceiling, const char *id, const json_t *rule,
                           const struct origin *at)
{
    size_t i;
    const json_t *endpoint;
    json_array_foreach (json_object_get(rule, "endpoints"), i, endpoint) {
        const char *provider =
            json_get_string(json_object_get(endpoint, "credential_binding"), "provider");
        if (!provider || !json_object_get(ceiling->providers, provider))
            continue;
        scoped_free char *what =
            xasprintf("binding the provider %s in the rule `%s`", provider, id);
        return layer_refuse_locked(ceiling->by, SECTION_NETWORK, at, what, ceiling->err);
    }
    return true;
}

static bool bound_network(const struct ceiling *ceiling, struct layer *layer)
{
    const char *id;
    json_t *rule;
    json_object_foreach (layer->rules, id, rule) {
        const char *provider = text_after(id, PROVIDER_RULE_PREFIX);
        if (provider && layer->name && strcmp(layer->name, LAYER_PROVIDER) == 0 &&
            json_object_get(ceiling->providers, provider))
            continue;
        json_object_set_new(rule, "bounded", json_true());
        if (!check_endpoints(ceiling, id, rule, &layer->rules_at) ||
            !check_bindings(ceiling, id, rule, &layer->rules_at))
            return false;
    }
    json_object_foreach (layer->rulings, id, rule) {
        enum effect effect;
        const json_t *subject = ruling_subject(rule, &effect);
        struct origin at = ruling_origin(rule, layer->file);
        ruling_bound(rule, true);
        if ((effect == EFFECT_ALLOW || effect == EFFECT_APPROVED) &&
            !check_place(ceiling, id, subject, &at))
            return false;
    }
    return true;
}

bool layer_admit(const struct layer *into, struct layer *layer, struct error *err)
{
    if (!rulings_check_locks(into->rulings, layer->rulings, layer->file, err) ||
        !check_settings(into, layer, err) || !check_published(into, layer, err))
        return false;
    if (!into->locked_by[SECTION_NETWORK] || (!layer->rules && !layer->rulings))
        return true;
    scoped_json json_t *rulings = rulings_to_list(into->rulings);
    struct ceiling ceiling = { into->locked_by[SECTION_NETWORK],
                               network_policy_new(into->rules, err), into->locked_providers, err };
    if (!ceiling.network)
        return false;
    network_policy_rule(ceiling.network, rulings, NULL);
    bool admitted = bound_network(&ceiling, layer);
    network_policy_free(ceiling.network);
    return admitted;
}
