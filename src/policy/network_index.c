/* Loads the endpoints of an effective policy, and says what holds of them all. */
#include "policy/network_index.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/provider.h"
#include "policy/rules.h"
#include "policy/rulings.h"

static bool read_endpoint(const json_t *object, struct endpoint *endpoint)
{
    const json_t *ranges = json_object_get(object, "allowed_ips");
    endpoint->host = json_get_string(object, "host");
    endpoint->key = endpoint->host ? host_pattern_suffix(endpoint->host) : "";
    endpoint->wildcard = endpoint->key != endpoint->host;
    endpoint->ports = json_object_get(object, "ports");
    endpoint->range_count = json_array_size(ranges);
    if (endpoint->range_count > 0)
        endpoint->ranges = xcalloc(endpoint->range_count, sizeof *endpoint->ranges);
    for (size_t i = 0; i < endpoint->range_count; i++)
        if (!cidr_parse(json_string_value(json_array_get(ranges, i)) ?: "", &endpoint->ranges[i]))
            return false;
    if (json_object_size(object) > 1U + !!endpoint->host + !!ranges &&
        !(endpoint->inspection = inspection_new(object)))
        return false;
    return json_is_array(endpoint->ports) && rules_ports_are_sorted(endpoint->ports) &&
           (ranges ? endpoint->range_count > 0 : !!endpoint->host);
}

static int compare_endpoints(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return strcmp(a->key, b->key) ?: a->asks - b->asks ?: strcmp(a->rule, b->rule);
}

struct network_policy *network_policy_new(const json_t *rules, struct error *err)
{
    struct network_policy *policy = xnew(struct network_policy);
    policy->rules = json_incref((json_t *)rules);

    const char *id;
    json_t *rule, *object;
    size_t total = 0, i;
    json_object_foreach (policy->rules, id, rule)
        total += json_array_size(json_object_get(rule, "endpoints"));
    policy->endpoints = xcalloc(total + 1, sizeof *policy->endpoints);

    json_object_foreach (policy->rules, id, rule) {
        json_array_foreach (json_object_get(rule, "endpoints"), i, object) {
            struct endpoint *endpoint = &policy->endpoints[policy->count++];
            endpoint->rule = id;
            endpoint->binaries = json_object_get(rule, "binaries");
            endpoint->bounded = json_get_bool(rule, "bounded");
            policy->has_bounded |= endpoint->bounded;
            if (!read_endpoint(object, endpoint)) {
                error_set(err, "policy_invalid", "the effective rule %s has a bad endpoint", id);
                network_policy_free(policy);
                return NULL;
            }
            const struct inspection *inspection = inspection_of(endpoint);
            endpoint->supplied = inspection->provider && text_after(id, PROVIDER_RULE_PREFIX);
            policy->inspects |= inspection->role == ROLE_LIMIT || asks_inspection(inspection);
        }
    }
    qsort(policy->endpoints, policy->count, sizeof *policy->endpoints, compare_endpoints);
    return policy;
}

void network_policy_rule(struct network_policy *policy, const json_t *list,
                         const struct rulebook *book)
{
    size_t i;
    const json_t *ruling;
    policy->book = book;
    policy->endpoints = xreallocarray(policy->endpoints, policy->count + json_array_size(list) + 1,
                                      sizeof *policy->endpoints);
    json_array_foreach (list, i, ruling) {
        enum effect effect;
        const json_t *subject = ruling_subject(ruling, &effect);
        const char *host = json_get_string(subject, "host");
        if (!host || !ruling_opens_host(ruling) || json_get_bool(ruling, "bounded"))
            continue;
        policy->endpoints[policy->count++] = (struct endpoint){
            .key = host_pattern_suffix(host),
            .host = host,
            .wildcard = strchr(host, '*') != NULL,
            .asks = effect == EFFECT_ASK,
            .rule = json_get_string(ruling, "id"),
            .ports = json_object_get(subject, "ports"),
        };
    }
    qsort(policy->endpoints, policy->count, sizeof *policy->endpoints, compare_endpoints);
}

void network_policy_filter(struct network_policy *policy, const json_t *middlewares)
{
    policy->middlewares = json_incref((json_t *)middlewares);
    policy->inspects |= policy->count > 0 && json_object_size(middlewares) > 0;
}

void network_policy_lock(struct network_policy *policy, const char *layer)
{
    policy->locked_by = layer ? xstrdup(layer) : NULL;
}

const char *network_locked_by(const struct network_policy *policy)
{
    return policy->locked_by;
}

void network_policy_free(struct network_policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->count; i++) {
        free(policy->endpoints[i].ranges);
        inspection_free(policy->endpoints[i].inspection);
    }
    json_decref(policy->middlewares);
    free(policy->locked_by);
    free(policy->endpoints);
    json_decref(policy->rules);
    free(policy);
}

bool network_has_rule(const struct network_policy *policy, const char *id)
{
    return json_object_get(policy->rules, id) || json_object_get(policy->middlewares, id);
}

void network_sandbox_hosts(const struct network_policy *policy, struct strv *patterns)
{
    for (const struct endpoint *at = policy->endpoints; at < policy->endpoints + policy->count;
         at++)
        if (at->host && !at->bounded && inspection_of(at)->role != ROLE_LIMIT &&
            text_ends_with(at->host, HOST_SANDBOX_SUFFIX) &&
            strcmp(at->host, HOST_MACHINE_NAME) != 0)
            strv_add(patterns, at->host);
    strv_sort_unique(patterns);
}

void network_binaries(const struct network_policy *policy, struct strv *patterns)
{
    const char *id;
    json_t *rule, *binary;
    size_t i;
    json_object_foreach (policy->rules, id, rule)
        json_array_foreach (json_object_get(rule, "binaries"), i, binary)
            strv_add(patterns, json_get_string(binary, "path") ?: "");
    strv_sort_unique(patterns);
}

bool network_inspects(const struct network_policy *policy)
{
    return policy->inspects;
}
