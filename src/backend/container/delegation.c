#include "backend/container/delegation.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "backend/staging.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "driver/hierarchy.h"

#define CGROUPS "/sys/fs/cgroup" /* where an engine mounts its own */

enum {
    WALK_DESCRIPTORS = 8,
};

static const struct {
    const char *controller, *parameter;
} known[] = { { "cpu", "cpu_millis" }, { "memory", "memory_bytes" }, { "pids", "pids" } };

/* Only root may take a process out of the cgroups of Docker's daemon. */
void delegation_advertise(const struct engine *engine, json_t *enforces)
{
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if ((engine->kind == ENGINE_PODMAN || geteuid() == 0) &&
            hierarchy_offers(known[i].controller))
            json_array_append_new(enforces, json_string(known[i].controller));
}

json_t *delegation_plan(const json_t *limits, const char *container, struct error *err)
{
    scoped_json json_t *plan = json_object();
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        scoped(hierarchy_free) struct hierarchy hierarchy = { 0 };
        if (!json_get_integer(limits, known[i].parameter))
            continue;
        if (!hierarchy_prepare(known[i].controller, &hierarchy, err))
            return NULL;
        scoped_free char *group = path_join(hierarchy.home, container);
        json_object_set_new(plan, known[i].controller,
                            json_pack("{s:o, s:o}", "group", json_from_bytes(group), "mount",
                                      json_from_bytes(hierarchy.mount)));
    }
    return move_ptr(&plan);
}

static char *member_of(const json_t *plan, const char *controller, const char *key)
{
    return json_to_bytes(json_object_get(json_object_get(plan, controller), key));
}

/* The files are those that the kernel's cgroup-v2.rst lists under "Model of Delegation". */
static bool hand_over(const char *group)
{
    static const char *const files[] = { ".", "cgroup.procs", "cgroup.subtree_control",
                                         "cgroup.threads" };
    scoped_fd int dir = open(group, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        if (fchownat(dir, files[i], staging_user(), staging_group(), 0) < 0 && errno != ENOENT)
            return false;
    return fchmod(dir, 0755) == 0;
}

/* The engine's own mounts of the hierarchies must go, or the outpost would find those first. */
bool delegation_make(const json_t *plan, struct binds *binds, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        scoped_free char *group = member_of(plan, known[i].controller, "group");
        scoped_free char *mount = member_of(plan, known[i].controller, "mount");
        if (!group || !mount || strv_contains(&binds->onto, mount))
            continue;
        if (mkdir(group, 0755) < 0 || !hand_over(group))
            return hierarchy_refuse(known[i].controller, group, err);
        bool needs_cover = strcmp(mount, CGROUPS) != 0 && !strv_contains(&binds->onto, CGROUPS);
        if ((needs_cover && !binds_cover(binds, CGROUPS, true, err)) ||
            !binds_add(binds, group, mount, true, err))
            return false;
    }
    return true;
}

bool delegation_admit(const json_t *plan, pid_t pid, struct error *err)
{
    scoped_free char *text = xasprintf("%d", pid);
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        scoped_free char *group = member_of(plan, known[i].controller, "group");
        if (group && !cgroup_write(group, "cgroup.procs", text))
            return hierarchy_refuse(known[i].controller, group, err);
    }
    return true;
}

static int remove_group(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    return type == FTW_DP && rmdir(path) < 0 && errno != ENOENT ? -1 : 0;
}

bool delegation_remove(const json_t *plan, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        scoped_free char *group = member_of(plan, known[i].controller, "group");
        if (group && nftw(group, remove_group, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) < 0 &&
            errno != ENOENT)
            return fail_errno(err, "driver_failed", "cannot remove the cgroup %s", group);
    }
    return true;
}

char *delegation_memory_group(const json_t *plan)
{
    scoped_free char *group = member_of(plan, "memory", "group");
    scoped_strv struct strv names = { 0 };
    if (group)
        file_list_names(group, &names);
    strv_foreach (name, &names)
        if (text_after(name, "cordon-"))
            return path_join(group, name);
    return NULL;
}
