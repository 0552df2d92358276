#include "backend/container/shares.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backend/staging.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

/* Not in the driver's directory: whoever cleared that after a crash would delete the project. */
#define STAGING "/run/%s"
#define TREE STAGING "/files"

struct share {
    const char *path;
    bool writable, hidden;
};

static struct share share_at(const json_t *mounts, size_t index)
{
    const json_t *mount = json_array_get(mounts, index);
    const char *access = json_get_string(mount, "access") ?: "";
    return (struct share){ json_get_string(mount, "path") ?: "", strcmp(access, "read_write") == 0,
                           strcmp(access, "hidden") == 0 };
}

/* The sockets of engines */

/* Resolves as much of it as exists: a socket may come later. */
static char *real_place(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || strcmp(path, "/") == 0)
        return real;
    scoped_free char *parent = path_parent(path);
    scoped_free char *real_parent = real_place(parent);
    return path_join(real_parent ?: parent, path_name(path));
}

static void add_socket(struct strv *sockets, const char *dir, const char *name)
{
    scoped_free char *path = dir && dir[0] == '/' ? path_clean(dir, name) : NULL;
    if (path)
        strv_add_owned(sockets, real_place(path) ?: xstrdup(path));
}

static void list_sockets(struct strv *ret)
{
    static const char *const names[] = { "docker.sock", "podman/podman.sock",
                                         "containerd/containerd.sock",
                                         "docker/containerd/containerd.sock" };
    static const char *const variables[] = { "DOCKER_HOST", "CONTAINER_HOST" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        add_socket(ret, "/var/run", names[i]);
        add_socket(ret, getenv("XDG_RUNTIME_DIR"), names[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        add_socket(ret, text_after(getenv(variables[i]) ?: "", "unix://"), ".");
}

/* A cover on the socket itself would not do, since the engine makes that anew when it starts. */
static const char *holder_of(const json_t *mounts, const char *socket)
{
    const char *holder = NULL;
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        struct share share = share_at(mounts, i);
        const char *below = path_below(socket, share.path);
        if (below && (below[0] || !share.hidden))
            holder = share.hidden ? NULL : share.path;
    }
    return holder;
}

bool shares_admit(const json_t *mounts, struct error *err)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *path = share_at(mounts, i).path;
        scoped_free char *clean = path_clean("/", path);
        if (strcmp(path, clean) != 0)
            return fail(err, "driver_failed", "a mount needs a clean, absolute path in UTF-8");
    }
    scoped_strv struct strv sockets = { 0 };
    list_sockets(&sockets);
    strv_foreach (socket, &sockets) {
        const char *holder = holder_of(mounts, socket);
        if (holder) {
            error_set(err, "driver_cannot_enforce",
                      "%s would bring %s, a container runtime's socket, into the container", holder,
                      socket);
            return fail_hint(err, "grant only the directories beside it that the workload needs");
        }
    }
    return true;
}

/* Mounting */

/* An engine cannot map owners on a mount, so root's tree is made here. Docker's daemon sees only
 * the host's mounts, so that is where; the directory around it keeps everybody else out. */
static bool offer_staged(const json_t *mounts, const char *container, struct binds *binds,
                         struct error *err)
{
    scoped_free char *staging = xasprintf(STAGING, container), *tree = xasprintf(TREE, container);
    if (mkdir(staging, 0700) < 0 || mkdir(tree, 0700) < 0)
        return fail_errno(err, "driver_failed", "cannot make %s", tree);
    return staging_mount(mounts, tree, true, err) && binds_add(binds, tree, SHARES_ROOT, true, err);
}

/* What has just gone from the host needs no cover, and the engine would make it again. */
static bool offer_one(struct share share, struct binds *binds, struct error *err)
{
    struct stat st;
    scoped_free char *target = path_clean(SHARES_ROOT, share.path + 1);
    if (!share.hidden)
        return binds_add(binds, share.path, target, share.writable, err);
    return lstat(share.path, &st) < 0 || binds_cover(binds, target, S_ISDIR(st.st_mode), err);
}

bool shares_offer(const json_t *mounts, const char *container, struct binds *binds,
                  struct error *err)
{
    if (geteuid() == 0)
        return offer_staged(mounts, container, binds, err);
    if (json_array_size(mounts) == 0)
        return binds_cover(binds, SHARES_ROOT, true, err);
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (!offer_one(share_at(mounts, i), binds, err))
            return false;
    return true;
}

bool shares_withdraw(const char *container, struct error *err)
{
    if (geteuid() != 0)
        return true;
    scoped_free char *staging = xasprintf(STAGING, container), *tree = xasprintf(TREE, container);
    while (umount2(tree, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        continue;
    if ((rmdir(tree) < 0 && errno != ENOENT) || (rmdir(staging) < 0 && errno != ENOENT))
        return fail_errno(err, "driver_failed", "cannot remove %s", staging);
    return true;
}

/* Checking */

static bool identify(int root, const char *path, struct stat *ret)
{
    scoped_fd int file =
        file_open_resolved(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return file >= 0 && fstat(file, ret) == 0;
}

static bool is_same_file(int host, int inside, const char *path)
{
    struct stat ours, theirs;
    return identify(host, path, &ours) && identify(inside, path, &theirs) &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

bool shares_verify(const json_t *mounts, pid_t pid, struct error *err)
{
    scoped_free char *path = xasprintf("/proc/%d/root" SHARES_ROOT, pid);
    scoped_fd int host = open("/", O_PATH | O_CLOEXEC);
    scoped_fd int inside = open(path, O_PATH | O_CLOEXEC);
    if (host < 0 || inside < 0) {
        error_set_errno(err, "driver_failed", "cannot look into the container, at %s", path);
        return fail_hint(err, "use an engine that runs its containers on this host's kernel");
    }
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        struct share share = share_at(mounts, i);
        if (is_same_file(host, inside, share.path) == share.hidden) {
            error_set(err, "driver_failed", "the engine did not mount %s as it was asked to",
                      share.path);
            return fail_hint(err, "try again; if that path is on a file system that was mounted "
                                  "lately, run `podman system migrate` first");
        }
    }
    return true;
}
