#include "base/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"

enum {
    FIRST_FD = 3,
};

/* By way of numbers above them all, so that none is overwritten before it has been copied. */
static void pass_fds(posix_spawn_file_actions_t *actions, const int *fds, int count)
{
    int clear = FIRST_FD + count;
    for (int i = 0; i < count; i++)
        clear = fds[i] >= clear ? fds[i] + 1 : clear;
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, fds[i], clear + i);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, clear + i, FIRST_FD + i);
    posix_spawn_file_actions_addclosefrom_np(actions, FIRST_FD + count);
}

void helper_default_signals(posix_spawnattr_t *ret, int flags)
{
    sigset_t all, none;
    memset(&all, 0xff, sizeof all); /* sigfillset omits two, which posix_spawn would then ignore */
    sigemptyset(&none);
    posix_spawnattr_init(ret);
    posix_spawnattr_setsigdefault(ret, &all);
    posix_spawnattr_setsigmask(ret, &none);
    posix_spawnattr_setflags(ret, (short)(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | flags));
}

pid_t helper_start(char *const *argv, const int *fds, size_t count, bool detached,
                   struct error *err)
{
    posix_spawnattr_t attributes;
    helper_default_signals(&attributes, 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pass_fds(&actions, fds, (int)count);
    for (int fd = STDIN_FILENO; detached && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    scoped_free char *path = file_sibling_program(argv[0]);
    pid_t pid = -1;
    int cause = path ? posix_spawn(&pid, path, &actions, &attributes, argv, environ) : errno;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (cause == 0)
        return pid;
    errno = cause;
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
