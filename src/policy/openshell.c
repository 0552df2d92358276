#include "policy/openshell.h"

#include <string.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/host.h"
#include "policy/rules.h"
#include "policy/rulings.h"

enum {
    OPENSHELL_MAX_PATHS = 256,
    OPENSHELL_MAX_MIDDLEWARES = 10,
    OPENSHELL_MAX_SELECTORS = 32,
};

bool openshell_cannot(struct error *err, const char *key, const char *where, const char *why,
                      const char *hint)
{
    error_set(err, "policy_unexportable", "`%s` (%s) cannot be exported: %s", key, where, why);
    return fail_hint(err, "%s", hint);
}

/* Files */

/* The longest of `grants` that holds `path` and is the host's, or NULL. */
static const char *holder(const struct file_policy *files, const struct strv *grants,
                          const char *path)
{
    const char *longest = NULL;
    strv_foreach (grant, grants)
        if (path_within(path, grant) && !file_policy_is_private(files, grant))
            longest = grant;
    return longest;
}

/* Landlock, which is all that OpenShell has, cannot take a part out of a grant. */
static bool check_outside(const struct file_policy *files, const char *key,
                          const struct strv *paths, const struct strv *grants, struct error *err)
{
    strv_foreach (path, paths) {
        const char *grant = holder(files, grants, path);
        if (!grant)
            continue;
        scoped_free char *why = xasprintf("OpenShell cannot set it apart from %s", grant);
        return openshell_cannot(err, key, path, why, "grant only the paths beside it");
    }
    return true;
}

/* Without those that another of them holds. */
static json_t *list_paths(const struct file_policy *files, const struct strv *paths,
                          const char *in_place_of_dev)
{
    scoped_strv struct strv kept = { 0 };
    strv_foreach (path, paths)
        if (!holder(files, &kept, path))
            strv_add(&kept, strcmp(path, "/dev") == 0 ? in_place_of_dev : path);
    strv_sort_unique(&kept);
    return json_from_strv(&kept);
}

/* The project becomes `include_workdir`, which is a directory of OpenShell's sandbox and none of
 * the host's. The protected paths guard the host, so they stay behind with it. */
static bool export_files(const json_t *section, const struct file_policy *files, json_t *out,
                         struct strv *notices, struct error *err)
{
    const char *project = json_get_bool(section, "include_workdir")
                              ? holder(files, &files->read_write, files->workdir)
                              : NULL;
    scoped_strv struct strv writable = { 0 };
    strv_foreach (path, &files->read_write)
        if (!project || (path != project && !strv_contains(&files->git_dirs, path)))
            strv_add(&writable, path);
    if (strv_contains(&files->read_only, "/dev"))
        strv_add(&writable, "/dev");
    if (!check_outside(files, "filesystem_policy.deny", &files->deny, &files->read_write, err) ||
        !check_outside(files, "filesystem_policy.deny", &files->deny, &files->read_only, err) ||
        !check_outside(files, "filesystem_policy.read_only", &files->read_only, &files->read_write,
                       err) ||
        !check_outside(files, "filesystem_policy.protect", &files->protect, &writable, err))
        return false;
    if (files->read_only.len + writable.len > OPENSHELL_MAX_PATHS)
        return openshell_cannot(err, "filesystem_policy", "its grants", "OpenShell takes 256 paths",
                                "list the directories that hold them");
    if (project)
        strv_add(notices,
                 "The project stands as OpenShell's own working directory, where Git's hooks and "
                 "the other protected files are writable: review them before copying it back.");
    json_object_set_new(out, "filesystem_policy",
                        json_pack("{s:b, s:o, s:o}", "include_workdir", project != NULL,
                                  "read_only", list_paths(files, &files->read_only, "/dev/urandom"),
                                  "read_write", list_paths(files, &writable, "/dev/null")));
    return true;
}

/* The rest */

static json_t *identity(uint32_t id)
{
    return id ? json_sprintf("%u", id) : json_string("sandbox");
}

static size_t rename_hosts(json_t *hosts)
{
    size_t i;
    json_t *host;
    json_array_foreach (hosts, i, host)
        if (strcmp(json_string_value(host), HOST_MACHINE_NAME) == 0)
            json_string_set(host, OPENSHELL_MACHINE_NAME);
    return json_array_size(hosts);
}

static bool export_middlewares(const json_t *middlewares, json_t *out, struct error *err)
{
    json_t *copy = json_deep_copy(middlewares), *middleware;
    const char *id;
    json_int_t order = 0;
    json_object_set_new(out, "network_middlewares", copy);
    json_object_foreach (copy, id, middleware) {
        const json_t *selector = json_object_get(middleware, "endpoints");
        json_object_set_new(middleware, "order", json_integer(order++));
        if (order > OPENSHELL_MAX_MIDDLEWARES ||
            rename_hosts(json_object_get(selector, "include")) +
                    rename_hosts(json_object_get(selector, "exclude")) >
                OPENSHELL_MAX_SELECTORS)
            return openshell_cannot(err, "network_middlewares", id,
                                    "OpenShell takes 10, each with 32 hosts", "use wider patterns");
    }
    return true;
}

/* A host that is allowed becomes an endpoint. Other allows change nothing without an ask or a deny,
 * and OpenShell has neither. */
static bool export_rulings(const json_t *list, json_t *rules, struct error *err)
{
    size_t i;
    const json_t *ruling;
    json_array_foreach (list, i, ruling) {
        enum effect effect;
        const json_t *subject = ruling_subject(ruling, &effect);
        const char *id = json_get_string(ruling, "id");
        if (effect == EFFECT_ASK || effect == EFFECT_DENY)
            return openshell_cannot(err, "rules", id, "OpenShell has no rule that asks or denies",
                                    "allow less in its place, or leave it out");
        if (!ruling_opens_host(ruling) || json_get_bool(ruling, "bounded"))
            continue;
        scoped_json json_t *rule =
            json_pack("{s:{s:[o]}}", id, "endpoints", json_deep_copy(subject));
        rules_merge(rules, rule, NULL);
    }
    return true;
}

static json_t *export_network(const json_t *document, struct error *err)
{
    scoped_json json_t *rules = json_deep_copy(json_object_get(document, "network_policies"));
    const char *id;
    const json_t *rule;
    json_object_foreach (rules, id, rule) {
        if (json_get_bool(rule, "bounded")) {
            (void)!openshell_cannot(err, "network_policies", id,
                                    "OpenShell cannot hold it beneath a locked section",
                                    "leave it out, or move it to the layer that locks");
            return NULL;
        }
    }
    return export_rulings(json_object_get(document, "rules"), rules, err)
               ? openshell_rules(rules, err)
               : NULL;
}

static bool export_document(const json_t *document, const struct policy *policy, json_t *out,
                            struct strv *notices, struct error *err)
{
    if (policy->wall_time_ms)
        return openshell_cannot(err, "limits.wall_time", "or --timeout",
                                "OpenShell's policies have no limits", "leave it out");
    if (policy->ssh_agent)
        return openshell_cannot(err, "ssh_agent", "or --ssh-agent",
                                "OpenShell forwards no SSH agent", "leave it out");
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        scoped_free char *key = xasprintf("limits.%s", limit_names[limit]);
        if (policy->limits[limit])
            return openshell_cannot(err, key, "or its flag", "OpenShell's policies have no limits",
                                    "leave it out");
    }
    if (policy->image)
        return openshell_cannot(err, "image", "or --image", "OpenShell's policies name no image",
                                "leave it out, and give OpenShell the image itself");
    if (policy->inbound)
        return openshell_cannot(
            err, json_object_get(document, "services") ? "services" : "inbound_policy",
            "or --expose", "OpenShell's policies admit no callers", "leave it out");
    json_object_set_new(out, "version", json_integer(1));
    if (!export_files(json_object_get(document, "filesystem_policy"), &policy->files, out, notices,
                      err))
        return false;
    json_object_set(out, "landlock", json_object_get(document, "landlock"));
    json_object_set_new(out, "process",
                        json_pack("{s:o, s:o}", "run_as_user", identity(policy->user),
                                  "run_as_group", identity(policy->group)));
    json_t *rules = export_network(document, err);
    if (json_object_set_new(out, "network_policies", rules) < 0)
        return false;

    if (json_object_get(document, "locked") || json_object_get(document, "rules"))
        strv_add(notices,
                 "OpenShell has no layers, so nothing in this file is locked. It runs every "
                 "command and tool, as this policy does.");
    if (policy->agent)
        strv_add(notices, "The agent's home, settings and hooks are left out: OpenShell has none.");
    if (policy->review)
        strv_add(notices, "The profile `review` is left out: OpenShell keeps no writes aside.");
    if (policy->setup)
        strv_add(notices, "`setup` is left out: OpenShell runs nothing before the workload.");
    if (policy->node_api)
        strv_add(notices, "The provider `cordon` is left out: OpenShell has no such API.");
    if (!policy->hard_requirement)
        strv_add(notices,
                 "With best_effort, OpenShell confines no files on a kernel without Landlock.");
    if (policy_terminates(policy))
        strv_add(notices,
                 "OpenShell matches denied paths exactly as they are spelt, and passes WebSocket "
                 "messages that are binary or on a REST endpoint.");
    if (policy->providers.len > 0)
        strv_add(notices,
                 "Providers' endpoints are there without their keys: attach those in OpenShell.");
    const json_t *middlewares = json_object_get(document, "network_middlewares");
    return !middlewares || export_middlewares(middlewares, out, err);
}

/* YAML */

/* Text is quoted, so that none is taken for a number, and keys are where they could be. */
static int add_scalar(yaml_document_t *yaml, const char *text, bool quoted)
{
    return yaml_document_add_scalar(yaml, NULL, (const yaml_char_t *)text, -1,
                                    quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                           : YAML_ANY_SCALAR_STYLE);
}

static bool is_plain_key(const char *key)
{
    static const char *const typed[] = {
        "true", "false", "null", "yes", "no", "on", "off", "y", "n"
    };
    for (size_t i = 0; i < ARRAY_LEN(typed); i++)
        if (strcmp(key, typed[i]) == 0)
            return false;
    return key[0] >= 'a' && key[0] <= 'z' &&
           !key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

static int add_node(yaml_document_t *yaml, json_t *value)
{
    const char *key;
    json_t *item;
    size_t i;
    int node;
    if (json_is_string(value))
        return add_scalar(yaml, json_string_value(value), true);
    if (json_is_object(value)) {
        node = yaml_document_add_mapping(yaml, NULL, YAML_BLOCK_MAPPING_STYLE);
        json_object_foreach (value, key, item) {
            int name = add_scalar(yaml, key, !is_plain_key(key));
            yaml_document_append_mapping_pair(yaml, node, name, add_node(yaml, item));
        }
    } else if (json_is_array(value)) {
        node = yaml_document_add_sequence(yaml, NULL,
                                          json_is_integer(json_array_get(value, 0))
                                              ? YAML_FLOW_SEQUENCE_STYLE
                                              : YAML_BLOCK_SEQUENCE_STYLE);
        json_array_foreach (value, i, item)
            yaml_document_append_sequence_item(yaml, node, add_node(yaml, item));
    } else {
        scoped_buf struct buf text = { 0 };
        json_write(&text, value);
        node = add_scalar(yaml, text.data, false);
    }
    return node;
}

static int take_output(void *out, unsigned char *bytes, size_t len)
{
    buf_add(out, bytes, len);
    return 1;
}

static bool write_yaml(json_t *value, struct buf *out, struct error *err)
{
    yaml_document_t yaml;
    scoped(yaml_emitter_delete) yaml_emitter_t emitter = { 0 };
    if (!yaml_emitter_initialize(&emitter) ||
        !yaml_document_initialize(&yaml, NULL, NULL, NULL, 1, 1))
        return fail(err, "policy_unexportable", "there is no memory to write YAML");
    add_node(&yaml, value);
    yaml_emitter_set_output(&emitter, take_output, out);
    yaml_emitter_set_width(&emitter, -1);
    return (yaml_emitter_dump(&emitter, &yaml) && yaml_emitter_close(&emitter)) ||
           fail(err, "policy_unexportable", "cannot write YAML: %s", emitter.problem);
}

bool openshell_export(const json_t *document, const struct policy *policy, struct buf *out,
                      struct strv *notices, struct error *err)
{
    scoped_json json_t *exported = json_object();
    size_t first_notice = notices->len;
    if (!export_document(document, policy, exported, notices, err))
        return false;
    buf_printf(out, "# Exported by Cordon from %s\n", policy->digest);
    for (size_t i = first_notice; i < notices->len; i++)
        buf_printf(out, "# %s\n", notices->items[i]);
    return write_yaml(exported, out, err);
}
