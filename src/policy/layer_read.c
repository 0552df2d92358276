/* The keys of a policy file, and the flags that stand for some of them. */
#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/duration.h"
#include "policy/layer.h"
#include "policy/middleware.h"
#include "policy/rules.h"
#include "policy/rulings.h"
#include "policy/schema.h"

enum {
    MAX_PUBLISHED = 256,
    MAX_SETUP = 64 << 10,
    MAX_DRIVER_NAME = 63,
};

static bool set(struct layer *layer, enum setting setting, const struct tree *written,
                uint64_t value)
{
    layer->settings[setting].at = written->at;
    layer->settings[setting].given = true;
    layer->settings[setting].value = value;
    return true;
}

static bool read_version(const char *key, const struct tree *value, void *layer, struct error *err)
{
    uint64_t version;
    if (!schema_number(key, value, 1, UINT32_MAX, &version, err))
        return fail_hint(err, "write `version: 1`");
    return version == 1 ||
           fail_at(err, &value->at, "write `version: 1`", "there is no version %s", value->text);
}

static bool read_profile(const char *key, const struct tree *value, void *layer, struct error *err)
{
    static const char *const words[] = { "workspace-write", "read-only", "review", NULL };
    size_t word;
    if (!schema_word(key, value, words, &word, err))
        return false;
    return set(layer, SETTING_READ_ONLY, value, word == 1) &&
           set(layer, SETTING_REVIEW, value, word == 2);
}

static bool read_setup(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    if (!schema_text(key, value, err))
        return false;
    size_t len = strlen(value->text);
    if (len > MAX_SETUP || strspn(value->text, " \t\r\n") == len)
        return fail_at(err, &value->at,
                       "write a shell command, such as `npm ci` or a script's path",
                       "`%s` must hold from 1 to %d bytes of commands", key, MAX_SETUP);
    layer->setup = xstrdup(value->text);
    return true;
}

static bool read_include_workdir(const char *key, const struct tree *value, void *layer,
                                 struct error *err)
{
    bool include;
    return schema_bool(key, value, &include, err) &&
           set(layer, SETTING_WITHOUT_WORKDIR, value, !include);
}

static bool read_ssh_agent(const char *key, const struct tree *value, void *layer,
                           struct error *err)
{
    bool forward;
    return schema_bool(key, value, &forward, err) && set(layer, SETTING_SSH_AGENT, value, forward);
}

/* A missing dash or comma, or a spare one, makes one path that denies none of those meant. */
static bool runs_on(const char *path)
{
    for (const char *at = path; (at = strpbrk(at, " ,;")); at++)
        if (!at[1] || at[1] == '/' || text_after(at + 1, "./") || text_after(at + 1, "~/"))
            return true;
    return false;
}

static bool read_path(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    if (!schema_path(key, value, err))
        return false;
    if (strchr(value->text, '*'))
        return fail_at(err, &value->at, "list each file, or the directory that holds them",
                       "`%s` takes no wildcards, and `%.200s` has one", key, value->text);
    if (!value->quoted && runs_on(value->text))
        return fail_at(err, &value->at,
                       "write `[a, b]`, or start each line with `- ` in the same column and leave "
                       "out the commas; quote a path that really has this name",
                       "`%.200s` would be read as one path", value->text);
    if (layer->path_count == LAYER_MAX_PATHS)
        return fail_at(err, &value->at, "list the directories that hold them",
                       "a policy lists at most %d paths", LAYER_MAX_PATHS);

    enum path_list list = strcmp(key, "deny") == 0         ? LIST_DENY
                          : strcmp(key, "read_write") == 0 ? LIST_READ_WRITE
                                                           : LIST_READ_ONLY;
    layer->paths = xreallocarray(layer->paths, layer->path_count + 1, sizeof *layer->paths);
    layer->paths[layer->path_count++] =
        (struct listed_path){ list, xstrdup(value->text), value->at };
    return true;
}

static bool read_paths(const char *key, const struct tree *value, void *layer, struct error *err)
{
    return schema_list(key, value, read_path, layer, err);
}

static bool read_filesystem(const char *key, const struct tree *value, void *layer,
                            struct error *err)
{
    static const struct schema_key keys[] = {
        { "include_workdir", read_include_workdir },
        { "read_only", read_paths },
        { "read_write", read_paths },
        { "deny", read_paths },
        { 0 },
    };
    return schema_map(key, value, keys, layer, err);
}

static bool read_compatibility(const char *key, const struct tree *value, void *layer,
                               struct error *err)
{
    static const char *const words[] = { "best_effort", "hard_requirement", NULL };
    size_t word;
    return schema_word(key, value, words, &word, err) &&
           set(layer, SETTING_HARD_REQUIREMENT, value, word);
}

static bool read_landlock(const char *key, const struct tree *value, void *layer, struct error *err)
{
    static const struct schema_key keys[] = { { "compatibility", read_compatibility }, { 0 } };
    return schema_map(key, value, keys, layer, err);
}

/* OpenShell has these as strings, so a number may be quoted. (uid_t)-1 is not an id. */
static bool read_identity(const char *key, const struct tree *value, void *layer, struct error *err)
{
    uint64_t id = 0;
    if (!schema_text(key, value, err))
        return false;
    if (strcasecmp(value->text, "sandbox") != 0 &&
        (value->text[0] == '0' || !text_to_number(value->text, UINT32_MAX - 1, &id)))
        return fail_at(err, &value->at, "write `sandbox`, or a number above 0",
                       "`%s` cannot be `%.200s`", key, value->text);
    return set(layer, strcmp(key, "run_as_user") == 0 ? SETTING_USER : SETTING_GROUP, value, id);
}

static bool read_process(const char *key, const struct tree *value, void *layer, struct error *err)
{
    static const struct schema_key keys[] = {
        { "run_as_user", read_identity },
        { "run_as_group", read_identity },
        { 0 },
    };
    return schema_map(key, value, keys, layer, err);
}

static bool read_wall_time(const char *key, const struct tree *value, void *layer,
                           struct error *err)
{
    uint64_t ms;
    if (!schema_text(key, value, err))
        return false;
    if (!duration_parse(value->text, &ms))
        return fail_at(err, &value->at, "write a time such as 90s, 30m or 1h30m",
                       "`%s` must be a time from 1ms to 365d, not `%.200s`", key, value->text);
    return set(layer, SETTING_WALL_TIME_MS, value, ms);
}

static bool read_limit(const char *key, const struct tree *value, void *layer, struct error *err)
{
    enum limit limit;
    uint64_t amount;
    return limits_read(key, value, &limit, &amount, err) &&
           set(layer, SETTING_CPU + limit, value, amount);
}

static bool read_limits(const char *key, const struct tree *value, void *layer, struct error *err)
{
    static const struct schema_key keys[] = {
        { "wall_time", read_wall_time }, { "cpu", read_limit }, { "memory", read_limit },
        { "pids", read_limit },          { "tmp", read_limit }, { 0 },
    };
    return schema_map(key, value, keys, layer, err);
}

static bool read_preset(const char *key, const struct tree *value, void *layer, struct error *err)
{
    static const struct schema_key keys[] = {
        { "name", schema_label },
        { "description", schema_label },
        { "notes", schema_label },
        { 0 },
    };
    return schema_map(key, value, keys, layer, err);
}

static bool read_network(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    layer->rules = json_object();
    layer->rules_at = value->at;
    return rules_read(key, value, layer->rules, err);
}

static bool read_rulings(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    layer->rulings = json_object();
    return rulings_read(key, value, layer->rulings, err);
}

static bool read_services(const char *key, const struct tree *value, void *layer, struct error *err)
{
    return inbound_read_services(key, value, &((struct layer *)layer)->inbound, err);
}

static bool read_inbound(const char *key, const struct tree *value, void *layer, struct error *err)
{
    return inbound_read_entries(key, value, &((struct layer *)layer)->inbound, err);
}

static bool read_lock(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    size_t section;
    if (!schema_word(key, value, section_names, &section, err))
        return false;
    layer->locked_by[section] = layer->name ?: LAYER_PROJECT;
    return true;
}

static bool read_locks(const char *key, const struct tree *value, void *layer, struct error *err)
{
    return schema_list(key, value, read_lock, layer, err);
}

static bool read_middlewares(const char *key, const struct tree *value, void *target,
                             struct error *err)
{
    struct layer *layer = target;
    layer->middlewares = json_object();
    return middlewares_read(key, value, layer->middlewares, err);
}

static bool read_image(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    if (!schema_visible(key, value, err))
        return false;
    layer->image = xstrdup(value->text);
    layer->image_at = value->at;
    return true;
}

char *layer_driver_name(const char *key, const struct tree *value, struct error *err)
{
    if (!schema_text(key, value, err))
        return NULL;
    scoped_free char *name = xstrdup(value->text);
    size_t len = 0;
    for (; isalnum((unsigned char)name[len]) || (len > 0 && name[len] && strchr("-_.", name[len]));
         len++)
        name[len] = (char)tolower(name[len]);
    if (len > 0 && len <= MAX_DRIVER_NAME && !name[len])
        return move_ptr(&name);
    (void)fail_at(err, &value->at, "use up to 63 letters, digits, '-', '_' and '.'",
                  "`%.200s` cannot name a driver", value->text);
    return NULL;
}

static bool read_placement(const char *key, const struct tree *value, void *target,
                           struct error *err)
{
    struct layer *layer = target;
    layer->placement = layer_driver_name(key, value, err);
    layer->placement_at = value->at;
    return layer->placement != NULL;
}

static bool read_providers(const char *key, const struct tree *value, void *layer,
                           struct error *err)
{
    return schema_list(key, value, provider_read_name, layer, err);
}

/* The section itself is the compiler's to read. */
static bool read_agent(const char *key, const struct tree *value, void *layer, struct error *err)
{
    return strcmp(((struct layer *)layer)->name ?: "", LAYER_AGENT) == 0 ||
           fail_at(err, &value->at, "move it to agents/NAME.yaml in Cordon's config directory",
                   "only an agent's file can have `agent`");
}

static const struct schema_key policy_keys[] = {
    { "version", read_version },
    { "profile", read_profile },
    { "preset", read_preset },
    { "filesystem_policy", read_filesystem },
    { "landlock", read_landlock },
    { "process", read_process },
    { "network_policies", read_network },
    { "limits", read_limits },
    { "network_middlewares", read_middlewares },
    { "providers", read_providers },
    { "rules", read_rulings },
    { "locked", read_locks },
    { "ssh_agent", read_ssh_agent },
    { "services", read_services },
    { "inbound_policy", read_inbound },
    { "agent", read_agent },
    { "setup", read_setup },
    { "placement", read_placement },
    { "image", read_image },
    { 0 },
};

bool layer_read(struct layer *layer, const char *file, struct cursor text, struct error *err)
{
    layer->file = xstrdup(file);
    scoped_tree struct tree *root = tree_parse_next(layer->file, text, &layer->spent, err);
    return root && schema_map("policy", root, policy_keys, layer, err) &&
           middlewares_check(tree_find(root, "network_middlewares"), layer->middlewares,
                             layer->rules, err);
}

static bool read_allow(const char *flag, const struct tree *value, void *target, struct error *err)
{
    struct layer *layer = target;
    layer->rules = layer->rules ?: json_object();
    return rules_allow(layer->rules, value->text, err);
}

static bool parse_publish(const char *text, uint64_t *ret_host_port, uint64_t *ret_port)
{
    const char *colon = strchr(text, ':');
    scoped_free char *first = xstrndup(text, strcspn(text, ":"));
    return text_to_number(first, UINT16_MAX, ret_host_port) && *ret_host_port > 0 &&
           text_to_number(colon ? colon + 1 : text, UINT16_MAX, ret_port) && *ret_port > 0;
}

static bool read_publish(const char *flag, const struct tree *value, void *target,
                         struct error *err)
{
    struct layer *layer = target;
    uint64_t host_port, port;
    if (!parse_publish(value->text, &host_port, &port))
        return fail_at(err, &value->at, "write --publish PORT or --publish HOSTPORT:PORT",
                       "%s %.200s: a port must be a number from 1 to 65535", flag, value->text);

    layer->publish = layer->publish ?: json_array();
    size_t i;
    const json_t *held;
    json_array_foreach (layer->publish, i, held) {
        uint64_t taken = (uint64_t)json_get_integer(held, "host_port");
        if (taken > host_port)
            break;
        if (taken == host_port)
            return (uint64_t)json_get_integer(held, "port") == port ||
                   fail_at(err, &value->at, "give each a host port of its own",
                           "%s %s: that host port is published twice", flag, value->text);
    }
    if (json_array_size(layer->publish) == MAX_PUBLISHED)
        return fail_at(err, &value->at, "publish fewer", "a sandbox publishes at most %d ports",
                       MAX_PUBLISHED);
    json_array_insert_new(layer->publish, i,
                          json_pack("{s:i, s:i}", "host_port", (int)host_port, "port", (int)port));
    return true;
}

static bool read_expose(const char *flag, const struct tree *value, void *layer, struct error *err)
{
    return inbound_read_expose(flag, value, &((struct layer *)layer)->inbound, err);
}

static const struct flag {
    const char *member, *name;
    bool repeats;
    schema_reader *read;
} flags[] = {
    { "profile", "--profile", false, read_profile },
    { "timeout", "--timeout", false, read_wall_time },
    { "cpu", "--cpu", false, read_limit },
    { "memory", "--memory", false, read_limit },
    { "pids", "--pids", false, read_limit },
    { "image", "--image", false, read_image },
    { "driver", "--on", false, read_placement },
    { "allow", "--allow", true, read_allow },
    { "providers", "--provider", true, provider_read_name },
    { "publish", "--publish", true, read_publish },
    { "expose", "--expose", true, read_expose },
};

static bool read_flag(struct layer *layer, const struct flag *flag, const json_t *value,
                      struct error *err)
{
    scoped_free char *text = json_to_bytes(value);
    if (!text)
        return fail(err, "bad_request", "the request's `%s` must hold text", flag->member);
    return flag->read(flag->name, &(struct tree){ .kind = TREE_TEXT, .text = text }, layer, err);
}

bool layer_read_flags(struct layer *layer, const json_t *request, struct error *err)
{
    layer->name = LAYER_FLAGS;
    if (json_get_bool(request, "ssh_agent"))
        set(layer, SETTING_SSH_AGENT, &(struct tree){ 0 }, true);
    for (const struct flag *flag = flags; flag < flags + ARRAY_LEN(flags); flag++) {
        const json_t *given = json_object_get(request, flag->member);
        if (!given || json_is_null(given))
            continue;
        if (flag->repeats && !json_is_array(given))
            return fail(err, "bad_request", "the request's `%s` must be an array", flag->member);
        for (size_t i = 0; i < (flag->repeats ? json_array_size(given) : 1); i++)
            if (!read_flag(layer, flag, flag->repeats ? json_array_get(given, i) : given, err))
                return false;
    }
    return true;
}
