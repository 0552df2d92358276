#include "backend/staging.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "driver/idmap.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"
#include "sandbox/view.h"

/* At the top. It stays, since nothing mounts on a cover that is unlinked. */
#define BLANK ".blank"

struct entry {
    const char *path;
    bool hidden;
    int tree;
};

uid_t staging_user(void)
{
    return geteuid() ?: HOST_ID_WORKLOAD;
}

gid_t staging_group(void)
{
    return geteuid() ? getegid() : HOST_ID_WORKLOAD;
}

static bool map_id(const char *map, unsigned inside, unsigned outside)
{
    scoped_free char *line = xasprintf("%u %u 1", inside, outside);
    return file_write(AT_FDCWD, map, 0, line, strlen(line));
}

bool staging_enter_user_namespace(uid_t user, gid_t group)
{
    uid_t user_outside = geteuid();
    gid_t group_outside = getegid();
    return unshare(CLONE_NEWUSER) == 0 &&
           file_write(AT_FDCWD, "/proc/self/setgroups", 0, "deny", strlen("deny")) &&
           map_id("/proc/self/uid_map", user, user_outside) &&
           map_id("/proc/self/gid_map", group, group_outside);
}

bool staging_unshare(struct error *err)
{
    if ((geteuid() == 0 || staging_enter_user_namespace(geteuid(), getegid())) &&
        unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0)
        return true;
    remedy_for_namespaces(err, errno);
    return false;
}

/* Without the mapping, what is only read is still there as far as anyone may read it. */
static int clone_as_owner(const char *path, enum step_kind kind, struct error *err)
{
    struct stat st;
    int id_map = lstat(path, &st) == 0 ? idmap_for_owner(st.st_uid, st.st_gid) : -1;
    int tree = id_map < 0 ? -1 : view_clone_tree(path, kind, id_map);
    if (tree < 0 && kind == STEP_READ_ONLY)
        tree = view_clone_tree(path, kind, -1);
    if (tree < 0)
        remedy_for_idmap(err, errno, path);
    return tree;
}

static bool fetch(struct entry *entry, const json_t *mount, bool map_owners, struct error *err)
{
    const char *access = json_get_string(mount, "access") ?: "";
    enum step_kind kind = strcmp(access, "read_write") == 0 ? STEP_READ_WRITE : STEP_READ_ONLY;
    *entry = (struct entry){ json_get_string(mount, "path"), strcmp(access, "hidden") == 0, -1 };
    if (!entry->path || entry->path[0] != '/' ||
        (kind == STEP_READ_ONLY && !entry->hidden && strcmp(access, "read_only") != 0))
        return fail(err, "driver_failed", "a mount needs an absolute path and a known access");
    if (entry->hidden)
        return true;
    if (map_owners && json_get_bool(mount, "as_owner"))
        return (entry->tree = clone_as_owner(entry->path, kind, err)) >= 0;
    entry->tree = view_clone_tree(entry->path, kind, -1);
    return entry->tree >= 0 || fail_errno(err, "mount_failed", "cannot share %s", entry->path);
}

/* By name each time, since the top itself may have been mounted on. */
static int open_place(const char *at, const char *path)
{
    scoped_fd int top = open(at, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return file_open_resolved(top, path, O_PATH | O_NOFOLLOW,
                              RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

/* It is only ever missing in a file system of our own: in the host's, it is what was fetched. */
static int make_place(const char *at, const char *path, bool is_directory)
{
    int place = open_place(at, path);
    if (place >= 0 || errno != ENOENT || strcmp(path, "/") == 0)
        return place;
    scoped_free char *parent_path = path_parent(path);
    scoped_fd int parent = make_place(at, parent_path, true);
    if (parent < 0 || (is_directory ? mkdirat(parent, path_name(path), 0755)
                                    : mknodat(parent, path_name(path), S_IFREG, 0)) < 0)
        return -1;
    return open_place(at, path);
}

static int make_empty_directory(void)
{
    scoped_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

static int make_empty_file(int top)
{
    if (mknodat(top, BLANK, S_IFREG | 0444, 0) < 0 && errno != EEXIST)
        return -1;
    return open_tree(top, BLANK, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

static bool attach(int tree, int place)
{
    return tree >= 0 && place >= 0 &&
           move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

/* What has just gone from the host needs no cover. */
static bool cover(struct entry *entry, const char *at, int top)
{
    struct stat st;
    scoped_fd int place = open_place(at, entry->path);
    if (place < 0 || fstat(place, &st) < 0)
        return errno == ENOENT;
    entry->tree = S_ISDIR(st.st_mode) ? make_empty_directory() : make_empty_file(top);
    return attach(entry->tree, place);
}

static bool graft(const struct entry *entry, const char *at)
{
    struct stat st;
    if (fstat(entry->tree, &st) < 0)
        return false;
    scoped_fd int place = make_place(at, entry->path, S_ISDIR(st.st_mode));
    return attach(entry->tree, place);
}

static bool seal(int tree)
{
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    return mount_setattr(tree, "", AT_EMPTY_PATH, &read_only, sizeof read_only) == 0;
}

/* Covers are sealed last: a later mount may need its place made in one. */
static bool assemble(struct entry *entries, size_t count, const char *at, struct error *err)
{
    scoped_fd int place = open(at, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd int top = make_empty_directory();
    if (!attach(top, place))
        return fail_errno(err, "mount_failed", "cannot mount on %s", at);
    for (struct entry *entry = entries; entry < entries + count; entry++)
        if (!(entry->hidden ? cover(entry, at, top) : graft(entry, at)))
            return fail_errno(err, "mount_failed", "cannot stage %s", entry->path);
    for (const struct entry *entry = entries; entry < entries + count; entry++)
        if (entry->hidden && entry->tree >= 0 && !seal(entry->tree))
            return fail_errno(err, "mount_failed", "cannot hide %s", entry->path);
    return seal(top) || fail_errno(err, "mount_failed", "cannot make %s read-only", at);
}

/* All is fetched first, or a path that holds `at` would bring the tree into itself. */
bool staging_mount(const json_t *mounts, const char *at, bool map_owners, struct error *err)
{
    size_t count = json_array_size(mounts), fetched = 0;
    scoped_free struct entry *entries = xcalloc(count, sizeof *entries);
    privilege_raise_limits();
    while (fetched < count &&
           fetch(&entries[fetched], json_array_get(mounts, fetched), map_owners, err))
        fetched++;
    mode_t mask = umask(022);
    bool staged = fetched == count && assemble(entries, count, at, err);
    umask(mask);
    while (fetched > 0)
        close_fd(&entries[--fetched].tree);
    return staged;
}
