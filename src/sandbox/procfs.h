/* What /proc/PID/stat says of a process or a thread (proc_pid_stat(5)). */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/scope.h"

struct proc_stat {
    pid_t pid; /* in the namespace of that /proc */
    char state;
    dev_t terminal;
    uint64_t started; /* ticks since boot; with the pid, it names one process */
    pid_t parent;
    uint64_t ticks, reaped_ticks; /* of CPU: its own, and that of the children it has waited for */
    uint64_t threads, resident_pages;
};

/* `path` is that of the stat file. Fails with errno. */
must_check bool proc_stat_read(int dir, const char *path, struct proc_stat *ret);
must_check bool proc_stat_of(int proc, pid_t pid, struct proc_stat *ret);

/* The number after `key` in lines of KEY NUMBER, as cgroups have them; 0 if it is not there. */
uint64_t proc_keyed(const char *text, const char *key);
