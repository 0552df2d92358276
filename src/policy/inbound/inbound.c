/* Loading. admission.c decides. */
#include <string.h>

#include "base/alloc.h"
#include "policy/inbound/loaded.h"
#include "policy/inbound/reading.h"

static void permit_free(void *value)
{
    struct permit *permit = value;
    operation_pattern_free(&permit->operation);
    conditions_free(&permit->conditions);
    free(permit);
}

static void audience_free(void *value)
{
    struct audience *audience = value;
    index_free(&audience->allow, permit_free);
    index_free(&audience->deny, permit_free);
    free(audience);
}

void inbound_free(struct inbound_policy *policy)
{
    if (!policy)
        return;
    index_free(&policy->audiences, audience_free);
    free(policy->services);
    json_decref(policy->section);
    json_decref(policy->entries);
    json_decref(policy->layers);
    free(policy);
}

static bool load_services(struct inbound_policy *policy)
{
    policy->services = xcalloc(json_object_size(policy->section) + 1, sizeof *policy->services);
    const char *name;
    const json_t *written;
    json_object_foreach (policy->section, name, written) {
        struct service *service = &policy->services[policy->service_count++];
        const char *listen = json_get_string(written, "listen");
        *service = (struct service){ name, (uint16_t)json_get_integer(written, "port"),
                                     draft_protocol(written), json_get_string(written, "path") };
        if (service->port == 0 ||
            (listen && !service_parse_listen(listen, &service->listen, &service->listen_port)))
            return false;
    }
    return true;
}

static bool load_permit(struct index *index, const json_t *written, const char *rule, bool denies)
{
    struct permit *permit = xnew(struct permit);
    *permit = (struct permit){ .rule = rule, .written = written };
    const char *text = json_string_value(written) ?: json_get_string(written, "operation");
    struct operation_pattern *pattern = &permit->operation;
    if (!text || operation_pattern_parse(text, pattern) ||
        !conditions_load(json_object_get(written, "where"), denies, &permit->conditions)) {
        permit_free(permit);
        return false;
    }
    if (pattern->by_name && pattern->target.count > 0)
        index_add(index, (struct cursor){ text, strcspn(text, ":") },
                  pattern_prefix(&pattern->target), permit);
    else
        index_add(index, pattern_prefix(&pattern->method), (struct cursor){ 0 }, permit);
    return true;
}

static bool load_permits(struct index *index, const json_t *list, const char *rule, bool denies)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!load_permit(index, json_array_get(list, i), rule, denies))
            return false;
    return true;
}

/* An entry without an id goes by its caller, which its author can search for. A name is one
 * layer's, so in another it gets that layer's name too. */
static const char *name_rule(struct inbound_policy *policy, const json_t *entry)
{
    const char *id = json_get_string(entry, "id");
    scoped_free char *name =
        id ? xstrdup(id) : xasprintf("inbound:%s", json_get_string(entry, "caller"));
    const char *layer = json_get_string(entry, "layer");
    for (const char *held;
         (held = json_get_string(policy->layers, name)) && strcmp(held, layer) != 0;) {
        scoped_free char *taken = name;
        name = xasprintf("%s#%s", taken, layer);
    }
    if (!json_object_get(policy->layers, name))
        json_object_set(policy->layers, name, json_object_get(entry, "layer"));
    return json_object_iter_key(json_object_iter_at(policy->layers, name));
}

static struct audience *add_audience(struct inbound_policy *policy, const json_t *entry,
                                     size_t part)
{
    struct audience *audience = xnew(struct audience);
    const char *caller = json_get_string(entry, "caller"), *star = strrchr(caller, '*');
    *audience = (struct audience){ caller,
                                   json_get_string(entry, "layer"),
                                   name_rule(policy, entry),
                                   { star ? star + 1 : "", star ? strlen(star + 1) : 0 },
                                   .specificity = star ? 0 : SIZE_MAX,
                                   .part = part,
                                   .protocol = draft_protocol(entry),
                                   .only_denies = json_get_bool(entry, "only_denies") };
    for (const char *at = caller; star && *at; at++)
        audience->specificity += *at != '*';
    index_add(&policy->audiences, (struct cursor){ caller, strcspn(caller, "*") },
              (struct cursor){ 0 }, audience);
    return audience;
}

/* Numbers things in the order in which they are first seen. */
static size_t number(json_t *numbers, char *key)
{
    if (!json_object_get(numbers, key))
        json_object_set_new(numbers, key, json_integer((json_int_t)json_object_size(numbers)));
    size_t found = (size_t)json_get_integer(numbers, key);
    free(key);
    return found;
}

static bool load_entries(struct inbound_policy *policy)
{
    scoped_json json_t *parts = json_object(), *audiences = json_object();
    size_t i;
    const json_t *entry;
    json_array_foreach (policy->entries, i, entry) {
        const char *caller = json_get_string(entry, "caller");
        const char *layer = json_get_string(entry, "layer");
        if (!caller || !layer)
            return false;
        size_t part =
            number(parts, xasprintf("%s %d", layer, (int)json_get_integer(entry, "part")));
        size_t at = number(audiences, xasprintf("%zu %d %s", part, draft_protocol(entry), caller));
        struct audience *audience = at < policy->audiences.count
                                        ? policy->audiences.items[at].value
                                        : add_audience(policy, entry, part);
        const char *rule = name_rule(policy, entry);
        if (!load_permits(&audience->allow, json_object_get(entry, "allow"), rule, false) ||
            !load_permits(&audience->deny, json_object_get(entry, "deny"), rule, true))
            return false;
    }
    policy->part_count = json_object_size(parts);
    index_seal(&policy->audiences);
    for (i = 0; i < policy->audiences.count; i++) {
        struct audience *audience = policy->audiences.items[i].value;
        index_seal(&audience->allow);
        index_seal(&audience->deny);
    }
    return true;
}

bool inbound_load(const json_t *document, struct inbound_policy **ret, struct error *err)
{
    json_t *section = json_object_get(document, "services");
    json_t *entries = json_object_get(document, "inbound_policy");
    *ret = NULL;
    if (!section && !entries)
        return true;
    struct inbound_policy *policy = xnew(struct inbound_policy);
    *policy = (struct inbound_policy){ json_incref(section), json_incref(entries), json_object() };
    if (!load_services(policy) || !load_entries(policy)) {
        inbound_free(policy);
        return fail(err, "policy_invalid", "the effective services or inbound_policy are damaged");
    }
    *ret = policy;
    return true;
}

const struct service *inbound_services(const struct inbound_policy *policy, size_t *ret_count)
{
    *ret_count = policy ? policy->service_count : 0;
    return policy ? policy->services : NULL;
}

const struct service *inbound_find_service(const struct inbound_policy *policy, uint16_t port)
{
    for (size_t i = 0; policy && i < policy->service_count; i++)
        if (policy->services[i].port == port)
            return &policy->services[i];
    return NULL;
}

bool inbound_has_entries(const struct inbound_policy *policy)
{
    return policy && policy->entries;
}

const char *inbound_rule_layer(const struct inbound_policy *policy, const char *rule)
{
    return policy ? json_get_string(policy->layers, rule) : NULL;
}
