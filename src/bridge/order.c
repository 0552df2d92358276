#include "bridge/order.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "driver/layout.h"

static const char *const step_names[STEP_KINDS] = {
    [STEP_READ_ONLY] = "read_only", [STEP_READ_WRITE] = "read_write", [STEP_OVERLAY] = "overlay",
    [STEP_IMAGE] = "image",         [STEP_DEVICE] = "device",         [STEP_TMPFS] = "tmpfs",
    [STEP_PROC] = "proc",           [STEP_DEVPTS] = "devpts",         [STEP_LINK] = "link",
    [STEP_SEED] = "seed",           [STEP_PLACE] = "place",           [STEP_TRUST] = "trust",
    [STEP_FREEZE] = "freeze",       [STEP_DISARM] = "disarm",         [STEP_HIDE] = "hide",
    [STEP_FILE] = "file",           [STEP_STORE] = "store",
};

static const struct {
    const char *name;
    size_t offset;
} guard_lists[] = {
    { "private", offsetof(struct guard, zones[ZONE_PRIVATE]) },
    { "writable", offsetof(struct guard, zones[ZONE_WRITABLE]) },
    { "read_only", offsetof(struct guard, zones[ZONE_READ_ONLY]) },
    { "protect", offsetof(struct guard, zones[ZONE_PROTECT]) },
    { "deny", offsetof(struct guard, zones[ZONE_DENY]) },
    { "git_dirs", offsetof(struct guard, git_dirs) },
    { "sockets", offsetof(struct guard, sockets) },
    { "login_names", offsetof(struct guard, login_names) },
};

static struct strv *guard_list(const struct guard *guard, size_t i)
{
    return (struct strv *)((char *)guard + guard_lists[i].offset);
}

static json_t *guard_to_json(const struct guard *guard)
{
    json_t *object = json_pack("{s:o, s:o, s:b}", "workdir", json_from_bytes(guard->workdir),
                               "home", json_from_bytes(guard->home), "fold_case", guard->fold_case);
    for (size_t i = 0; i < ARRAY_LEN(guard_lists); i++)
        json_object_set_new(object, guard_lists[i].name, json_from_strv(guard_list(guard, i)));
    return object;
}

static bool read_guard(const json_t *object, struct guard *ret)
{
    for (size_t i = 0; i < ARRAY_LEN(guard_lists); i++)
        if (!json_to_strv(json_object_get(object, guard_lists[i].name), guard_list(ret, i)))
            return false;
    ret->workdir = json_to_bytes(json_object_get(object, "workdir"));
    ret->home = json_to_bytes(json_object_get(object, "home"));
    ret->fold_case = json_get_bool(object, "fold_case");
    return ret->workdir && ret->home;
}

static json_t *step_to_json(const struct layout_step *entry)
{
    return json_pack("{s:s, s:o, s:o, s:b, s:b}", "kind", step_names[entry->step.kind], "path",
                     json_from_bytes(entry->step.path), "text", json_from_bytes(entry->step.text),
                     "as_owner", entry->as_owner, "overlaid", entry->overlaid);
}

/* Devices are always the place's own. */
static bool read_step(const json_t *object, const char *files, struct layout_step *ret)
{
    const char *name = json_get_string(object, "kind") ?: "";
    struct step *step = &ret->step;
    while (step->kind < STEP_KINDS && strcmp(name, step_names[step->kind]) != 0)
        step->kind++;
    scoped_free char *text = json_to_bytes(json_object_get(object, "text"));
    bool shared = step_is_from_host(step) && step->kind != STEP_DEVICE;
    step->path = json_to_bytes(json_object_get(object, "path"));
    step->text = text ? xasprintf("%s%s", shared ? files : "", text) : NULL;
    ret->as_owner = json_get_bool(object, "as_owner");
    ret->overlaid = json_get_bool(object, "overlaid");
    return step->kind < STEP_KINDS && step->path && step->text;
}

static json_t *layout_to_json(const struct layout *layout)
{
    json_t *steps = json_array();
    for (size_t i = 0; i < layout->count; i++)
        json_array_append_new(steps, step_to_json(&layout->steps[i]));
    return json_pack("{s:I, s:I, s:o, s:o}", "user", (json_int_t)layout->user, "group",
                     (json_int_t)layout->group, "steps", steps, "guard",
                     guard_to_json(&layout->guard));
}

struct layout *order_read_layout(const json_t *order, const char *files, struct error *err)
{
    const json_t *object = json_object_get(order, "layout");
    const json_t *steps = json_object_get(object, "steps");
    struct layout *layout = xnew(struct layout);
    layout->user = (uint32_t)json_get_integer(object, "user");
    layout->group = (uint32_t)json_get_integer(object, "group");
    layout->steps = xcalloc(json_array_size(steps) + 1, sizeof *layout->steps);
    bool sound = read_guard(json_object_get(object, "guard"), &layout->guard);
    for (; sound && layout->count < json_array_size(steps); layout->count++)
        sound =
            read_step(json_array_get(steps, layout->count), files, &layout->steps[layout->count]);
    if (sound)
        return layout;
    layout_free(layout);
    error_set(err, "driver_failed", "the outpost was sent a malformed layout");
    return NULL;
}

const char *order_project(const struct bridge_order *order)
{
    return order->project ?: order->site->policy->files.workdir;
}

static json_t *site_to_json(const struct bridge_order *order)
{
    const struct site *site = order->site;
    return json_pack(
        "{s:o, s:o*, s:o, s:s*, s:O*}", "project", json_from_bytes(order_project(order)),
        "gitconfig", site->gitconfig ? json_from_bytes(site->gitconfig) : NULL, "policy_files",
        json_from_strv(site->policy_files), "trust", site->trust, "home_files", site->home_files);
}

/* The copy needs a mount of its own, even where a wider grant holds its path. */
static void single_out(struct file_policy *files, const char *project)
{
    enum file_access access = file_policy_access(files, project);
    if (access != FILE_HIDDEN)
        strv_add(access == FILE_WRITABLE ? &files->read_write : &files->read_only, project);
}

/* Both ends read the same text, so a mount has the same index at each. */
static char *luggage_name(size_t index)
{
    return xasprintf("%zu", index);
}

json_t *order_luggage(const struct policy *policy)
{
    size_t index = 0;
    const char *path;
    json_t *source, *luggage = json_object();
    json_object_foreach (json_object_get(policy->agent, "mounts"), path, source) {
        scoped_free char *name = luggage_name(index++);
        if (json_string_value(source)[0] == '/')
            json_object_set(luggage, name, source);
    }
    return luggage;
}

/* A source that is no path names one of Cordon's programs, of which the place has its own. */
static void find_luggage(struct policy *policy, const char *store)
{
    size_t index = 0;
    const char *path;
    json_t *source;
    json_object_foreach (json_object_get(policy->agent, "mounts"), path, source) {
        const char *was = json_string_value(source);
        scoped_free char *name = luggage_name(index++);
        scoped_free char *here = was[0] == '/' ? path_join(store, name) : file_sibling_program(was);
        json_string_set_nocheck(source, here ?: "");
    }
}

struct layout *order_lay_out(const json_t *order, struct policy *policy, const char *store,
                             struct error *err)
{
    const json_t *object = json_object_get(order, "site");
    scoped_free char *project = json_to_bytes(json_object_get(object, "project"));
    scoped_free char *gitconfig = json_to_bytes(json_object_get(object, "gitconfig"));
    scoped_strv struct strv policy_files = { 0 };
    if (!project || !json_to_strv(json_object_get(object, "policy_files"), &policy_files)) {
        error_set(err, "driver_failed", "the outpost was sent a malformed site");
        return NULL;
    }
    single_out(&policy->files, project);
    find_luggage(policy, store);
    scoped_free char *copy = path_join(store, ORDER_PROJECT);
    struct site site = { .policy = policy,
                         .gitconfig = gitconfig,
                         .policy_files = &policy_files,
                         .trust = json_get_string(object, "trust"),
                         .home_files = json_object_get(object, "home_files") };
    return layout_around_copy(&site, &(struct layout_copy){ project, copy }, err);
}

json_t *order_to_json(const struct bridge_order *order)
{
    return json_pack("{s:s%, s:s, s:o}", "policy", order->policy.data, order->policy.len, "digest",
                     order->site->policy->digest, order->layout ? "layout" : "site",
                     order->layout ? layout_to_json(order->layout) : site_to_json(order));
}

struct policy *order_read_policy(const json_t *order, struct error *err)
{
    const json_t *text = json_object_get(order, "policy");
    struct policy *policy = policy_load(json_view(text), err);
    if (!policy || strcmp(policy->digest, json_get_string(order, "digest") ?: "") == 0)
        return policy;
    error_set(err, "policy_mismatch", "the policy that was sent has the digest %s", policy->digest);
    policy_free(policy);
    return NULL;
}
