#include "sandbox/procfs.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"

enum field {
    FIELD_STATE = 3,
    FIELD_TERMINAL = 7,
    FIELD_STARTED = 22,
};

/* The name, which is the second, can hold spaces and parentheses. */
static const char *find_field(const char *text, enum field number)
{
    const char *at = strrchr(text, ')');
    for (unsigned passed = 2; at && passed < number; passed++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : NULL;
}

bool proc_stat_read(int dir, const char *path, struct proc_stat *ret)
{
    scoped_buf struct buf text = { 0 };
    if (!file_read(dir, path, PATH_MAX, &text))
        return false;
    const char *started = text.data ? find_field(text.data, FIELD_STARTED) : NULL;
    if (!started) {
        errno = ESRCH;
        return false;
    }
    *ret = (struct proc_stat){
        (pid_t)strtol(text.data, NULL, 10),
        *find_field(text.data, FIELD_STATE),
        strtoul(find_field(text.data, FIELD_TERMINAL), NULL, 10),
        strtoull(started, NULL, 10),
    };
    return true;
}

bool proc_stat_of(int proc, pid_t pid, struct proc_stat *ret)
{
    char path[32];
    snprintf(path, sizeof path, "%d/stat", pid);
    return proc_stat_read(proc, path, ret);
}
