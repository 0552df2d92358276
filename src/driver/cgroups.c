#include "driver/cgroups.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/path.h"
#include "base/text.h"
#include "driver/hierarchy.h"
#include "sandbox/messages.h"
#include "sandbox/procfs.h"

/* Followed by init's pid and start time, so that any node can tell whether a group is in use. */
#define GROUP_PREFIX "cordon-"

enum {
    CPU_PERIOD_US = 100000,
};

static bool write_number(const char *group, const char *file, uint64_t number)
{
    scoped_free char *text = xasprintf("%" PRIu64, number);
    return cgroup_write(group, file, text);
}

static bool set_cpu(const char *group, bool unified, uint64_t thousandths, struct error *err)
{
    uint64_t quota = thousandths * CPU_PERIOD_US / 1000;
    scoped_free char *both = xasprintf("%" PRIu64 " %d", quota, CPU_PERIOD_US);
    if (unified ? cgroup_write(group, "cpu.max", both)
                : write_number(group, "cpu.cfs_period_us", CPU_PERIOD_US) &&
                      write_number(group, "cpu.cfs_quota_us", quota))
        return true;
    error_set_errno(err, "limit_unavailable", "cannot enforce the cpu limit in %s", group);
    return fail_hint(err, "ask for no more than the groups above it allow, on a kernel with "
                          "CONFIG_CFS_BANDWIDTH");
}

static bool has_swap(void)
{
    struct sysinfo machine;
    return sysinfo(&machine) < 0 || machine.totalswap > 0;
}

/* A v1 group inherits a switch that has the kernel stall a process in place of killing it. */
static bool set_memory(const char *group, bool unified, uint64_t bytes, struct error *err)
{
    if (unified ? !write_number(group, "memory.max", bytes)
                : !write_number(group, "memory.limit_in_bytes", bytes) ||
                      !write_number(group, "memory.oom_control", 0))
        return hierarchy_refuse("memory", group, err);
    if ((unified ? write_number(group, "memory.swap.max", 0)
                 : write_number(group, "memory.memsw.limit_in_bytes", bytes)) ||
        (errno == ENOENT && !has_swap()))
        return true;
    error_set(
        err, "limit_unavailable",
        "cannot enforce the memory limit: this machine has swap, and does not account for it");
    return fail_hint(err, "boot with swapaccount=1, or turn swap off");
}

static bool set_pids(const char *group, bool unified, uint64_t count, struct error *err)
{
    return write_number(group, "pids.max", count) || hierarchy_refuse("pids", group, err);
}

/* A controller has its limit's name. */
static const struct controller {
    bool (*set)(const char *group, bool unified, uint64_t value, struct error *err);
    enum counter counter;
    const char *events[2]; /* the counter's file, on v1 and on v2 */
} controllers[] = {
    [LIMIT_CPU] = { set_cpu },
    [LIMIT_MEMORY] = { set_memory, COUNTER_OOM_KILLS, { "memory.oom_control", "memory.events" } },
    [LIMIT_PIDS] = { set_pids, COUNTER_REFUSED_FORKS, { "pids.events", "pids.events" } },
};

bool cgroups_needed(const uint64_t limits[LIMIT_COUNT])
{
    return limits[LIMIT_CPU] || limits[LIMIT_MEMORY] || limits[LIMIT_PIDS];
}

static bool is_abandoned(int proc, const char *name)
{
    char *end;
    struct proc_stat init;
    const char *numbers = text_after(name, GROUP_PREFIX);
    pid_t pid = numbers ? (pid_t)strtol(numbers, &end, 10) : 0;
    uint64_t started;
    return pid > 0 && *end == '-' && text_to_number(end + 1, UINT64_MAX, &started) &&
           (proc_stat_of(proc, pid, &init) ? init.started != started || init.state == 'Z'
                                           : errno == ENOENT);
}

/* A node can die between making a group and storing its name. The kernel keeps any in use. */
static void sweep(const char *home)
{
    scoped_fd int proc = open("/proc", O_PATH | O_CLOEXEC);
    scoped_entries DIR *dir = proc < 0 ? NULL : opendir(home);
    for (const struct dirent *entry; (entry = entries_next(dir));)
        if (is_abandoned(proc, entry->d_name))
            unlinkat(dirfd(dir), entry->d_name, AT_REMOVEDIR);
}

/* The kernel judges a write by who opened the file, so init needs no rights of its own. */
static bool hand_over(struct wire *init, enum init_frame type, struct cursor body,
                      const char *group, const char *file)
{
    scoped_free char *path = path_join(group, file);
    int fd = open(path, (type == INIT_CGROUP ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    if (fd >= 0)
        wire_queue(init, type, body, &fd, 1);
    return fd >= 0;
}

static bool enforce(enum limit limit, uint64_t value, json_t *objects, struct wire *init,
                    struct strv *views, struct error *err)
{
    const struct controller *controller = &controllers[limit];
    const char *name = limit_names[limit];
    scoped(hierarchy_free) struct hierarchy hierarchy = { 0 };
    if (!hierarchy_prepare(name, &hierarchy, err))
        return false;
    scoped_free char *group =
        xasprintf("%s/" GROUP_PREFIX "%lld-%lld", hierarchy.home,
                  json_get_integer(objects, "init_pid"), json_get_integer(objects, "init_started"));
    bool is_new = !strv_contains(views, group);
    if (is_new) {
        sweep(hierarchy.home);
        if (mkdir(group, 0755) < 0)
            return hierarchy_refuse(name, hierarchy.home, err);
        strv_add(views, hierarchy.mount);
        strv_add(views, group);
    }
    json_object_set_new(json_object_get(objects, "cgroups"), name, json_from_bytes(group));

    const char *events = controller->events[hierarchy.unified];
    if ((is_new && (chmod(group, 0755) < 0 ||
                    !hand_over(init, INIT_CGROUP, NO_BODY, group, "cgroup.procs"))) ||
        (events && !hand_over(init, INIT_COUNTER, NUMBERS(controller->counter), group, events)))
        return hierarchy_refuse(name, group, err);
    return controller->set(group, hierarchy.unified, value, err);
}

bool cgroups_make(const uint64_t limits[LIMIT_COUNT], json_t *objects, struct wire *init,
                  struct strv *ret_views, struct error *err)
{
    json_object_set_new(objects, "cgroups", json_object());
    for (enum limit limit = 0; limit < ARRAY_LEN(controllers); limit++)
        if (limits[limit] && !enforce(limit, limits[limit], objects, init, ret_views, err))
            return false;
    return true;
}

/* The names come from the store, so only what looks like ours is touched. */
long cgroups_remove(const json_t *objects)
{
    const char *name;
    json_t *value;
    scoped_strv struct strv left = { 0 };
    json_object_foreach (json_object_get(objects, "cgroups"), name, value) {
        scoped_free char *group = json_to_bytes(value);
        if (group && text_after(path_name(group), GROUP_PREFIX) && rmdir(group) < 0 &&
            errno != ENOENT)
            strv_add(&left, group);
    }
    strv_sort_unique(&left);
    return (long)left.len;
}

json_int_t cgroups_memory(const json_t *objects)
{
    scoped_free char *group =
        json_to_bytes(json_object_get(json_object_get(objects, "cgroups"), "memory"));
    if (!group)
        return -1;
    scoped_free char *charged =
        cgroup_read(group, "memory.current") ?: cgroup_read(group, "memory.usage_in_bytes");
    scoped_free char *parts = cgroup_read(group, "memory.stat");
    if (!charged || !parts)
        return -1;
    json_int_t bytes = strtoll(charged, NULL, 10) - (json_int_t)proc_keyed(parts, "inactive_file");
    return MAX(bytes, 0);
}
