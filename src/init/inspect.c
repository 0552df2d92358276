#include "init/inspect.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/file.h"
#include "policy/gitconfig.h"

struct staged {
    int memory; /* what the workload writes to */
    ino_t inode;
    struct spot target;
};

/* One that is never closed is forgotten when its place is needed. */
struct staged_files {
    struct staged *ring[32];
    size_t next;
};

static bool read_pinned(int fd, struct buf *out)
{
    return file_read(AT_FDCWD, pinned_path(fd).text, GITCONFIG_MAX_BYTES, out);
}

static int replace(const struct spot *target, struct cursor content, mode_t mode, unsigned flags)
{
    unlinkat(target->dir, GUARD_TEMPORARY, 0);
    scoped_fd int fd =
        openat(target->dir, GUARD_TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    if (file_write_fd(fd, content.data, content.len) && fchmod(fd, mode & ACCESSPERMS) == 0 &&
        renameat2(target->dir, GUARD_TEMPORARY, target->dir, target->name, flags) == 0)
        return 0;
    int error = -errno;
    unlinkat(target->dir, GUARD_TEMPORARY, 0);
    return error;
}

static int commit(const struct call *call, int source, const struct spot *target, mode_t mode,
                  unsigned flags)
{
    char path[PATH_MAX];
    scoped_buf struct buf before = { 0 };
    scoped_buf struct buf after = { 0 };
    int error = spot_path(call, target, path);
    if (error)
        return error;
    if (!read_pinned(source, &after) || (spot_exists(target) && !read_pinned(target->fd, &before)))
        return -errno;
    scoped_free char *detail = NULL;
    if (!guard_accepts_content(&call->init->guard, path, buf_view(&before), &after, &detail))
        return (int)call_refuse(call, EACCES, "write", path, "git", detail ?: "");
    return replace(target, buf_view(&after), mode, flags);
}

long inspect_rename(const struct call *call, const struct spot *from, const struct spot *to,
                    unsigned flags)
{
    return commit(call, from->fd, to, from->st.st_mode, flags)
               ?: or_errno(unlinkat(from->dir, from->name, 0));
}

static void forget(struct staged **slot)
{
    if (*slot) {
        close((*slot)->memory);
        spot_close(&(*slot)->target);
        free(move_ptr(slot));
    }
}

static void remember(struct init *init, struct staged *staged)
{
    init->staged = init->staged ?: xnew(struct staged_files);
    struct staged **slot =
        &init->staged->ring[init->staged->next++ % ARRAY_LEN(init->staged->ring)];
    forget(slot);
    *slot = staged;
}

static long refuse(const struct call *call, const struct spot *spot, const char *why)
{
    char path[PATH_MAX];
    return spot_path(call, spot, path) ?: call_refuse(call, EACCES, "write", path, "git", why);
}

long inspect_open(const struct call *call, const struct spot *spot, int flags, mode_t mode)
{
    if (spot->dir < 0 || (spot_exists(spot) && !(flags & O_TRUNC)))
        return refuse(call, spot, "it can only be written whole");
    struct stat st;
    scoped_fd int memory = memfd_create("inspected", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    mode_t mask = spot_exists(spot) ? 0 : umask(0);
    if (memory < 0 || fstat(memory, &st) < 0 || fchmod(memory, mode & ~mask & ACCESSPERMS) < 0)
        return -errno;
    scoped_fd int occupant = call_pin_fd(call, INSPECT_FD);
    int number =
        occupant == -EBADF ? call_give_fd(call, memory, INSPECT_FD, flags & O_CLOEXEC) : -1;
    if (number < 0)
        return refuse(call, spot, "inspecting it takes descriptor 1023, so `ulimit -n` 1024");

    struct staged *staged = xnew(struct staged);
    *staged = (struct staged){ move_fd(&memory), st.st_ino, NO_SPOT };
    staged->target.dir = fcntl(spot->dir, F_DUPFD_CLOEXEC, 0);
    memcpy(staged->target.name, spot->name, sizeof spot->name);
    remember(call->init, staged);
    return number;
}

/* Much can have moved since the open, so the target is judged afresh. */
static int commit_staged(const struct call *call, struct staged *staged, mode_t mode)
{
    struct spot *target = &staged->target;
    target->fd = openat(target->dir, target->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    /* A shell closes the descriptor that it has duplicated. Better that it fail to write than
     * write into nothing. */
    fcntl(staged->memory, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW);
    int verdict =
        spot_judge(call, target, spot_exists(target) ? GUARD_WRITE : GUARD_CREATE, S_IFREG, NULL);
    return verdict < 0 ? verdict : commit(call, staged->memory, target, mode, 0);
}

long inspect_close(struct call *call)
{
    struct staged_files *files = call->init->staged;
    struct stat st;
    scoped_fd int closing = files ? call_pin_fd(call, INSPECT_FD) : -1;
    if (closing < 0 || fstat(closing, &st) < 0)
        return CALL_CONTINUE;
    for (size_t i = 0; i < ARRAY_LEN(files->ring); i++) {
        if (!files->ring[i] || files->ring[i]->inode != st.st_ino)
            continue;
        int error = commit_staged(call, files->ring[i], st.st_mode);
        forget(&files->ring[i]);
        /* A close() that reports the error cannot also close. The file left open is sealed. */
        return error ?: CALL_CONTINUE;
    }
    return CALL_CONTINUE;
}
