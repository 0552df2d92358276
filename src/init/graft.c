#include "init/graft.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "init/mounts.h"

enum {
    MAX_COPIED = 1 << 20,
};

static int open_deepest(const char *path)
{
    scoped_free char *parent = path_parent(path);
    int dir = file_open_resolved(AT_FDCWD, parent, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    return dir < 0 && errno == ENOENT ? open_deepest(parent) : dir;
}

/* The kernel mounts no file that has lost its name, as those have that cover /etc/hosts and what is
 * hidden. */
static bool copy_cover(int from, int to, const char *name, mode_t mode)
{
    scoped_buf struct buf text = { 0 };
    if (!S_ISREG(mode))
        return mknodat(to, name, S_IFSOCK, 0) == 0;
    return file_read(from, name, MAX_COPIED, &text) &&
           file_write(to, name, mode & ACCESSPERMS, text.data, text.len);
}

static bool bring_over(int from, int to, const char *name)
{
    struct stat st;
    char target[PATH_MAX] = "";
    if (readlinkat(from, name, target, sizeof target - 1) > 0)
        return symlinkat(target, to, name) == 0;
    scoped_fd int tree = open_tree(
        from, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
    if (tree < 0 || fstat(tree, &st) < 0)
        return errno == ENOENT;
    if (st.st_nlink == 0 && !S_ISDIR(st.st_mode))
        return copy_cover(from, to, name, st.st_mode);
    return (S_ISDIR(st.st_mode) ? mkdirat(to, name, 0755) : mknodat(to, name, S_IFREG, 0)) == 0 &&
           move_mount(tree, "", to, name, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

int graft_begin(const char *path)
{
    scoped_fd int old = open_deepest(path);
    scoped_fd int graft = mounts_new_file_system("tmpfs", "mode=755", MOUNT_ATTR_NODEV);
    scoped_entries DIR *entries = mounts_attach(graft, old) ? entries_of(move_fd(&old)) : NULL;
    if (!entries)
        return -1;
    for (const struct dirent *entry; (entry = entries_next(entries));)
        if (!bring_over(dirfd(entries), graft, entry->d_name))
            return -1;
    return move_fd(&graft);
}

bool graft_seal(int graft)
{
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    return mount_setattr(graft, "", AT_EMPTY_PATH, &read_only, sizeof read_only) == 0;
}
