/* OpenSSL 3 deprecates SHA256_Init, but the EVP route loads a provider first. In a process that
 * has just been forked, that costs more than the rest of a launch. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "policy/policy.h"

#include <openssl/sha.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/action.h"
#include "policy/duration.h"
#include "policy/inbound/inbound.h"
#include "policy/layer.h"
#include "policy/network.h"

void policy_digest(struct cursor bytes, char digest[static DIGEST_SIZE])
{
    SHA256_CTX state;
    uint8_t sum[SHA256_DIGEST_LENGTH];
    SHA256_Init(&state);
    SHA256_Update(&state, bytes.data, bytes.len);
    SHA256_Final(sum, &state);
    text_hex(stpcpy(digest, "sha256:"), sum, sizeof sum);
}

static bool read_links(const json_t *links, struct file_policy *files)
{
    for (size_t i = 0; i < json_array_size(links); i++) {
        const json_t *link = json_array_get(links, i);
        char *name = json_to_bytes(json_object_get(link, "path"));
        if (!name)
            return false;
        strv_add_owned(&files->link_names, name);
        char *target = json_to_bytes(json_object_get(link, "target"));
        if (!target)
            return false;
        strv_add_owned(&files->link_targets, target);
    }
    return true;
}

static bool read_files(const json_t *section, struct file_policy *files)
{
    files->workdir = json_to_bytes(json_object_get(section, "workdir"));
    files->home = json_to_bytes(json_object_get(section, "home"));
    return files->workdir && files->home &&
           json_to_strv(json_object_get(section, "read_only"), &files->read_only) &&
           json_to_strv(json_object_get(section, "read_write"), &files->read_write) &&
           json_to_strv(json_object_get(section, "deny"), &files->deny) &&
           json_to_strv(json_object_get(section, "protect"), &files->protect) &&
           json_to_strv(json_object_get(section, "git_dirs"), &files->git_dirs) &&
           read_links(json_object_get(section, "links"), files);
}

static void read_published(const json_t *list, struct policy *policy)
{
    policy->published_count = json_array_size(list);
    policy->published = xcalloc(policy->published_count + 1, sizeof *policy->published);
    for (size_t i = 0; i < policy->published_count; i++) {
        const json_t *item = json_array_get(list, i);
        policy->published[i].host_port = (uint16_t)json_get_integer(item, "host_port");
        policy->published[i].port = (uint16_t)json_get_integer(item, "port");
    }
}

static bool read_document(const json_t *document, struct policy *policy, struct error *err)
{
    if (json_get_integer(document, "version") != 1 ||
        !read_files(json_object_get(document, "filesystem_policy"), &policy->files))
        return fail(err, "policy_invalid", "this is not an effective policy of version 1");

    const char *landlock = json_get_string(json_object_get(document, "landlock"), "compatibility");
    policy->hard_requirement = landlock && strcmp(landlock, "hard_requirement") == 0;
    policy->review = json_member_is(document, "profile", "review");
    const json_t *setup = json_object_get(document, "setup");
    policy->setup = json_to_bytes(json_object_get(setup, "command"));
    policy->setup_directory = json_to_bytes(json_object_get(setup, "directory"));
    if (setup && (!policy->setup || !policy->setup_directory))
        return fail(err, "policy_invalid", "the effective setup has no command or no directory");
    const json_t *process = json_object_get(document, "process");
    policy->user = (uint32_t)json_get_integer(process, "run_as_user");
    policy->group = (uint32_t)json_get_integer(process, "run_as_group");
    const char *wall_time = json_get_string(json_object_get(document, "limits"), "wall_time");
    if (wall_time && !duration_parse(wall_time, &policy->wall_time_ms))
        return fail(err, "policy_invalid", "the effective wall_time is not a time");
    if (!limits_load(json_object_get(document, "limits"), policy->limits, err))
        return false;
    const char *image = json_get_string(json_object_get(document, "image"), "digest");
    policy->image = image ? xstrdup(image) : NULL;
    const char *placement = json_get_string(document, "placement");
    policy->placement = placement ? xstrdup(placement) : NULL;
    read_published(json_object_get(document, "publish"), policy);
    policy->network = network_policy_new(json_object_get(document, "network_policies"), err);
    if (!policy->network)
        return false;
    const json_t *rules = json_object_get(document, "rules");
    if (rules) {
        policy->rules = rulebook_new(rules, err);
        if (!policy->rules)
            return false;
        network_policy_rule(policy->network, rules, policy->rules);
    }
    policy->agent = json_incref(json_object_get(document, "agent"));
    policy->ssh_agent = json_get_bool(document, "ssh_agent");
    policy->node_api = json_get_bool(document, "node_api");
    network_policy_filter(policy->network, json_object_get(document, "network_middlewares"));
    network_policy_lock(policy->network,
                        json_get_string(json_object_get(document, "locked"), "network_policies"));

    const char *name;
    const json_t *provider;
    json_object_foreach (json_object_get(document, "providers"), name, provider)
        strv_add(&policy->providers, name);
    strv_sort_unique(&policy->providers);
    return inbound_load(document, &policy->inbound, err);
}

struct policy *policy_from_document(const json_t *document, struct cursor bytes, struct error *err)
{
    struct policy *policy = xnew(struct policy);
    if (!read_document(document, policy, err)) {
        policy_free(policy);
        return NULL;
    }
    policy_digest(bytes, policy->digest);
    return policy;
}

struct policy *policy_load(struct cursor bytes, struct error *err)
{
    scoped_json json_t *document = json_parse(bytes, err);
    return document ? policy_from_document(document, bytes, err) : NULL;
}

bool policy_terminates(const struct policy *policy)
{
    return network_inspects(policy->network);
}

const char *policy_rule_layer(const struct policy *policy, const char *rule)
{
    if (!rule)
        return "default";
    const char *layer = json_get_string(policy->layers, rule) ?: rulebook_layer(policy->rules, rule) ?: inbound_rule_layer(policy->inbound, rule);
    if (layer)
        return layer;
    if (!network_has_rule(policy->network, rule))
        return "default";
    return layer_implied_by(rule);
}

const char *policy_path_layer(const struct policy *policy, const char *rule, const char *path)
{
    const struct file_policy *files = &policy->files;
    const struct strv *list = strcmp(rule, "deny") == 0        ? &files->deny
                              : strcmp(rule, "read_only") == 0 ? &files->read_only
                              : strcmp(rule, "protect") == 0   ? &files->protect
                                                               : &(struct strv){ 0 };
    const char *longest = "";
    strv_foreach (holder, list)
        if (path_within(path, holder))
            longest = holder;
    return json_get_string(json_object_get(policy->layers, ""), longest) ?: "default";
}

void policy_name_layers(struct policy *policy, const json_t *layers)
{
    json_decref(policy->layers);
    policy->layers = json_incref((json_t *)layers);
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    file_policy_free(&policy->files);
    free(policy->published);
    free(policy->setup);
    free(policy->setup_directory);
    free(policy->image);
    free(policy->placement);
    strv_free(&policy->providers);
    network_policy_free(policy->network);
    inbound_free(policy->inbound);
    rulebook_free(policy->rules);
    json_decref(policy->layers);
    json_decref(policy->agent);
    free(policy);
}
