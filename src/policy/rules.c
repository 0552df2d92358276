#include "policy/rules.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/canonical.h"
#include "policy/endpoint.h"
#include "policy/schema.h"

#define ALLOW_RULE "--allow"

static bool read_binary_path(const char *key, const struct tree *value, void *binary,
                             struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    /* A pattern may start anywhere, as OpenShell's files have it for a program of unknown place. */
    scoped_free char *rooted =
        xasprintf("%s%s", text_after(value->text, "**") ? "/" : "", value->text);
    if (!schema_path(key, &(struct tree){ TREE_TEXT, value->at, rooted }, err))
        return false;
    json_object_set_new(binary, key, json_string(rooted));
    return true;
}

static bool read_binary(const char *key, const struct tree *value, void *list, struct error *err)
{
    static const struct schema_key keys[] = {
        { "path", read_binary_path },
        { "harness", schema_label }, /* OpenShell still accepts it, to no effect */
        { 0 },
    };
    if (value->kind != TREE_MAP || value->len == 0)
        return fail_at(err, &value->at, "write it as {path: /usr/bin/curl}",
                       "each of `%s` must be a map with a `path`", key);
    json_t *binary = json_object();
    json_array_append_new(list, binary);
    return schema_map(key, value, keys, binary, err) &&
           (json_object_size(binary) > 0 ||
            fail_at(err, &value->at, "write it as {path: /usr/bin/curl}",
                    "a binary has no `path`"));
}

static bool read_binaries(const char *key, const struct tree *value, void *rule, struct error *err)
{
    if (value->kind == TREE_NULL)
        return fail_at(err, &value->at, "leave it out for any program, or write [] for none",
                       "`%s` has no value", key);
    json_t *list = json_array();
    json_object_set_new(rule, key, list);
    return schema_list(key, value, read_binary, list, err);
}

static bool read_endpoints(const char *key, const struct tree *value, void *rule, struct error *err)
{
    return schema_list(key, value, endpoint_read, json_object_get(rule, key), err);
}

static json_t *add_rule(json_t *rules, const char *id)
{
    json_t *rule = json_pack("{s:[]}", "endpoints");
    json_object_set_new(rules, id, rule);
    return rule;
}

bool rules_check_id(const struct tree *id, struct error *err)
{
    scoped_free char *shown = text_escaped(id->text);
    return (shown[0] && strlen(shown) <= RULE_ID_MAX_BYTES && strcmp(shown, id->text) == 0) ||
           fail_at(err, &id->at, "give it a short name, such as `github`",
                   "a rule's id must be 1 to %d bytes of printable text", RULE_ID_MAX_BYTES);
}

static bool read_rule(const struct tree *id, const struct tree *value, void *rules,
                      struct error *err)
{
    static const struct schema_key keys[] = {
        { "name", schema_label },
        { "endpoints", read_endpoints },
        { "binaries", read_binaries },
        { 0 },
    };
    return rules_check_id(id, err) &&
           schema_map(id->text, value, keys, add_rule(rules, id->text), err);
}

bool rules_read(const char *key, const struct tree *value, json_t *rules, struct error *err)
{
    return schema_entries(key, value, read_rule, rules, err);
}

bool rules_allow(json_t *rules, const char *flag, struct error *err)
{
    json_t *rule = json_object_get(rules, ALLOW_RULE) ?: add_rule(rules, ALLOW_RULE);
    return endpoint_read_flag(ALLOW_RULE, flag, true, json_object_get(rule, "endpoints"), err);
}

bool rules_add_provider(json_t *rules, const struct provider_source *source, struct error *err)
{
    scoped_free char *id = xasprintf(PROVIDER_RULE_PREFIX "%s", source->name);
    json_t *rule = add_rule(rules, id), *endpoints = json_object_get(rule, "endpoints");
    if ((source->endpoints && !read_endpoints("endpoints", source->endpoints, rule, err)) ||
        (source->binaries && !read_binaries("binaries", source->binaries, rule, err)))
        return false;
    size_t written = json_array_size(endpoints);
    for (size_t i = 0; source->hosts && i < source->hosts->len; i++)
        if (!endpoint_read_flag("--host", source->hosts->items[i], false, endpoints, err))
            return false;
    for (size_t i = 0; i < json_array_size(endpoints); i++)
        if (!endpoint_bind(json_array_get(endpoints, i),
                           source->endpoints && i < written ? source->endpoints->items[i] : NULL,
                           source->name, err))
            return false;
    return true;
}

json_t *rules_denials(const json_t *rules)
{
    json_t *denials = json_object(), *rule, *endpoint;
    const char *id;
    size_t i;
    json_object_foreach ((json_t *)rules, id, rule) {
        json_t *kept = add_rule(denials, id);
        json_object_set(kept, "binaries", json_object_get(rule, "binaries"));
        json_array_foreach (json_object_get(rule, "endpoints"), i, endpoint)
            json_array_append_new(json_object_get(kept, "endpoints"), endpoint_denials(endpoint));
    }
    return denials;
}

void rules_resolve_binaries(json_t *rules, char *(*resolve)(void *context, const char *path),
                            void *context)
{
    const char *id;
    json_t *rule;
    json_object_foreach (rules, id, rule) {
        json_t *binaries = json_object_get(rule, "binaries");
        scoped_strv struct strv paths = { 0 };
        for (size_t i = 0; i < json_array_size(binaries); i++)
            strv_add_owned(&paths,
                           resolve(context, json_get_string(json_array_get(binaries, i), "path")));
        strv_sort_unique(&paths);
        json_array_clear(binaries);
        strv_foreach (path, &paths)
            json_array_append_new(binaries, json_pack("{s:o}", "path", json_from_bytes(path)));
    }
}

static bool can_join(const json_t *a, const json_t *b)
{
    if (json_get_bool(a, "bounded") != json_get_bool(b, "bounded"))
        return false;
    a = json_object_get(a, "binaries");
    b = json_object_get(b, "binaries");
    return a == b || json_equal(a, b);
}

void rules_merge(json_t *into, json_t *rules, struct strv *merged)
{
    const char *id;
    json_t *rule;
    json_object_foreach (rules, id, rule) {
        json_t *endpoints = json_object_get(rule, "endpoints"), *held;
        if (json_array_size(endpoints) == 0)
            continue;
        scoped_free char *name = xstrdup(id);
        for (unsigned n = 2; (held = json_object_get(into, name)) && !can_join(held, rule); n++) {
            free(name);
            name = xasprintf("%s#%u", id, n);
        }
        if (held)
            json_array_extend(json_object_get(held, "endpoints"), endpoints);
        else
            json_object_set(into, name, rule);
        if (merged)
            strv_add(merged, name);
    }
}

static json_int_t port_at(const json_t *ports, size_t i)
{
    return json_integer_value(json_array_get(ports, i));
}

bool rules_ports_are_sorted(const json_t *ports)
{
    for (size_t i = 1; i < json_array_size(ports); i++)
        if (port_at(ports, i - 1) > port_at(ports, i))
            return false;
    return true;
}

bool rules_have_port(const json_t *ports, uint16_t port)
{
    for (size_t low = 0, high = json_array_size(ports); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (port_at(ports, middle) == port)
            return true;
        if (port_at(ports, middle) < port)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

static int compare_ports(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

void rules_sort_ports(json_t *list)
{
    size_t count = json_array_size(list);
    if (count < 2)
        return;
    scoped_free uint16_t *ports = xcalloc(count, sizeof *ports);
    for (size_t i = 0; i < count; i++)
        ports[i] = (uint16_t)json_integer_value(json_array_get(list, i));
    qsort(ports, count, sizeof *ports, compare_ports);
    json_array_clear(list);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || ports[i] != ports[i - 1])
            json_array_append_new(list, json_integer(ports[i]));
}

/* Endpoints are alike if they differ only in their ports, whatever other keys they gain. */
static void normalize_endpoints(json_t *endpoints)
{
    scoped_json json_t *alike = json_object();
    scoped_strv struct strv spellings = { 0 };
    size_t i;
    json_t *endpoint;
    json_array_foreach (endpoints, i, endpoint) {
        scoped_json json_t *ports = json_incref(json_object_get(endpoint, "ports"));
        scoped_buf struct buf spelling = { 0 };
        json_object_set_new(endpoint, "ports", json_array());
        canonical_write(&spelling, endpoint);
        if (!json_object_get(alike, spelling.data)) {
            json_object_set(alike, spelling.data, endpoint);
            strv_add(&spellings, spelling.data);
        }
        json_array_extend(json_object_get(json_object_get(alike, spelling.data), "ports"), ports);
    }

    strv_sort_unique(&spellings);
    json_array_clear(endpoints);
    strv_foreach (spelling, &spellings) {
        endpoint = json_object_get(alike, spelling);
        rules_sort_ports(json_object_get(endpoint, "ports"));
        json_array_append(endpoints, endpoint);
    }
}

void rules_normalize(json_t *rules)
{
    const char *id;
    json_t *rule;
    json_object_foreach (rules, id, rule)
        normalize_endpoints(json_object_get(rule, "endpoints"));
}
