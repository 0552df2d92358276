/* Starting a program. base/helper.h builds on this, for Cordon's own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/scope.h"

/* In place of a descriptor */
enum {
    CHILD_NULL = -2, /* /dev/null */
    CHILD_SAME = -3, /* our own standard stream of that number, even if that is closed */
};

struct child {
    const char *program;
    char *const *argv;
    char *const *env; /* NULL for ours */
    const int *fds;   /* become its descriptors 0, 1, 2 and so on; it gets no others */
    size_t fd_count;
    const char *directory; /* NULL for ours */
    bool own_session;
    bool search_path; /* look `program` up in our PATH, as execvp(3) does */
};

/* Initializes `fds` and `fd_count`. */
#define CHILD_FDS(...)                                                                             \
    .fds = (const int[]){ __VA_ARGS__ }, .fd_count = ARRAY_LEN(((const int[]){ __VA_ARGS__ }))

/* It inherits no ignored or blocked signal. Both fail with errno: the first with -1 for its pid,
 * and the second, which waits, with -1 for its status as wait(2) has it. */
must_check pid_t child_start(const struct child *child);
int child_run(const struct child *child);
