/* Resolving a path as its caller would (path_resolution(7)), to something that cannot change. */
#pragma once

#include "init/call.h"

struct spot {
    int dir; /* the directory that holds `name`; -1 for a file that was reached by descriptor */
    char name[NAME_MAX + 2]; /* with its trailing slash, if it had one, for the kernel to judge */
    int fd;                  /* the file, as O_PATH; -1 if there is none by that name */
    struct stat st;
    bool through_proc; /* the same path would lead init somewhere else */
};

#define scoped_spot scoped(spot_close)
#define NO_SPOT                                                                                    \
    {                                                                                              \
        .dir = -1, .fd = -1                                                                        \
    }

void spot_close(struct spot *spot);

static inline bool spot_exists(const struct spot *spot)
{
    return spot->fd >= 0;
}

/* These give 0 or a negated errno. A last component that is absent is no error. `flags` are
 * AT_SYMLINK_FOLLOW and AT_EMPTY_PATH. */
must_check int locate(const struct call *call, int dir, char *path, int flags, struct spot *ret);

/* The same, from a directory that init holds instead of one of the caller's. */
must_check int locate_from(const struct call *call, int start, char *path, int flags,
                           struct spot *ret);

/* The same, for a directory and a path that are the call's arguments `first` and `first + 1`. */
must_check int locate_argument(const struct call *call, size_t first, int flags, struct spot *ret);

/* The spot's real path. A pipe and its like give a text that does not start with a slash. */
must_check int spot_path(const struct call *call, const struct spot *spot, char ret[PATH_MAX]);

/* A path by which init reaches exactly what it has pinned. */
struct pinned_path {
    char text[sizeof "/proc/self/fd/2147483647"];
};
struct pinned_path pinned_path(int fd);

/* Asks the guard. Gives 0, SPOT_INSPECT, or the negated errno of a refusal that is on record. */
enum {
    SPOT_INSPECT = 1,
};
must_check int spot_judge(const struct call *call, const struct spot *spot,
                          enum guard_action action, mode_t type, const char *other);
