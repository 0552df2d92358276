/* A sandbox's processes are init's descendants, since init adopts every orphan. Not every kernel
 * lists a process's children, so one pass over /proc serves all sandboxes. */
#include "driver/usage.h"

#include <limits.h>

#include "base/entries.h"
#include "base/text.h"
#include "driver/cgroups.h"
#include "sandbox/procfs.h"

struct census {
    const struct proc_stat *all; /* by parent */
    size_t count;
};

static int compare_parents(const void *a, const void *b)
{
    return ((const struct proc_stat *)a)->parent - ((const struct proc_stat *)b)->parent;
}

static struct census take_census(const char *path, struct buf *storage)
{
    scoped_entries DIR *proc = opendir(path);
    for (const struct dirent *entry; (entry = entries_next(proc));) {
        uint64_t pid;
        struct proc_stat process;
        if (text_to_number(entry->d_name, INT_MAX, &pid) &&
            proc_stat_of(dirfd(proc), (pid_t)pid, &process))
            buf_add(storage, &process, sizeof process);
    }
    size_t count = storage->len / sizeof(struct proc_stat);
    if (count > 0)
        qsort(storage->data, count, sizeof(struct proc_stat), compare_parents);
    return (struct census){ (const void *)storage->data, count };
}

static size_t first_child(struct census census, pid_t parent)
{
    size_t low = 0, high = census.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (census.all[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct proc_stat *find_init(struct census census, const json_t *objects)
{
    pid_t pid = (pid_t)json_get_integer(objects, "init_pid");
    uint64_t started = (uint64_t)json_get_integer(objects, "init_started");
    for (size_t i = 0; i < census.count; i++)
        if (census.all[i].pid == pid && census.all[i].started == started)
            return &census.all[i];
    return NULL;
}

/* A pid that was used again during the pass could make a circle, hence the bound on the walk. */
static json_t *add_up(struct census census, const struct proc_stat *init, json_int_t memory)
{
    uint64_t ticks = init->reaped_ticks, pages = 0, threads = 0;
    size_t processes = 0;
    scoped_buf struct buf queue = { 0 };
    buf_add(&queue, &init->pid, sizeof(pid_t));
    for (size_t next = 0; next <= processes && next < census.count; next++) {
        pid_t parent = ((const pid_t *)queue.data)[next];
        for (size_t i = first_child(census, parent);
             i < census.count && census.all[i].parent == parent; i++, processes++) {
            const struct proc_stat *child = &census.all[i];
            ticks += child->ticks + child->reaped_ticks;
            pages += child->resident_pages;
            threads += child->threads;
            buf_add(&queue, &child->pid, sizeof(pid_t));
        }
    }
    return json_pack("{s:I, s:I, s:I, s:I}", "cpu_ms",
                     (json_int_t)ticks * 1000 / sysconf(_SC_CLK_TCK), "memory_bytes",
                     memory >= 0 ? memory : (json_int_t)pages * getpagesize(), "processes",
                     (json_int_t)processes, "threads", (json_int_t)threads);
}

json_t *usage_measure(const json_t *objects_list)
{
    return usage_measure_in("/proc", objects_list);
}

json_t *usage_measure_in(const char *proc, const json_t *objects_list)
{
    scoped_buf struct buf storage = { 0 };
    struct census census = take_census(proc, &storage);
    json_t *usages = json_array();
    for (size_t i = 0; i < json_array_size(objects_list); i++) {
        const json_t *objects = json_array_get(objects_list, i);
        const struct proc_stat *init = find_init(census, objects);
        json_array_append_new(usages,
                              init ? add_up(census, init, cgroups_memory(objects)) : json_null());
    }
    return usages;
}
