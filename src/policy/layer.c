/* Merging layers, and writing the result down. layer_read.c fills them. */
#include "policy/layer.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/middleware.h"
#include "policy/rules.h"
#include "policy/rulings.h"

const char *const section_names[] = {
    "filesystem_policy", "network_policies", "inbound_policy", "limits", "profile", NULL,
};

void layer_free(struct layer *layer)
{
    for (size_t i = 0; i < layer->path_count; i++)
        free(layer->paths[i].text);
    free(layer->paths);
    free(layer->file);
    free(layer->setup);
    free(layer->image);
    free(layer->placement);
    json_decref(layer->rules);
    json_decref(layer->publish);
    json_decref(layer->middlewares);
    json_decref(layer->providers);
    json_decref(layer->rulings);
    inbound_draft_free(&layer->inbound);
    json_decref(layer->rule_layers);
    json_decref(layer->locked_providers);
    *layer = (struct layer){ 0 };
}

static const char *name_of(const struct layer *layer)
{
    return layer->name ?: LAYER_PROJECT;
}

static json_t *joined_names(const char *held, const char *name)
{
    if (held && strstr(held, name))
        return json_string(held);
    return json_sprintf("%s%s%s", held ?: "", held ? "+" : "", name);
}

static void merge_rules(struct layer *into, json_t *rules, const char *name)
{
    scoped_strv struct strv ids = { 0 };
    into->rules = into->rules ?: json_object();
    into->rule_layers = into->rule_layers ?: json_object();
    rules_merge(into->rules, rules, &ids);
    strv_foreach (id, &ids)
        json_object_set_new(into->rule_layers, id,
                            joined_names(json_get_string(into->rule_layers, id), name));
}

const char *layer_implied_by(const char *id)
{
    return text_after(id, "--")                   ? LAYER_FLAGS
           : text_after(id, PROVIDER_RULE_PREFIX) ? LAYER_PROVIDER
                                                  : LAYER_PROJECT;
}

json_t *layer_names(const struct layer *merged)
{
    const char *id;
    json_t *name, *names = NULL;
    json_object_foreach (merged->rule_layers, id, name) {
        const char *other = json_get_string(json_object_get(merged->rulings, id), "layer");
        if (!other && strcmp(json_string_value(name), layer_implied_by(id)) == 0)
            continue;
        names = names ?: json_object();
        json_object_set_new(
            names, id, joined_names(json_string_value(name), other ?: json_string_value(name)));
    }
    return names;
}

/* Whatever the rules so far say about hosts is part of that ceiling. */
static void lock_network(struct layer *merged)
{
    const char *id;
    json_t *ruling;
    enum effect effect;
    json_object_foreach (merged->rulings, id, ruling)
        if (json_object_get(ruling_subject(ruling, &effect), "host"))
            json_object_set_new(ruling, "locked", json_true());
    merged->locked_providers = json_copy(merged->providers);
}

static void merge_locks(struct layer *into, const struct layer *layer)
{
    if (layer->locked_by[SECTION_NETWORK] && !into->locked_by[SECTION_NETWORK])
        lock_network(into);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        if (layer->locked_by[i] && !into->locked_by[i])
            into->locked_by[i] = name_of(layer);
}

void layer_merge(struct layer *into, struct layer *layer)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (layer->settings[i].given)
            into->settings[i] = layer->settings[i];
    if (layer->rules)
        merge_rules(into, layer->rules, name_of(layer));
    if (layer->rulings) {
        into->rulings = into->rulings ?: json_object();
        rulings_merge(into->rulings, layer->rulings, name_of(layer));
    }
    if (layer->middlewares) {
        into->middlewares = into->middlewares ?: json_object();
        middlewares_merge(into->middlewares, layer->middlewares);
    }
    if (layer->providers) {
        into->providers = into->providers ?: json_object();
        json_object_update_recursive(into->providers, layer->providers);
    }
    if (layer->publish) {
        json_decref(into->publish);
        into->publish = move_ptr(&layer->publish);
    }
    into->node_api |= layer->node_api;
    if (layer->setup) {
        free(into->setup);
        into->setup = xstrdup(layer->setup);
    }
    /* A second lock must not raise its layer to the first one's standing. */
    inbound_merge(&into->inbound, &layer->inbound, name_of(layer),
                  layer->locked_by[SECTION_INBOUND] && !into->locked_by[SECTION_INBOUND]);
    merge_locks(into, layer);
}

static bool switches_on(uint64_t from, uint64_t to)
{
    return to >= from;
}

static bool switches_off(uint64_t from, uint64_t to)
{
    return to <= from;
}

static bool stays(uint64_t from, uint64_t to)
{
    return to == from;
}

static bool shortens(uint64_t from, uint64_t to)
{
    return from == 0 || to <= from;
}

static bool shrinks_tmp(uint64_t from, uint64_t to)
{
    return to <= limits_in_force(LIMIT_TMP, from);
}

static const struct {
    const char *key;
    bool (*narrows)(uint64_t from, uint64_t to);
} settings[SETTING_COUNT] = {
    [SETTING_READ_ONLY] = { "profile", switches_on },
    [SETTING_REVIEW] = { "profile", switches_on },
    [SETTING_WITHOUT_WORKDIR] = { "include_workdir", switches_on },
    [SETTING_HARD_REQUIREMENT] = { "landlock", switches_on },
    [SETTING_SSH_AGENT] = { "ssh_agent", switches_off },
    [SETTING_USER] = { "run_as_user", stays },
    [SETTING_GROUP] = { "run_as_group", stays },
    [SETTING_WALL_TIME_MS] = { "wall_time", shortens },
    [SETTING_CPU] = { "cpu", shortens },
    [SETTING_MEMORY] = { "memory", shortens },
    [SETTING_PIDS] = { "pids", shortens },
    [SETTING_TMP] = { "tmp", shrinks_tmp },
};

bool layer_setting_narrows(const struct layer *into, const struct layer *layer,
                           enum setting setting)
{
    return !layer->settings[setting].given ||
           settings[setting].narrows(into->settings[setting].value, layer->settings[setting].value);
}

const char *layer_setting_key(enum setting setting)
{
    return settings[setting].key;
}

void layer_narrow(struct layer *into, const struct layer *layer, struct strv *left_out)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (!layer->settings[i].given)
            continue;
        if (layer_setting_narrows(into, layer, i))
            into->settings[i] = layer->settings[i];
        else
            strv_add(left_out, settings[i].key);
    }
    if (json_object_size(layer->rules) > 0) {
        scoped_json json_t *denials = rules_denials(layer->rules);
        merge_rules(into, denials, name_of(layer));
        strv_add(left_out, "network_policies");
    }
    if (layer->rulings) {
        into->rulings = into->rulings ?: json_object();
        if (!rulings_narrow(into->rulings, layer->rulings, name_of(layer)))
            strv_add(left_out, "rules");
    }
    if (json_object_size(layer->middlewares) > 0)
        strv_add(left_out, "network_middlewares");
    if (json_object_size(layer->providers) > 0 || layer->node_api)
        strv_add(left_out, "providers");
    if (layer->setup)
        strv_add(left_out, "setup");
    inbound_narrow(&into->inbound, &layer->inbound, name_of(layer), left_out);
}

static json_t *links_document(const struct file_policy *files)
{
    json_t *links = json_array();
    for (size_t i = 0; i < files->link_names.len; i++)
        json_array_append_new(
            links, json_pack("{s:o, s:o}", "path", json_from_bytes(files->link_names.items[i]),
                             "target", json_from_bytes(files->link_targets.items[i])));
    return links;
}

static json_t *files_document(const struct file_policy *files, bool include_workdir)
{
    json_t *section = json_object();
    json_object_set_new(section, "include_workdir", json_boolean(include_workdir));
    json_object_set_new(section, "workdir", json_from_bytes(files->workdir));
    json_object_set_new(section, "home", json_from_bytes(files->home));
    json_object_set_new(section, "read_only", json_from_strv(&files->read_only));
    json_object_set_new(section, "read_write", json_from_strv(&files->read_write));
    json_object_set_new(section, "deny", json_from_strv(&files->deny));
    json_object_set_new(section, "protect", json_from_strv(&files->protect));
    json_object_set_new(section, "git_dirs", json_from_strv(&files->git_dirs));
    json_object_set_new(section, "links", links_document(files));
    return section;
}

static json_t *identity_document(uint64_t id)
{
    return id ? json_integer((json_int_t)id) : json_string("sandbox");
}

/* What a policy has only if it uses it, so that the digests of all others stay as they were. */
static void add_optional(const struct layer *merged, json_t *document)
{
    if (json_object_size(merged->middlewares) > 0)
        json_object_set(document, "network_middlewares", merged->middlewares);
    if (json_object_size(merged->providers) > 0)
        json_object_set(document, "providers", merged->providers);
    if (json_object_size(merged->rulings) > 0)
        json_object_set_new(document, "rules", rulings_to_list(merged->rulings));
    inbound_write(&merged->inbound, document);
    if (merged->settings[SETTING_SSH_AGENT].value)
        json_object_set_new(document, "ssh_agent", json_true());
    if (merged->node_api)
        json_object_set_new(document, "node_api", json_true());
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (!merged->locked_by[i])
            continue;
        if (!json_object_get(document, "locked"))
            json_object_set_new(document, "locked", json_object());
        json_object_set_new(json_object_get(document, "locked"), section_names[i],
                            json_string(merged->locked_by[i]));
    }
}

json_t *layer_document(struct layer *merged, const struct file_policy *files)
{
    uint64_t value[SETTING_COUNT];
    for (size_t i = 0; i < SETTING_COUNT; i++)
        value[i] = merged->settings[i].value;
    rules_normalize(merged->rules);

    json_t *limits = json_object();
    limits_write(&value[SETTING_CPU], limits);
    if (value[SETTING_WALL_TIME_MS])
        json_object_set_new(limits, "wall_time",
                            json_sprintf("%" PRIu64 "ms", value[SETTING_WALL_TIME_MS]));

    json_t *document = json_object();
    json_object_set_new(document, "version", json_integer(1));
    json_object_set_new(document, "profile",
                        json_string(value[SETTING_REVIEW]      ? "review"
                                    : value[SETTING_READ_ONLY] ? "read-only"
                                                               : "workspace-write"));
    json_object_set_new(document, "filesystem_policy",
                        files_document(files, !value[SETTING_WITHOUT_WORKDIR]));
    json_object_set_new(
        document, "landlock",
        json_pack("{s:s}", "compatibility",
                  value[SETTING_HARD_REQUIREMENT] ? "hard_requirement" : "best_effort"));
    json_object_set_new(document, "process",
                        json_pack("{s:o, s:o}", "run_as_user",
                                  identity_document(value[SETTING_USER]), "run_as_group",
                                  identity_document(value[SETTING_GROUP])));
    json_object_set_new(document, "network_policies", json_incref(merged->rules) ?: json_object());
    add_optional(merged, document);
    json_object_set_new(document, "limits", limits);
    json_object_set_new(document, "publish", json_incref(merged->publish) ?: json_array());
    return document;
}
