#include "node/delegate/narrow.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/wire.h"
#include "policy/layer.h"
#include "policy/rulings.h"

enum {
    MAX_WISHES = 64 << 10,
    MAX_WISHED_PATHS = 256,
};

static bool would_widen(struct error *err, const char *what)
{
    error_set(err, "would_widen", "`%.200s` would not narrow the policy that a person has given",
              what);
    return fail_hint(err,
                     "a model can choose a stricter profile, lower limits, and paths and rules "
                     "that deny. For a host, propose it and let a person decide");
}

static void delete_keys(json_t *document, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_del(document, *keys);
}

void narrow_wall_time(json_t *document, uint64_t ms)
{
    json_object_set_new(json_object_get(document, "limits"), "wall_time",
                        json_sprintf("%" PRIu64 "ms", ms));
}

/* Files */

static json_t *list_of(json_t *document, const char *name)
{
    return json_object_get(json_object_get(document, "filesystem_policy"), name);
}

static void add_path(json_t *document, const char *list, const char *path)
{
    scoped_strv struct strv paths = { 0 };
    (void)!json_to_strv(list_of(document, list), &paths); /* the compiler wrote it */
    strv_add(&paths, path);
    strv_sort_unique(&paths);
    json_object_set_new(json_object_get(document, "filesystem_policy"), list,
                        json_from_strv(&paths));
}

static void remove_path(json_t *document, const char *list, const char *path)
{
    json_t *paths = list_of(document, list);
    scoped_json json_t *unwanted = json_from_bytes(path);
    for (size_t i = json_array_size(paths); i > 0; i--)
        if (json_equal(json_array_get(paths, i - 1), unwanted))
            json_array_remove(paths, i - 1);
}

/* No path comes to be listed that was not: to list a socket is to open it. */
static void freeze_grants(json_t *document, const struct file_policy *files, const char *dir)
{
    strv_foreach (grant, &files->read_write) {
        if (!path_within(grant, dir) || file_policy_is_private(files, grant))
            continue;
        remove_path(document, "read_write", grant);
        add_path(document, "read_only", grant);
    }
}

/* A link is never followed, or the policy would tell where it leads. */
static bool has_link(const char *path)
{
    scoped_fd int fd = file_open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    return fd < 0 && errno == ELOOP;
}

static bool refuse_path(struct error *err, const char *text, const char *why)
{
    error_set(err, "policy_invalid", "`%.200s` %s", text, why);
    return fail_hint(err, "name a real path that the sandbox is given, such as ./secrets");
}

static bool narrow_path(json_t *document, const struct file_policy *files,
                        const struct listed_path *listed, struct error *err)
{
    const char *in_home = path_below(listed->text, "~");
    scoped_free char *path =
        in_home ? path_clean(files->home, in_home) : path_clean(files->workdir, listed->text);
    enum file_access access = file_policy_access(files, path);
    if (listed->list == LIST_READ_WRITE || (listed->list == LIST_READ_ONLY && !access))
        return would_widen(err, listed->text);
    if (file_policy_is_private(files, path))
        return refuse_path(err, listed->text, "is the sandbox's own");
    if (access != FILE_HIDDEN && has_link(path))
        return refuse_path(err, listed->text, "leads through a symbolic link");
    if (listed->list == LIST_DENY && path_within(files->workdir, path))
        return refuse_path(err, listed->text, "holds the working directory");
    if (listed->list == LIST_DENY) {
        add_path(document, "deny", path);
        return true;
    }
    freeze_grants(document, files, path);
    if (access == FILE_WRITABLE && !strv_contains(&files->read_write, path))
        add_path(document, "protect", path);
    return true;
}

/* A read-only one writes to none of the host's files, and one under review stays so. */
static bool narrow_profile(json_t *document, const struct policy *policy, const struct layer *layer,
                           struct error *err)
{
    bool read_only = layer->settings[SETTING_READ_ONLY].value;
    if (read_only)
        freeze_grants(document, &policy->files, "/");
    if (layer->settings[SETTING_REVIEW].value || (read_only && !policy->review))
        json_object_set_new(document, "profile", json_string(read_only ? "read-only" : "review"));
    else if (layer->settings[SETTING_READ_ONLY].given && !read_only &&
             strcmp(json_get_string(document, "profile"), "workspace-write") != 0)
        return would_widen(err, "profile: workspace-write");
    return true;
}

/* The rest */

static bool narrow_limits(json_t *document, const struct policy *policy, const struct layer *layer,
                          struct error *err)
{
    struct layer ceiling = { .settings[SETTING_WALL_TIME_MS].value = policy->wall_time_ms };
    uint64_t limits[LIMIT_COUNT];
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        ceiling.settings[SETTING_CPU + limit].value = policy->limits[limit];
        limits[limit] = layer->settings[SETTING_CPU + limit].value ?: policy->limits[limit];
    }
    for (enum setting setting = SETTING_WALL_TIME_MS; setting <= SETTING_TMP; setting++)
        if (!layer_setting_narrows(&ceiling, layer, setting))
            return would_widen(err, layer_setting_key(setting));
    limits_write(limits, json_object_get(document, "limits"));
    if (layer->settings[SETTING_WALL_TIME_MS].value)
        narrow_wall_time(document, layer->settings[SETTING_WALL_TIME_MS].value);
    return true;
}

static bool narrow_rules(json_t *document, const struct layer *layer, struct error *err)
{
    if (json_object_size(layer->rulings) == 0)
        return true;
    scoped_json json_t *rulings = rulings_from_list(json_object_get(document, "rules"));
    if (!rulings_narrow(rulings, layer->rulings, LAYER_MODEL))
        return would_widen(err, "rules");
    json_object_set_new(document, "rules", rulings_to_list(rulings));
    return true;
}

/* By a list of what is known to narrow, so that a key that policies gain later is refused. */
static bool check_keys(const json_t *wishes, struct error *err)
{
    static const char *const known[] = { "version", "profile",           "limits",
                                         "rules",   "filesystem_policy", NULL };
    scoped_json json_t *others = json_copy((json_t *)wishes);
    delete_keys(others, known);
    const char *key = json_object_iter_key(json_object_iter(others));
    return !key || would_widen(err, key);
}

static bool read_wishes(const json_t *wishes, struct layer *ret, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (json_is_object(wishes))
        json_write(&text, wishes);
    if (text.len == 0 || text.len > MAX_WISHES) {
        error_set(err, "bad_request", "`policy` must be an object of at most %d KiB",
                  MAX_WISHES >> 10);
        return fail_hint(err, "see docs/sdk.md");
    }
    if (!check_keys(wishes, err) || !layer_read(ret, "policy", buf_view(&text), err))
        return false;
    if (ret->settings[SETTING_WITHOUT_WORKDIR].given)
        return would_widen(err, "include_workdir");
    if (ret->path_count <= MAX_WISHED_PATHS)
        return true;
    error_set(err, "policy_invalid", "a model may list %d paths", MAX_WISHED_PATHS);
    return fail_hint(err, "list the directories that hold them");
}

bool narrow_by_wishes(json_t *document, const struct policy *policy, const json_t *wishes,
                      struct error *err)
{
    scoped(layer_free) struct layer layer = { .name = LAYER_MODEL };
    if (!read_wishes(wishes, &layer, err))
        return false;
    for (size_t i = 0; i < layer.path_count; i++)
        if (!narrow_path(document, &policy->files, &layer.paths[i], err))
            return false;
    return narrow_profile(document, policy, &layer, err) &&
           narrow_limits(document, policy, &layer, err) && narrow_rules(document, &layer, err);
}

/* A courier runs on this host even for a sandbox that does not, and whose other paths are its
 * driver's. So it is left no more of the host than the project and the system's programs. */
static bool courier_needs(const struct file_policy *files, const char *path)
{
    for (const char *const *system = linux_baseline.read_only; *system; system++)
        if (strcmp(*system, path) == 0)
            return strcmp(path, "/etc") != 0;
    return path_within(files->workdir, path) || path_within(path, files->workdir);
}

/* A path that limits a grant which stays must stay too. */
static bool limits_courier(const struct file_policy *files, const char *path)
{
    strv_foreach (grant, &files->read_write)
        if (path_within(path, grant) && courier_needs(files, grant))
            return true;
    return false;
}

bool narrow_to_courier(json_t *document, const struct policy *policy, bool may_write,
                       struct error *err)
{
    static const char *const unneeded[] = {
        "agent", "inbound_policy", "network_middlewares", "node_api", "providers",
        "rules", "services",       "ssh_agent",           "setup",    NULL,
    };
    const struct file_policy *files = &policy->files;
    if (file_policy_access(files, files->workdir) == FILE_HIDDEN) {
        error_set(err, "copy_failed", "the policy gives no sandbox the project's files");
        return fail_hint(err, "use read_file and write_file");
    }
    delete_keys(document, unneeded);
    json_object_set_new(document, "network_policies", json_object());
    json_object_set_new(document, "publish", json_array());
    strv_foreach (path, &files->read_only)
        if (!courier_needs(files, path) && !limits_courier(files, path))
            remove_path(document, "read_only", path);
    if (!may_write) {
        freeze_grants(document, files, "/");
        json_object_set_new(document, "profile", json_string("read-only"));
    }
    strv_foreach (path, &files->read_write)
        if (!courier_needs(files, path) && !file_policy_is_private(files, path)) {
            remove_path(document, "read_write", path);
            remove_path(document, "read_only", path);
        }
    return true;
}
