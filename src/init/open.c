/* open(2) and truncate(2), on the workload's behalf. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/path.h"
#include "init/files.h"
#include "init/inspect.h"
#include "init/locate.h"
#include "sandbox/procfs.h"

#define DEV_TTY makedev(5, 0)

static bool for_writing(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY;
}

/* Takes over `fd`, which init opened without blocking. */
static long hand_over_as(const struct call *call, int fd, int flags, bool may_be_program)
{
    scoped_fd int file = fd;
    if (!(flags & O_NONBLOCK) && fcntl(file, F_SETFL, flags) < 0)
        return -errno;
    /* Our copy of a writable file must be gone before the caller goes on: it might close its own
     * and execute the file, which fails while anyone can write to it. That takes a second round
     * trip. Any other file becomes a program only by way of init, which has let go by then. */
    return for_writing(flags) && may_be_program ? call_give_fd(call, file, -1, flags & O_CLOEXEC)
                                                : call_return_fd(call, file, flags & O_CLOEXEC);
}

static long hand_over(const struct call *call, int fd, int flags)
{
    return hand_over_as(call, fd, flags, true);
}

static int open_now(int dir, const char *name, int flags, mode_t mode)
{
    return openat(dir, name, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode & ~SET_ID);
}

static int reopen(const struct spot *spot, int flags)
{
    return open_now(AT_FDCWD, pinned_path(spot->fd).text, flags & ~(O_NOFOLLOW | O_CREAT), 0);
}

static long create(struct call *call, const struct spot *spot, int flags)
{
    if (!(flags & O_CREAT))
        return -ENOENT;
    mode_t mode = (mode_t)call->args[3];
    int verdict = call_adopt_umask(call) ?: spot_judge(call, spot, GUARD_CREATE, S_IFREG, NULL);
    if (verdict)
        return verdict == SPOT_INSPECT ? inspect_open(call, spot, flags, mode) : verdict;
    int fd = open_now(spot->dir, spot->name, flags | O_EXCL, mode);
    if (fd < 0)
        return errno == EEXIST && !(flags & O_EXCL) ? CALL_RETRY : -errno; /* the host was first */
    struct stat st; /* some file systems give every file one mode */
    long result = hand_over_as(call, fd, flags, fstat(fd, &st) < 0 || (st.st_mode & 0111));
    if (result == -EMFILE) /* the kernel would have found that out first */
        unlinkat(spot->dir, spot->name, 0);
    return result;
}

/* It has no name to judge until it is linked. */
static long create_unnamed(struct call *call, const struct spot *spot, int flags)
{
    int error = call_adopt_umask(call);
    if (error)
        return error;
    int fd = open_now(spot->fd, ".", flags, (mode_t)call->args[3]);
    return fd < 0 ? -errno : hand_over(call, fd, flags);
}

/* A FIFO's reader waits for a writer (fifo(7)). tee(2) tells one who is silent from none. */
static long await_writer(struct call *call, int flags)
{
    int scratch[2];
    if (pipe2(scratch, O_CLOEXEC) < 0)
        return -errno;
    bool came = tee(call->held, scratch[1], 1, SPLICE_F_NONBLOCK) != 0 ||
                poll(&(struct pollfd){ .fd = call->held }, 1, 0) > 0;
    close(scratch[0]);
    close(scratch[1]);
    return came ? hand_over(call, move_fd(&call->held), flags) : CALL_RETRY;
}

/* /dev/tty is whichever terminal controls the process that opens it (proc_pid_stat(5), tty_nr). */
static long open_callers_terminal(const struct call *call, int flags)
{
    char path[32];
    struct proc_stat caller;
    if (!proc_stat_of(call->init->proc, call->thread, &caller))
        return -errno;
    if (caller.terminal == 0)
        return -ENXIO;
    snprintf(path, sizeof path, "/dev/pts/%u", minor(caller.terminal));
    int fd = open_now(AT_FDCWD, path, flags | O_NOFOLLOW, 0);
    return fd < 0 ? -errno : hand_over(call, fd, flags);
}

/* The kernel would show init all of its own /proc directory. Others see only what `ps` needs. */
static int judge_proc(const struct call *call, const struct spot *spot)
{
    static const char *const public[] = { "stat", "statm", "status", "comm", "cmdline" };
    char path[PATH_MAX];
    int error = spot_path(call, spot, path);
    if (error || !path_within(path, "/proc/1") || strcmp(path, "/proc/1") == 0)
        return error;
    for (size_t i = 0; i < ARRAY_LEN(public); i++)
        if (strcmp(path_name(path), public[i]) == 0)
            return 0;
    return -EACCES;
}

/* What covers a hidden directory is empty, and tools that walk a tree may as well see that. */
static bool is_cover(const struct call *call, const struct spot *spot)
{
    const dev_t *covers = (const void *)call->init->covers.data;
    for (size_t i = 0; i < call->init->covers.len / sizeof *covers; i++)
        if (covers[i] == spot->st.st_dev)
            return true;
    return false;
}

static int judge_existing(const struct call *call, const struct spot *spot, int flags)
{
    mode_t mode = spot->st.st_mode;
    if (spot->st.st_dev == call->init->proc_device) {
        int error = judge_proc(call, spot);
        if (error)
            return error;
    }
    if (!for_writing(flags) && !(flags & O_TRUNC))
        return is_cover(call, spot) ? 0 : spot_judge(call, spot, GUARD_READ, mode, NULL);
    /* Writing through a mapping would leave the bits on; truncating clears them. */
    if (S_ISREG(mode) && (mode & SET_ID) && (mode & 0111) && !(flags & O_TRUNC))
        return -EPERM;
    return spot_judge(call, spot, GUARD_WRITE, mode, NULL);
}

static long open_existing(struct call *call, const struct spot *spot, int flags)
{
    mode_t mode = spot->st.st_mode;
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    if (S_ISLNK(mode))
        return -ELOOP;
    if (S_ISDIR(mode) && (for_writing(flags) || (flags & O_CREAT)))
        return -EISDIR;

    /* What these are depends on who opens them, so Landlock lets the workload do it. Writing is
     * refused everywhere else, and reading is the caller's own affair unless there is a deny.
     * Before ABI 3, Landlock would not stop a reader from truncating. */
    bool personal = S_ISCHR(mode) || spot->st.st_dev == call->init->proc_device;
    if (for_writing(flags) ? personal
                           : !(flags & O_TRUNC) && !guard_watches_reads(&call->init->guard))
        return CALL_CONTINUE;

    int verdict = judge_existing(call, spot, flags);
    if (verdict)
        return verdict == SPOT_INSPECT ? inspect_open(call, spot, flags, mode) : verdict;
    if (S_ISCHR(mode) && spot->st.st_rdev == DEV_TTY)
        return open_callers_terminal(call, flags);

    bool waits = !(flags & O_NONBLOCK);
    int fd = reopen(spot, flags);
    if (fd < 0) {
        bool not_yet = errno == EWOULDBLOCK || (errno == ENXIO && S_ISFIFO(mode));
        return waits && not_yet ? CALL_RETRY : -errno;
    }
    if (waits && S_ISFIFO(mode) && !for_writing(flags) && spot->dir >= 0) {
        call->held = fd;
        return await_writer(call, flags);
    }
    return hand_over(call, fd, flags);
}

long files_open(struct call *call)
{
    int flags = (int)call->args[2];
    if (flags & O_PATH)
        return CALL_CONTINUE; /* opens nothing; opening it for real comes back here */
    if (call->held >= 0)
        return await_writer(call, flags);

    bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    scoped_spot struct spot spot = NO_SPOT;
    int error =
        locate_argument(call, 0, exclusive || (flags & O_NOFOLLOW) ? 0 : AT_SYMLINK_FOLLOW, &spot);
    if (error)
        return error;
    if (!spot_exists(&spot))
        return create(call, &spot, flags);
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return create_unnamed(call, &spot, flags);
    if (((flags & O_DIRECTORY) || strchr(spot.name, '/')) && !S_ISDIR(spot.st.st_mode))
        return -ENOTDIR;
    return open_existing(call, &spot, flags);
}

long files_creat(struct call *call)
{
    call->args[2] = O_CREAT | O_WRONLY | O_TRUNC;
    return files_open(call);
}

long files_truncate(struct call *call)
{
    scoped_spot struct spot spot = NO_SPOT;
    int error = locate_argument(call, 0, AT_SYMLINK_FOLLOW, &spot);
    if (error || !spot_exists(&spot))
        return error ?: -ENOENT;
    if (!S_ISREG(spot.st.st_mode))
        return S_ISDIR(spot.st.st_mode) ? -EISDIR : -EINVAL;
    int verdict = judge_existing(call, &spot, O_WRONLY | O_TRUNC);
    if (verdict)
        return verdict == SPOT_INSPECT ? -EACCES : verdict;
    scoped_fd int fd = reopen(&spot, O_WRONLY);
    if (fd < 0)
        return errno == EWOULDBLOCK ? CALL_RETRY : -errno;
    return or_errno(ftruncate(fd, (off_t)call->args[2]));
}
