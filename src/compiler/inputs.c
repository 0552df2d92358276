/* compiled.inputs, which the node keeps in a sandbox's recipe:
 *
 *     version       1
 *     request       the launch request, without policy files and whatever may hold a secret
 *     root          the project
 *     project       with --policy: "chosen" if that is its cordon.yaml alone, and else "elsewhere"
 *     paths         a digest of the paths that the layers list, as they spell them
 *     layers        for policy_name_layers
 *     presets       {NAME: [ENDPOINT]}
 *     image         {reference, digest}
 *     driver        its advert and `name`, unless it is the native one
 *     placeholders  {PROVIDER: [{variable, placeholder}]}
 *     models        where an agent's keys came from: see agent_model.c
 *
 * All but the first three are left out where they would be empty. */
#include "base/path.h"
#include "base/wire.h"
#include "compiler/agent.h"

enum {
    INPUTS_VERSION = 1,
};

/* Only a path can lead to a toolchain. The rest are proxies and registries, with passwords. */
static json_t *paths_among(const json_t *variables)
{
    const char *name;
    json_t *value, *kept = json_object();
    json_object_foreach ((json_t *)variables, name, value) {
        const char *text = json_string_value(value) ?: "";
        if (!strstr(text, "://") && (text[0] == '/' || !strcasestr(name, "proxy")))
            json_object_set(kept, name, value);
    }
    return kept;
}

static json_t *reduce_request(const struct compilation *c)
{
    static const char *const kept[] = {
        "workdir", "home",      "profile",     "timeout", "cpu",    "memory",
        "pids",    "allow",     "providers",   "publish", "expose", "image",
        "agent",   "ssh_agent", "worktree_of", "login",   "driver",
    };
    scoped_free char *path = xasprintf("PATH=%s", c->search_path);
    json_t *request = json_pack(
        "{s:[o*], s:[o], s:o}", "command", c->program ? json_from_bytes(c->program) : NULL, "env",
        json_from_bytes(path), "host_env", paths_among(json_object_get(c->request, "host_env")));
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        json_object_set(request, kept[i], json_object_get(c->request, kept[i]));
    if (c->agent)
        json_object_set_new(request, "agent", json_string(c->agent->name));
    return request;
}

/* If this stays the same, the authors changed nothing about files, whatever the disk has done. */
static json_t *digest_paths(const struct compilation *c)
{
    scoped_json json_t *paths = json_object();
    for (const struct source *source = c->sources; source < c->sources + c->source_count;
         source++) {
        for (size_t i = 0; i < source->layer.path_count; i++) {
            const struct listed_path *listed = &source->layer.paths[i];
            scoped_free char *expanded = caller_expand(c, source->base, listed->text);
            scoped_free char *path = path_clean("/", expanded);
            bool denies = listed->list == LIST_DENY;
            bool bounded = source->trust != SOURCE_CHOSEN || source->files_locked_by ||
                           source->project_locked_by;
            scoped_free char *key = xasprintf("%d %s", denies ? 2 : bounded, path);
            json_object_set_new_nocheck(paths, key, json_integer(listed->list));
        }
    }
    if (json_object_size(paths) == 0)
        return NULL;
    const char *path;
    const json_t *list;
    scoped_strv struct strv lines = { 0 };
    json_object_foreach (paths, path, list)
        strv_add_owned(&lines, xasprintf("%d %s", (int)json_integer_value(list), path));
    strv_sort_unique(&lines);
    scoped_buf struct buf bytes = { 0 };
    buf_put_strv(&bytes, &lines);
    char digest[DIGEST_SIZE];
    policy_digest(buf_view(&bytes), digest);
    return json_string(digest);
}

static const char *project_source(struct compilation *c)
{
    const json_t *policies = json_object_get(c->request, "policies");
    if (json_array_size(policies) != 1)
        return json_array_size(policies) > 1 ? "elsewhere" : NULL;
    scoped_free char *file = json_to_bytes(json_object_get(json_array_get(policies, 0), "file"));
    scoped_free char *path = path_clean(c->files.workdir, file);
    scoped_free char *own = path_join(c->repository.root, PROJECT_POLICY);
    return strcmp(path, own) == 0 ? "chosen" : "elsewhere";
}

static json_t *placeholders_of(const json_t *providers)
{
    const char *name;
    json_t *provider, *placeholders = providers ? json_object() : NULL;
    json_object_foreach ((json_t *)providers, name, provider)
        json_object_set(placeholders, name, json_object_get(provider, "secrets"));
    return placeholders;
}

static json_t *name_layers(const struct compilation *c)
{
    json_t *layers = layer_names(&c->merged);
    if (c->path_layers) {
        layers = layers ?: json_object();
        json_object_set(layers, "", c->path_layers);
    }
    return layers;
}

static json_t *describe_driver(const struct compilation *c)
{
    json_t *driver = json_copy((json_t *)c->placement.advert);
    if (driver)
        json_object_set_new(driver, "name", json_string(c->placement.name));
    return driver;
}

json_t *inputs_collect(struct compilation *c)
{
    return json_pack(
        "{s:i, s:o, s:o, s:s*, s:o*, s:o*, s:O*, s:o*, s:O*, s:O*, s:o*}", "version",
        INPUTS_VERSION, "request", reduce_request(c), "root", json_from_bytes(c->repository.root),
        "project", project_source(c), "paths", digest_paths(c), "layers", name_layers(c), "presets",
        c->preset_rules, "placeholders", placeholders_of(c->out->providers), "models",
        c->agent ? c->agent->models : NULL, "image", c->image.pin, "driver", describe_driver(c));
}

json_t *inputs_request(const json_t *inputs, struct error *err)
{
    json_t *request = json_object_get(inputs, "request");
    if (json_get_integer(inputs, "version") == INPUTS_VERSION && json_is_object(request))
        return json_copy(request);
    error_set(
        err, "revision_unavailable",
        "another release of Cordon made this sandbox, so its policy cannot be compiled again");
    error_set_hint(err, "make a new sandbox with `cordon run`");
    return NULL;
}

/* Stands in for caller_read and gitrepo_find. */
void inputs_restore_places(struct compilation *c, const json_t *inputs)
{
    const json_t *request = json_object_get(inputs, "request");
    scoped_free char *home = json_to_bytes(json_object_get(request, "home"));
    scoped_free char *path = json_to_bytes(json_array_get(json_object_get(request, "env"), 0));
    c->path_layers = json_incref(json_object_get(json_object_get(inputs, "layers"), ""));
    c->given_home = path_clean("/", home ?: "");
    c->search_path = xstrdup(path && strchr(path, '=') ? strchr(path, '=') + 1 : "");
    c->program = json_to_bytes(json_array_get(json_object_get(request, "command"), 0));
    c->repository.root = json_to_bytes(json_object_get(inputs, "root")) ?: xstrdup("/");
}
