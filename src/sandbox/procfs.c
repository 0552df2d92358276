#include "sandbox/procfs.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"

enum field {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_TERMINAL = 7,
    FIELD_USER = 14,
    FIELD_SYSTEM = 15,
    FIELD_REAPED_USER = 16,
    FIELD_REAPED_SYSTEM = 17,
    FIELD_THREADS = 20,
    FIELD_STARTED = 22,
    FIELD_RESIDENT = 24,
};

bool proc_stat_read(int dir, const char *path, struct proc_stat *ret)
{
    scoped_buf struct buf text = { 0 };
    if (!file_read(dir, path, PATH_MAX, &text))
        return false;
    /* The name, which is the second field, can hold spaces and parentheses. */
    const char *name_end = text.data ? strrchr(text.data, ')') : NULL, *at = name_end;
    uint64_t fields[FIELD_RESIDENT + 1];
    for (size_t i = FIELD_STATE; at && i < ARRAY_LEN(fields); i++) {
        at = strchr(at + 1, ' ');
        fields[i] = at ? strtoull(at, NULL, 10) : 0;
    }
    if (!at) {
        errno = ESRCH;
        return false;
    }
    *ret = (struct proc_stat){
        .pid = (pid_t)strtol(text.data, NULL, 10),
        .state = name_end[2],
        .terminal = fields[FIELD_TERMINAL],
        .started = fields[FIELD_STARTED],
        .parent = (pid_t)fields[FIELD_PARENT],
        .ticks = fields[FIELD_USER] + fields[FIELD_SYSTEM],
        .reaped_ticks = fields[FIELD_REAPED_USER] + fields[FIELD_REAPED_SYSTEM],
        .threads = fields[FIELD_THREADS],
        .resident_pages = fields[FIELD_RESIDENT],
    };
    return true;
}

bool proc_stat_of(int proc, pid_t pid, struct proc_stat *ret)
{
    char path[32];
    snprintf(path, sizeof path, "%d/stat", pid);
    return proc_stat_read(proc, path, ret);
}

uint64_t proc_keyed(const char *text, const char *key)
{
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        const char *rest = text_after(line, key);
        if (rest && *rest == ' ')
            return strtoull(rest, NULL, 10);
        line = strchrnul(line, '\n');
    }
    return 0;
}
