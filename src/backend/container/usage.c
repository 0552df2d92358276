/* From the container's own /proc, which lists nothing else. An engine takes seconds to say less. */
#include "driver/usage.h"

#include <fcntl.h>

#include "backend/container/container.h"
#include "backend/container/delegation.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "driver/objects.h"
#include "sandbox/procfs.h"

enum {
    MAX_STATUS = 1 << 20,
};

/* It is pid 1 one namespace down. NSpid lists a process's pids from this /proc's on. */
static bool find_init(const char *proc, struct proc_stat *ret)
{
    scoped_strv struct strv names = { 0 };
    file_list_names(proc, &names);
    strv_foreach (name, &names) {
        scoped_free char *status = xasprintf("%s/%s/status", proc, name);
        scoped_free char *stat = xasprintf("%s/%s/stat", proc, name);
        scoped_free char *mark = xasprintf("\nNSpid:\t%s\t1\n", name);
        scoped_buf struct buf text = { 0 };
        if (file_read(AT_FDCWD, status, MAX_STATUS, &text) && strstr(text.data ?: "", mark))
            return proc_stat_read(AT_FDCWD, stat, ret);
    }
    return false;
}

json_t *container_usage(const struct backend_place *place)
{
    scoped_json json_t *outpost = backend_recall(place, NOTE_OUTPOST);
    scoped_fd int alive = objects_watch(outpost);
    scoped_free char *proc =
        xasprintf("/proc/%lld/root/proc", json_get_integer(outpost, "init_pid"));
    struct proc_stat init;
    if (alive < 0 || !find_init(proc, &init))
        return NULL;
    scoped_json json_t *plan = backend_recall(place, NOTE_PLAN);
    scoped_free char *memory = delegation_memory_group(json_object_get(plan, "cgroups"));
    scoped_json json_t *objects = json_pack("[{s:i, s:I, s:{s:o*}}]", "init_pid", init.pid,
                                            "init_started", (json_int_t)init.started, "cgroups",
                                            "memory", memory ? json_from_bytes(memory) : NULL);
    scoped_json json_t *usages = usage_measure_in(proc, objects);
    json_t *usage = json_array_get(usages, 0);
    return json_is_object(usage) ? json_incref(usage) : NULL;
}
