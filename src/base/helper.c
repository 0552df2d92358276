#include "base/helper.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"

enum {
    FIRST_FD = STDERR_FILENO + 1,
};

pid_t helper_start(char *const *argv, const int *fds, size_t count, bool detached,
                   struct error *err)
{
    scoped_free int *all = xcalloc(FIRST_FD + count, sizeof *all);
    for (int fd = 0; fd < FIRST_FD + (int)count; fd++)
        all[fd] = fd >= FIRST_FD ? fds[fd - FIRST_FD] : detached ? CHILD_NULL : CHILD_SAME;

    scoped_free char *path = file_sibling_program(argv[0]);
    struct child child = { path, argv, .fds = all, .fd_count = FIRST_FD + count };
    pid_t pid = path ? child_start(&child) : -1;
    if (pid > 0)
        return pid;
    error_set_errno(err, "helper_missing", "cannot run %s", path ?: argv[0]);
    error_set_hint(err, "keep Cordon's programs together, in one directory");
    return -1;
}

bool helper_ensure_template(struct wire *wire, const char *name, bool *ret_fresh, struct error *err)
{
    int pair[2];
    *ret_fresh = wire->fd < 0 || poll(&(struct pollfd){ .fd = wire->fd }, 1, 0) != 0;
    if (!*ret_fresh)
        return true;
    wire_close(wire);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "node_failed", "cannot make a socket pair");
    scoped_fd int theirs = pair[0];
    *wire = (struct wire){ .fd = pair[1] };
    return helper_start((char *[]){ (char *)name, NULL }, &theirs, 1, false, err) > 0;
}
