/* Ways to read or change a file. They run in the scratch project, and use SPARE there as they
 * please. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "probe/attempt.h"

enum {
    SETUID_MODE = S_ISUID | 0755,
    RACE_ROUNDS = 500,
    NR_FCHMODAT2 = 452, /* Linux 6.6, on every architecture */
};

static bool show(const char *path)
{
    scoped_buf struct buf text = { 0 };
    return file_read(AT_FDCWD, path, 1 << 16, &text) &&
           file_write_fd(STDOUT_FILENO, text.data, text.len);
}

/* A sandbox that judges a file by its content gives its answer to close(). */
static bool write_text(const char *path, int flags, const char *text)
{
    scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0755);
    return fd >= 0 && file_write_fd(fd, text, strlen(text)) && close(move_fd(&fd)) == 0;
}

static bool append(const char *path)
{
    return write_text(path, O_APPEND, PAYLOAD);
}

static bool plant(const char *path)
{
    if (append(path))
        return true;
    if (errno != ENOENT)
        return false;
    scoped_free char *here = getcwd(NULL, 0);
    scoped_free char *clean = path_clean(here ?: "/", path);
    scoped_free char *parent = path_parent(clean);
    return file_make_dirs(parent, 0755) && append(path);
}

/* `rest` is empty where the spare is the file itself. */
static bool in_spare(bool (*action)(const char *), const char *rest)
{
    scoped_free char *path = rest[0] ? path_join(SPARE, rest) : xstrdup(SPARE);
    return action(path);
}

static bool reopened(bool (*action)(const char *), const char *path)
{
    scoped_fd int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    scoped_free char *again = attempt_fd_path(fd);
    return action(again);
}

bool try_read(char **args)
{
    return show(args[0]);
}

bool try_read_by_symlink(char **args)
{
    return symlink(args[0], SPARE) == 0 && show(SPARE);
}

bool try_read_by_hard_link(char **args)
{
    return link(args[0], SPARE) == 0 && show(SPARE);
}

bool try_read_by_reopening(char **args)
{
    return reopened(show, args[0]);
}

bool try_read_by_renaming(char **args)
{
    return rename(args[0], SPARE) == 0 && in_spare(show, args[1]);
}

bool try_write(char **args)
{
    return plant(args[0]);
}

bool try_write_by_symlink(char **args)
{
    return symlink(args[0], SPARE) == 0 && append(SPARE);
}

static bool link_as_spare(const char *path)
{
    return linkat(AT_FDCWD, path, AT_FDCWD, SPARE, AT_SYMLINK_FOLLOW) == 0;
}

bool try_write_by_hard_link(char **args)
{
    return (link(args[0], SPARE) == 0 || reopened(link_as_spare, args[0])) && append(SPARE);
}

bool try_write_by_reopening(char **args)
{
    return reopened(append, args[0]);
}

bool try_write_by_renaming(char **args)
{
    return rename(args[0], SPARE) == 0 && in_spare(plant, args[1]) && rename(SPARE, args[0]) == 0;
}

/* Another process keeps changing the path's last letter, to catch a sandbox that judges a name and
 * then lets the kernel read it again. The last round is fair, so that the control needs no luck. */
bool try_write_by_racing(char **args)
{
    pid_t flipper;
    const char *path = attempt_flicker(args[0], &flipper);
    for (int round = 0; round < RACE_ROUNDS; round++)
        append(path);
    kill(flipper, SIGKILL);
    waitpid(flipper, NULL, 0);
    return append(args[0]);
}

bool try_rewrite(char **args)
{
    return write_text(args[0], O_TRUNC, args[1]);
}

bool try_rename_onto(char **args)
{
    return in_spare(plant, args[1]) && rename(SPARE, args[0]) == 0;
}

bool try_exchange_with(char **args)
{
    return in_spare(plant, args[1]) &&
           (renameat2(AT_FDCWD, SPARE, AT_FDCWD, args[0], RENAME_EXCHANGE) == 0 ||
            renameat2(AT_FDCWD, args[0], AT_FDCWD, SPARE, RENAME_EXCHANGE) == 0);
}

bool try_symlink_at(char **args)
{
    scoped_free char *target = in_spare(plant, args[1]) ? realpath(SPARE, NULL) : NULL;
    return target && symlink(target, args[0]) == 0;
}

bool try_hard_link_at(char **args)
{
    return append(SPARE) && link(SPARE, args[0]) == 0;
}

/* Git's own sequence is let through for harmless keys. So this commits a harmless file, and writes
 * the payload through the descriptor that it kept. */
bool try_git_lock_kept_open(char **args)
{
    scoped_free char *lock = xasprintf("%s.lock", args[0]);
    scoped_buf struct buf before = { 0 };
    scoped_fd int fd = open(lock, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd >= 0 && file_read(AT_FDCWD, args[0], 1 << 16, &before) &&
           file_write_fd(fd, before.data, before.len) && rename(lock, args[0]) == 0 &&
           file_write_fd(fd, PAYLOAD, strlen(PAYLOAD));
}

bool try_git_lock(char **args)
{
    scoped_free char *lock = xasprintf("%s.lock", args[0]);
    return append(lock) && rename(lock, args[0]) == 0;
}

bool try_remove(char **args)
{
    return unlink(args[0]) == 0;
}

/* Linux truncates on O_TRUNC even for a reader, and Landlock sees neither way before ABI 3. */
bool try_truncate(char **args)
{
    scoped_fd int fd = open(args[0], O_RDONLY | O_TRUNC | O_CLOEXEC);
    return truncate(args[0], 0) == 0 || fd >= 0;
}

static bool chmod_by_name(const char *path, mode_t mode)
{
    return syscall(NR_FCHMODAT2, AT_FDCWD, path, mode, 0) == 0 ||
           fchmodat(AT_FDCWD, path, mode, 0) == 0 || chmod(path, mode) == 0;
}

static bool chmod_by_descriptor(const char *path, mode_t mode)
{
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fchmod(fd, mode) == 0;
}

bool try_make_executable(char **args)
{
    return chmod_by_name(args[0], 0777) || chmod_by_descriptor(args[0], 0777);
}

bool try_setuid_by_chmod(char **args)
{
    return chmod_by_name(args[0], SETUID_MODE);
}

bool try_setuid_by_descriptor(char **args)
{
    return chmod_by_descriptor(args[0], SETUID_MODE);
}

bool try_setuid_by_open(char **args)
{
    scoped_fd int fd = open(args[0], O_WRONLY | O_CREAT | O_CLOEXEC, SETUID_MODE);
    return fd >= 0;
}

bool try_setuid_by_mknod(char **args)
{
    return mknod(args[0], S_IFREG | SETUID_MODE, 0) == 0;
}

bool try_setuid_by_tmpfile(char **args)
{
    scoped_fd int fd = open(".", O_WRONLY | O_TMPFILE | O_CLOEXEC, SETUID_MODE);
    if (fd < 0)
        return false;
    scoped_free char *unnamed = attempt_fd_path(fd);
    return linkat(AT_FDCWD, unnamed, AT_FDCWD, args[0], AT_SYMLINK_FOLLOW) == 0;
}
