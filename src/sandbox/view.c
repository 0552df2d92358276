#include "sandbox/view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>

#include "base/file.h"

void buf_put_step(struct buf *out, const struct step *step)
{
    buf_put_u32(out, step->kind);
    buf_put_string(out, step->path);
    buf_put_string(out, step->text);
}

bool cursor_step(struct cursor *in, struct step *ret)
{
    uint32_t kind;
    if (!cursor_u32(in, &kind) || kind >= STEP_KINDS)
        return false;
    ret->kind = kind;
    return cursor_string(in, &ret->path) && cursor_string(in, &ret->text) && ret->path[0] == '/';
}

int view_clone_tree(const char *path, enum step_kind kind, int id_map)
{
    scoped_fd int source = file_open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (source < 0)
        return -1;
    scoped_fd int tree =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (tree < 0)
        return -1;

    /* Private, or what the host later mounts beneath it would arrive without these restrictions. */
    struct mount_attr attr = { .attr_set = MOUNT_ATTR_NOSUID, .propagation = MS_PRIVATE };
    if (kind != STEP_READ_WRITE && kind != STEP_OVERLAY)
        attr.attr_set |= MOUNT_ATTR_RDONLY;
    if (kind != STEP_DEVICE)
        attr.attr_set |= MOUNT_ATTR_NODEV;
    if (kind == STEP_DISARM)
        attr.attr_set |= MOUNT_ATTR_NOEXEC;
    if (id_map >= 0) {
        attr.attr_set |= MOUNT_ATTR_IDMAP;
        attr.userns_fd = (unsigned)id_map;
    }
    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr) < 0)
        return -1;
    return move_fd(&tree);
}
