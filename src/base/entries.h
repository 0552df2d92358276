/* Reading a directory, one entry at a time. file_list_names is for a sorted list. */
#pragma once

#include <dirent.h>

#include "base/path.h"

#define scoped_entries scoped(entries_close)

/* Leaves errno alone, as close_fd does. */
static inline void entries_close(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(move_ptr(dir));
    errno = saved;
}

/* Takes over the result of an open, whether that or this fails. NULL with errno. */
must_check static inline DIR *entries_of(int fd)
{
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        close_fd(&fd);
    return dir;
}

static inline const struct dirent *entries_read_past_dots(DIR *dir)
{
    const struct dirent *entry = readdir(dir);
    while (entry && path_is_dots(entry->d_name))
        entry = readdir(dir);
    return entry;
}

/* Never `.` or `..`. A directory that could not be opened, which is NULL, has no entries. The loop
 * stands apart so that clang's analyzer sees that. */
static inline const struct dirent *entries_next(DIR *dir)
{
    return dir ? entries_read_past_dots(dir) : NULL;
}
