#include "base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"

/* The lowest number from `fd` on that is none of those to be passed. */
static int next_unused(const struct child *child, int fd)
{
    for (size_t i = 0; i < child->fd_count; i++)
        if (child->fds[i] == fd)
            return next_unused(child, fd + 1);
    return fd;
}

static int add_fd(posix_spawn_file_actions_t *actions, int from, int to)
{
    if (from == CHILD_NULL)
        return posix_spawn_file_actions_addopen(actions, to, "/dev/null", O_RDWR, 0);
    return from == CHILD_SAME ? 0 : posix_spawn_file_actions_adddup2(actions, from, to);
}

/* One that would be overwritten before its turn is first copied out of the way. */
static int add_fds(posix_spawn_file_actions_t *actions, const struct child *child)
{
    int count = (int)child->fd_count, spare = count - 1, error = 0;
    scoped_free int *from = xcalloc(child->fd_count, sizeof *from);
    for (int to = 0; to < count && !error; to++) {
        from[to] = child->fds[to];
        if (from[to] >= 0 && from[to] < to) {
            spare = next_unused(child, spare + 1);
            error = add_fd(actions, from[to], spare);
            from[to] = spare;
        }
    }
    for (int to = 0; to < count && !error; to++)
        error = add_fd(actions, from[to], to);
    return error ?: posix_spawn_file_actions_addclosefrom_np(actions, count);
}

static void set_attributes(posix_spawnattr_t *attributes, const struct child *child)
{
    sigset_t all, none;
    memset(&all, 0xff, sizeof all); /* sigfillset omits two, which posix_spawn would then ignore */
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setflags(attributes, (short)(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                                 (child->own_session ? POSIX_SPAWN_SETSID : 0)));
}

pid_t child_start(const struct child *child)
{
    scoped(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    scoped(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawnattr_init(&attributes);
    posix_spawn_file_actions_init(&actions);
    set_attributes(&attributes, child);

    pid_t pid = -1;
    int error = add_fds(&actions, child);
    if (!error && child->directory)
        error = posix_spawn_file_actions_addchdir_np(&actions, child->directory);
    if (!error)
        error = (child->search_path ? posix_spawnp : posix_spawn)(
            &pid, child->program, &actions, &attributes, child->argv, child->env ?: environ);
    errno = error;
    return error ? -1 : pid;
}

int child_run(const struct child *child)
{
    int status;
    pid_t pid = child_start(child);
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid ? status : -1;
}
