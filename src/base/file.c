#include "base/file.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/path.h"

bool file_read_fd(int fd, size_t limit, struct buf *out)
{
    for (size_t total = 0;;) {
        size_t room = total + 2048;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, room), room));
        if (got <= 0)
            return got == 0;
        buf_commit(out, (size_t)got);
        total += (size_t)got;
        if (total > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

bool file_read(int dir, const char *path, size_t limit, struct buf *out)
{
    struct stat st;
    scoped_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    if (!S_ISREG(st.st_mode)) {
        errno = S_ISDIR(st.st_mode) ? EISDIR : EINVAL;
        return false;
    }
    return file_read_fd(fd, limit, out);
}

bool file_write_fd(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t wrote = write(fd, (const char *)data + done, len - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool file_write(int dir, const char *path, mode_t mode, const void *data, size_t len)
{
    scoped_fd int fd =
        openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    return fd >= 0 && file_write_fd(fd, data, len);
}

int file_open_resolved(int dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve };
    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

bool file_make_dirs(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !strchr(path, '/'))
        return false;
    scoped_free char *parent = path_parent(path);
    return file_make_dirs(parent, mode) && (mkdir(path, mode) == 0 || errno == EEXIST);
}

void file_list_names(const char *path, struct strv *ret)
{
    scoped_entries DIR *entries = opendir(path);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = entries_next(entries));)
        strv_add(ret, entry->d_name);
    strv_sort_unique(ret);
}

static bool remove_entry(const FTSENT *entry)
{
    switch (entry->fts_info) {
    case FTS_D: /* Go's module cache, for one, is made of read-only directories. */
        return (entry->fts_statp->st_mode & S_IRWXU) == S_IRWXU ||
               chmod(entry->fts_accpath, S_IRWXU) == 0;
    case FTS_DP:
    case FTS_DNR:
        return rmdir(entry->fts_accpath) == 0;
    default:
        return unlink(entry->fts_accpath) == 0 || errno == ENOENT;
    }
}

static bool move_to_top(const FTSENT *entry, int top)
{
    static unsigned serial;
    for (;;) {
        char name[32];
        snprintf(name, sizeof name, "deep-%u", serial++);
        if (renameat(AT_FDCWD, entry->fts_accpath, top, name) == 0)
            return true;
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
            return false;
    }
}

/* fts gives up on a path of 64 KiB, so what lies too deep is moved up, for another pass. */
static bool remove_once(const char *path, bool *ret_again)
{
    scoped_fd int top = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    FTS *walk = fts_open((char *const[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_XDEV, NULL);
    *ret_again = false;
    if (!walk)
        return false;
    int cause = 0;
    for (FTSENT *entry; errno = 0, (entry = fts_read(walk));) {
        if (!remove_entry(entry)) {
            cause = errno;
        } else if (entry->fts_info == FTS_D && entry->fts_pathlen > 2 * PATH_MAX) {
            *ret_again |= move_to_top(entry, top);
            fts_set(walk, entry, FTS_SKIP);
        }
    }
    cause = errno ?: cause;
    fts_close(walk);
    errno = cause;
    return cause == 0;
}

bool file_remove_tree(const char *path)
{
    bool removed, again;
    do
        removed = remove_once(path, &again);
    while (again);
    return removed;
}

char *file_find_program(const char *name, const char *directories)
{
    scoped_free char *copy = xstrdup(directories);
    for (char *rest = copy, *dir; (dir = strsep(&rest, ":"));) {
        scoped_free char *path = path_join(dir, name);
        if (dir[0] == '/' && access(path, X_OK) == 0)
            return move_ptr(&path);
    }
    return NULL;
}

char *file_sibling_program(const char *name)
{
    char self[PATH_MAX];
    ssize_t len = readlink("/proc/self/exe", self, sizeof self - 1);
    if (len < 0)
        return NULL;
    self[len] = '\0';
    scoped_free char *dir = path_parent(self);
    return path_join(dir, name);
}
