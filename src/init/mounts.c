#include "init/mounts.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "init/graft.h"
#include "init/overlay_root.h"
#include "sandbox/privilege.h"
#include "sandbox/procfs.h"
#include "sandbox/remedy.h"
#include "sandbox/trust.h"

#define COVER "/.cover" /* exists only while a step is applied */
#define LAYER "/.layer" /* likewise */
#define DRAFT ".draft"  /* in TRUST_DIR, until it is whole */

#define GET_NAMESPACE_ID _IOR(0xb7, 5, uint64_t) /* NS_GET_MNTNS_ID */

static const char *const trust_files[] = { TRUST_BUNDLE, TRUST_ADDED, TRUST_KEYSTORE };

int mounts_new_file_system(const char *type, const char *options, unsigned attr)
{
    scoped_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    scoped_free char *copy = xstrdup(options);
    for (char *rest = copy, *value; context >= 0 && (value = strsep(&rest, ",")) && value[0];) {
        const char *key = strsep(&value, "=");
        if (fsconfig(context, FSCONFIG_SET_STRING, key, value, 0) < 0)
            return -1;
    }
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | attr);
}

bool mounts_attach(int tree, int place)
{
    return tree >= 0 && place >= 0 &&
           move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

/* Takes over `tree`. */
static bool enter_root(int tree)
{
    scoped_fd int root = tree;
    scoped_fd int old_root = open("/", O_PATH | O_CLOEXEC);
    return mounts_attach(root, old_root) && fchdir(root) == 0 &&
           syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0;
}

/* While the host's /proc is still in view. */
static bool announce_birth(struct init *init)
{
    struct proc_stat own;
    if (!proc_stat_read(AT_FDCWD, "/proc/self/stat", &own))
        return false;
    struct birth birth = { (uint64_t)own.pid, own.started };
    ioctl(init->own_mounts, GET_NAMESPACE_ID, &birth.mount_namespace);
    wire_queue(&init->driver, INIT_BORN, (struct cursor){ (char *)&birth, sizeof birth }, NULL, 0);
    wire_flush(&init->driver);
    return true;
}

bool mounts_begin(struct init *init, struct error *err)
{
    /* A namespace made with a new user namespace has only slaves of the host's mounts
     * (mount_namespaces(7)), so nothing done here propagates out. */
    init->host_mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (init->host_mounts < 0 || unshare(CLONE_NEWNS) < 0)
        return fail_errno(err, "sandbox_failed", "cannot make a mount namespace");
    init->own_mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (init->own_mounts < 0 || !announce_birth(init) ||
        !enter_root(mounts_new_file_system("tmpfs", "mode=755", MOUNT_ATTR_NODEV)))
        return fail_errno(err, "sandbox_failed", "cannot enter an empty root");
    return true;
}

/* /proc too: the kernel mounts one only where another is in full view. */
static int fetch_from_host(const struct init *init, const struct step *step)
{
    if (setns(init->host_mounts, CLONE_NEWNS) < 0)
        return -1;
    scoped_fd int tree =
        step->kind == STEP_PROC
            ? mounts_new_file_system("proc", "", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)
            : view_clone_tree(step->text, step->kind, -1);
    return setns(init->own_mounts, CLONE_NEWNS) == 0 ? move_fd(&tree) : -1;
}

static int open_place(const char *path)
{
    return file_open_resolved(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
}

/* Makes it, and its parents, if need be. That only happens in the sandbox's own file systems:
 * beneath a host's writable directory, what is to be mounted exists. */
static int make_place(const char *path, mode_t type)
{
    int place = open_place(path);
    if (place >= 0 || errno != ENOENT)
        return place;
    scoped_free char *parent_path = path_parent(path);
    scoped_fd int parent = make_place(parent_path, S_IFDIR);
    if (parent < 0 || (type == S_IFDIR ? mkdirat(parent, path_name(path), 0755)
                                       : mknodat(parent, path_name(path), S_IFREG, 0)) < 0)
        return -1;
    return open_place(path);
}

/* Takes over `tree`. */
static bool mount_at(int tree, const char *path)
{
    scoped_fd int owned = tree;
    struct stat st;
    if (owned < 0 || fstat(owned, &st) < 0)
        return false;
    scoped_fd int place = make_place(path, st.st_mode & S_IFMT);
    if (place >= 0 || errno != EROFS)
        return mounts_attach(owned, place);
    scoped_fd int graft = graft_begin(path);
    place = graft < 0 ? -1 : make_place(path, st.st_mode & S_IFMT);
    return mounts_attach(owned, place) && graft_seal(graft);
}

static bool make_entry(const struct step *step)
{
    scoped_free char *parent_path = path_parent(step->path);
    scoped_fd int parent = make_place(parent_path, S_IFDIR);
    if (parent < 0)
        return false;
    const char *name = path_name(step->path);
    if (step->kind == STEP_LINK)
        return symlinkat(step->text, parent, name) == 0 || errno == EEXIST;
    scoped_fd int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 ? errno == EEXIST : file_write_fd(fd, step->text, strlen(step->text));
}

/* Held for good, so that no other file system gets its device number if the host detaches it. */
static int make_empty_directory(struct init *init)
{
    struct stat st;
    int tree = mounts_new_file_system("tmpfs", "mode=555", MOUNT_ATTR_RDONLY);
    if (tree < 0 || fstat(tree, &st) < 0)
        return -1;
    buf_add(&init->covers, &st.st_dev, sizeof st.st_dev);
    return fcntl(tree, F_DUPFD_CLOEXEC, 0);
}

/* A file's mount would keep showing it after it has been replaced, so the cover is a link. */
static int make_store_cover(const char *name)
{
    if (strcmp(name, ".") == 0)
        return view_clone_tree(TRUST_DIR, STEP_READ_ONLY, -1);
    scoped_free char *store = path_join(TRUST_DIR, name);
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    if (symlink(store, COVER) < 0)
        return -1;
    scoped_fd int tree =
        open_tree(AT_FDCWD, COVER, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    return tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &read_only, sizeof read_only) == 0
               ? move_fd(&tree)
               : -1;
}

/* A hidden file becomes a dead socket. Git, grep and their like pass over those, where an empty
 * file might be committed in the real one's place and an unreadable one stops `git add`. */
static int make_cover(struct init *init, const struct step *step, int place)
{
    struct stat st;
    if (step->kind == STEP_FREEZE || step->kind == STEP_DISARM)
        return view_clone_tree(step->path, step->kind, -1);
    if (step->kind == STEP_STORE)
        return make_store_cover(step->text);
    if (fstat(place, &st) < 0)
        return -1;
    if (S_ISDIR(st.st_mode))
        return make_empty_directory(init);
    bool made = step->kind == STEP_HIDE
                    ? mknod(COVER, S_IFSOCK, 0) == 0
                    : file_write(AT_FDCWD, COVER, 0644, step->text, strlen(step->text));
    return made ? view_clone_tree(COVER, STEP_READ_ONLY, -1) : -1;
}

/* What has just gone from the host needs no cover: the guard holds its name. */
static bool cover(struct init *init, const struct step *step)
{
    scoped_fd int place = open_place(step->path);
    if (place < 0)
        return errno == ENOENT;
    scoped_fd int tree = make_cover(init, step, place);
    return mounts_attach(tree, place) && (unlink(COVER) == 0 || errno == ENOENT);
}

static bool place_file(const struct step *step)
{
    return file_write(AT_FDCWD, COVER, 0644, step->text, strlen(step->text)) &&
           mount_at(view_clone_tree(COVER, STEP_READ_ONLY, -1), step->path) && unlink(COVER) == 0;
}

/* Linux 6.1 takes layers only by path, and only from this namespace. No path of the host's is among
 * the options, so none needs escaping. Takes over `layer`. */
static bool mount_overlay(int layer, const char *path)
{
    static const char options[] =
        "lowerdir=.,upperdir=" LAYER "/upper,workdir=" LAYER "/work,userxattr,index=off";
    scoped_fd int lower = mount_at(layer, LAYER) ? open_place(path) : -1;
    return lower >= 0 && fchdir(lower) == 0 &&
           mount("review", ".", "overlay", MS_NOSUID | MS_NODEV, options) == 0 && chdir("/") == 0 &&
           umount2(LAYER, MNT_DETACH) == 0 && rmdir(LAYER) == 0;
}

/* Only a mount that is attached nowhere is left writable, so the workload has no path to one. */
static bool mount_trust(struct init *init, const struct step *step)
{
    if (!mount_at(mounts_new_file_system("tmpfs", "mode=755", MOUNT_ATTR_NODEV), step->path))
        return false;
    init->trust = view_clone_tree(step->path, STEP_READ_WRITE, -1);
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    if (init->trust < 0 || mount_setattr(AT_FDCWD, step->path, 0, &read_only, sizeof read_only) < 0)
        return false;
    init_tell(init, INIT_WANT_TRUST, (struct cursor){ step->text, strlen(step->text) + 1 }, -1);
    init->trust_awaited = true;
    return true;
}

bool mounts_fill_trust(struct init *init, struct cursor body, struct error *err)
{
    init->trust_awaited = false;
    for (size_t i = 0; i < ARRAY_LEN(trust_files); i++) {
        uint32_t len;
        struct cursor content;
        if (!cursor_u32(&body, &len) || !cursor_slice(&body, len, &content))
            return fail(err, "internal", "init got malformed certificates from its supervisor");
        if (!file_write(init->trust, DRAFT, 0644, content.data, content.len) ||
            renameat(init->trust, DRAFT, init->trust, trust_files[i]) < 0)
            return fail_errno(err, "sandbox_failed", "cannot put certificates into the sandbox");
    }
    return true;
}

/* Takes over `tree`. */
static bool enter_image(int tree)
{
    scoped_fd int image = tree;
    return image >= 0 && enter_root(overlay_root_make(image));
}

static bool apply(struct init *init, const struct step *step, int given)
{
    switch (step->kind) {
    case STEP_TMPFS:
        return mount_at(mounts_new_file_system("tmpfs", step->text, MOUNT_ATTR_NODEV), step->path);
    case STEP_DEVPTS:
        return mount_at(mounts_new_file_system("devpts", "ptmxmode=666", MOUNT_ATTR_NOEXEC),
                        step->path);
    case STEP_LINK:
    case STEP_SEED:
        return make_entry(step);
    case STEP_PLACE:
        return place_file(step);
    case STEP_IMAGE:
        return enter_image(given >= 0 ? given : fetch_from_host(init, step));
    case STEP_OVERLAY:
        return mount_overlay(given >= 0 ? given : fetch_from_host(init, step), step->path);
    case STEP_TRUST:
        return mount_trust(init, step);
    case STEP_FREEZE:
    case STEP_DISARM:
    case STEP_HIDE:
    case STEP_FILE:
    case STEP_STORE:
        return cover(init, step);
    default:
        return mount_at(given >= 0 ? given : fetch_from_host(init, step), step->path);
    }
}

static bool hold_proc(struct init *init, const char *path)
{
    struct stat st;
    init->proc = open_place(path);
    if (init->proc < 0 || fstat(init->proc, &st) < 0)
        return false;
    init->proc_device = st.st_dev;
    return true;
}

bool mounts_apply(struct init *init, const struct step *step, int given, struct error *err)
{
    if (apply(init, step, given) && (step->kind != STEP_PROC || hold_proc(init, step->path)))
        return true;
    if (step->kind == STEP_PROC) {
        remedy_for_proc(err, errno);
        return false;
    }
    if (step->kind == STEP_IMAGE) {
        error_set_errno(err, "mount_failed", "cannot make an overlay of %s", step->text);
        return fail_hint(err,
                         "an image needs overlayfs, and Cordon's state on a local file system");
    }
    if (step->kind == STEP_OVERLAY) {
        error_set_errno(err, "review_unsupported", "cannot mount an overlay on %s", step->path);
        return fail_hint(err,
                         "load the `overlay` module, and check that nothing is mounted beneath "
                         "that directory; `dmesg` has the kernel's reason");
    }
    error_set_errno(err, "mount_failed", "cannot put %s into the sandbox", step->path);
    return fail_hint(err, "check that you can reach that path, or take it out of the policy");
}

bool mounts_seal(struct init *init, struct error *err)
{
    /* Tracing rights are what let init read the calls of a process that is not dumpable. */
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    close_fd(&init->own_mounts);
    if (mount_setattr(AT_FDCWD, "/", 0, &read_only, sizeof read_only) < 0 ||
        !privilege_keep_only(1U << CAP_SYS_PTRACE))
        return fail_errno(err, "sandbox_failed", "cannot seal the sandbox");
    return true;
}
