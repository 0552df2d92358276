/* The calls that add, move or remove a name, or change a mode, on the workload's behalf. */
#include "init/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "init/inspect.h"
#include "init/known.h"
#include "init/locate.h"

/* Only open and rename bring content to inspect. */
static int judge(const struct call *call, const struct spot *spot, enum guard_action action,
                 mode_t type, const char *other)
{
    int verdict = spot_judge(call, spot, action, type, other);
    return verdict == SPOT_INSPECT ? -EACCES : verdict;
}

static int locate_absent(const struct call *call, size_t first, struct spot *ret)
{
    return locate_argument(call, first, 0, ret) ?: spot_exists(ret) ? -EEXIST : 0;
}

static int locate_present(const struct call *call, size_t first, int flags, struct spot *ret)
{
    return locate_argument(call, first, flags, ret) ?: spot_exists(ret) ? 0 : -ENOENT;
}

long files_mkdir(struct call *call)
{
    scoped_spot struct spot spot = NO_SPOT;
    int error = locate_absent(call, 0, &spot)
                    ?: judge(call, &spot, GUARD_CREATE, S_IFDIR, NULL) ?: call_adopt_umask(call);
    return error ?: or_errno(mkdirat(spot.dir, spot.name, (mode_t)call->args[2]));
}

long files_mknod(struct call *call)
{
    mode_t type = (call->args[2] & S_IFMT) ?: S_IFREG;
    mode_t mode = call->args[2] & ALLPERMS & ~SET_ID;
    if (type == S_IFCHR || type == S_IFBLK)
        return -EPERM;
    scoped_spot struct spot spot = NO_SPOT;
    int error = locate_absent(call, 0, &spot)
                    ?: judge(call, &spot, GUARD_CREATE, type, NULL) ?: call_adopt_umask(call);
    return error ?: or_errno(mknodat(spot.dir, spot.name, type | mode, 0));
}

long files_symlink(struct call *call)
{
    char target[PATH_MAX];
    scoped_spot struct spot spot = NO_SPOT;
    int error = call_read_path(call, call->args[0], target)
                    ?: locate_absent(call, 1, &spot)
                           ?: judge(call, &spot, GUARD_CREATE, S_IFLNK, target);
    return error ?: or_errno(symlinkat(target, spot.dir, spot.name));
}

long files_link(struct call *call)
{
    int flags = (int)call->args[4];
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    scoped_spot struct spot from = NO_SPOT;
    scoped_spot struct spot to = NO_SPOT;
    int error = locate_present(call, 0, flags, &from) ?: locate_absent(call, 2, &to);
    if (error)
        return error;
    known_learn(call->init->known, call, &from);
    /* Programs fall back to copying on EXDEV, and that is no refusal worth a record. */
    struct statx a, b;
    if (statx(from.fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &a) < 0 ||
        statx(to.dir, "", AT_EMPTY_PATH, STATX_MNT_ID, &b) < 0 || a.stx_mnt_id != b.stx_mnt_id)
        return -EXDEV;
    error = judge(call, &from, GUARD_LINK_FROM, from.st.st_mode, NULL)
                ?: judge(call, &to, GUARD_LINK_TO, from.st.st_mode, NULL);
    return error
               ?: or_errno(linkat(AT_FDCWD, pinned_path(from.fd).text, to.dir, to.name,
                                  AT_SYMLINK_FOLLOW));
}

long files_unlink(struct call *call)
{
    scoped_spot struct spot spot = NO_SPOT;
    int error = locate_present(call, 0, 0, &spot)
                    ?: judge(call, &spot, GUARD_DELETE, spot.st.st_mode, NULL);
    /* Unpinned first, or NFS would keep the file under another name until we let go. */
    close_fd(&spot.fd);
    return error ?: or_errno(unlinkat(spot.dir, spot.name, (int)call->args[2]));
}

long files_rmdir(struct call *call)
{
    call->args[2] = AT_REMOVEDIR;
    return files_unlink(call);
}

static int judge_move(const struct call *call, const struct spot *from, const struct spot *to)
{
    char source[PATH_MAX];
    return spot_path(call, from, source)
               ?: judge(call, from, GUARD_MOVE_FROM, from->st.st_mode, NULL)
                      ?: spot_judge(call, to, GUARD_MOVE_TO, from->st.st_mode, source);
}

long files_rename(struct call *call)
{
    unsigned flags = (unsigned)call->args[4];
    if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    scoped_spot struct spot from = NO_SPOT;
    scoped_spot struct spot to = NO_SPOT;
    int error = locate_present(call, 0, 0, &from) ?: locate_argument(call, 2, 0, &to);
    if (error)
        return error;
    if ((flags & RENAME_EXCHANGE) && !spot_exists(&to))
        return -ENOENT;

    known_learn(call->init->known, call, &from);
    int verdict = judge_move(call, &from, &to);
    if (flags & RENAME_EXCHANGE)
        verdict = verdict ?: judge_move(call, &to, &from);
    if (verdict == SPOT_INSPECT)
        return flags & RENAME_EXCHANGE ? -EACCES : inspect_rename(call, &from, &to, flags);
    close_fd(&to.fd); /* as in files_unlink */
    return verdict ?: or_errno(renameat2(from.dir, from.name, to.dir, to.name, flags));
}

/* On a directory, the set-id bits mean something else. */
static long change_mode(const struct call *call, const struct spot *spot, mode_t mode)
{
    char path[PATH_MAX];
    if ((mode & SET_ID) && !S_ISDIR(spot->st.st_mode))
        return spot_path(call, spot, path) ?: call_refuse(call, EPERM, "chmod", path, "setid", "");
    if (S_ISLNK(spot->st.st_mode))
        return -EOPNOTSUPP;
    return judge(call, spot, GUARD_CHANGE_MODE, spot->st.st_mode, NULL)
               ?: or_errno(chmod(pinned_path(spot->fd).text, mode));
}

static int locate_descriptor(const struct call *call, struct spot *ret)
{
    int fd = (int)call->args[0];
    int error = fd < 0 ? -EBADF : locate(call, fd, (char[]){ "" }, AT_EMPTY_PATH, ret);
    return error ?: fcntl(ret->fd, F_GETFL) & O_PATH ? -EBADF : 0;
}

long files_chmod(struct call *call)
{
    int given = (int)call->args[3];
    int flags = (given & AT_EMPTY_PATH) | (given & AT_SYMLINK_NOFOLLOW ? 0 : AT_SYMLINK_FOLLOW);
    scoped_spot struct spot spot = NO_SPOT;
    return locate_present(call, 0, flags, &spot) ?: change_mode(call, &spot, (mode_t)call->args[2]);
}

long files_fchmod(struct call *call)
{
    scoped_spot struct spot spot = NO_SPOT;
    return locate_descriptor(call, &spot) ?: change_mode(call, &spot, (mode_t)call->args[1]);
}

/* An access control list is an attribute, and changes the mode. */
static long set_attribute(const struct call *call, const struct spot *spot)
{
    char name[PATH_MAX];
    size_t size = call->args[4];
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;
    scoped_free char *value = xcalloc(size, 1);
    int error =
        call_read_path(call, call->args[2], name) ?: call_read(call, call->args[3], value, size);
    return error ?: judge(call, spot, GUARD_CHANGE_MODE, spot->st.st_mode, NULL)
               ?: or_errno(setxattr(pinned_path(spot->fd).text, name, value, size, (int)call->args[5]));
}

static long remove_attribute(const struct call *call, const struct spot *spot)
{
    char name[PATH_MAX];
    return call_read_path(call, call->args[2], name) ?: judge(call, spot, GUARD_CHANGE_MODE, spot->st.st_mode, NULL)
        ?: or_errno(removexattr(pinned_path(spot->fd).text, name));
}

/* The three forms of each call: by path, by path without following, and by descriptor. */
static int locate_subject(const struct call *call, struct spot *ret)
{
    if (call->args[1] == 0 && (int)call->args[0] != AT_FDCWD)
        return locate_descriptor(call, ret);
    return locate_present(call, 0, (int)call->args[6], ret);
}

long files_setxattr(struct call *call)
{
    scoped_spot struct spot spot = NO_SPOT;
    return locate_subject(call, &spot) ?: set_attribute(call, &spot);
}

long files_removexattr(struct call *call)
{
    scoped_spot struct spot spot = NO_SPOT;
    return locate_subject(call, &spot) ?: remove_attribute(call, &spot);
}
