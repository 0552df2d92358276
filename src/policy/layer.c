/* Merging layers, and writing the result down. layer_read.c fills them. */
#include "policy/layer.h"

#include <inttypes.h>

#include "policy/middleware.h"
#include "policy/rules.h"

void layer_free(struct layer *layer)
{
    for (size_t i = 0; i < layer->path_count; i++)
        free(layer->paths[i].text);
    free(layer->paths);
    free(layer->file);
    json_decref(layer->rules);
    json_decref(layer->publish);
    json_decref(layer->middlewares);
    json_decref(layer->providers);
    *layer = (struct layer){ 0 };
}

void layer_merge(struct layer *into, struct layer *layer)
{
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (layer->settings[i].given)
            into->settings[i] = layer->settings[i];
    if (layer->rules) {
        into->rules = into->rules ?: json_object();
        rules_merge(into->rules, layer->rules);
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
}

static bool switches_on(uint64_t from, uint64_t to)
{
    return to >= from;
}

static bool stays(uint64_t from, uint64_t to)
{
    return to == from;
}

static bool shortens(uint64_t from, uint64_t to)
{
    return from == 0 || to <= from;
}

static const struct {
    const char *key;
    bool (*narrows)(uint64_t from, uint64_t to);
} settings[SETTING_COUNT] = {
    [SETTING_READ_ONLY] = { "profile", switches_on },
    [SETTING_WITHOUT_WORKDIR] = { "include_workdir", switches_on },
    [SETTING_HARD_REQUIREMENT] = { "landlock", switches_on },
    [SETTING_USER] = { "run_as_user", stays },
    [SETTING_GROUP] = { "run_as_group", stays },
    [SETTING_WALL_TIME_MS] = { "wall_time", shortens },
};

void layer_narrow(struct layer *into, const struct layer *layer, struct strv *left_out)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (!layer->settings[i].given)
            continue;
        if (settings[i].narrows(into->settings[i].value, layer->settings[i].value))
            into->settings[i] = layer->settings[i];
        else
            strv_add(left_out, settings[i].key);
    }
    if (json_object_size(layer->rules) > 0) {
        scoped_json json_t *denials = rules_denials(layer->rules);
        into->rules = into->rules ?: json_object();
        rules_merge(into->rules, denials);
        strv_add(left_out, "network_policies");
    }
    if (json_object_size(layer->middlewares) > 0)
        strv_add(left_out, "network_middlewares");
    if (json_object_size(layer->providers) > 0)
        strv_add(left_out, "providers");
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

json_t *layer_document(struct layer *merged, const struct file_policy *files)
{
    uint64_t value[SETTING_COUNT];
    for (size_t i = 0; i < SETTING_COUNT; i++)
        value[i] = merged->settings[i].value;
    rules_normalize(merged->rules);

    json_t *limits = json_object();
    if (value[SETTING_WALL_TIME_MS])
        json_object_set_new(limits, "wall_time",
                            json_sprintf("%" PRIu64 "ms", value[SETTING_WALL_TIME_MS]));

    json_t *document = json_object();
    json_object_set_new(document, "version", json_integer(1));
    json_object_set_new(document, "profile",
                        json_string(value[SETTING_READ_ONLY] ? "read-only" : "workspace-write"));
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
    if (json_object_size(merged->middlewares) > 0)
        json_object_set(document, "network_middlewares", merged->middlewares);
    if (json_object_size(merged->providers) > 0)
        json_object_set(document, "providers", merged->providers);
    json_object_set_new(document, "limits", limits);
    json_object_set_new(document, "publish", json_incref(merged->publish) ?: json_array());
    return document;
}
