#include "init/locate.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/guard_zones.h"

enum {
    MAX_LINKS = 40,  /* as in the kernel */
    MAX_DEPTH = 512, /* components after a link, all links together */
};

struct walk {
    const struct call *call;
    unsigned links, depth;
    bool through_proc;
};

static int walk_path(struct walk *walk, int start, char *path, bool follow, struct spot *ret);

void spot_close(struct spot *spot)
{
    close_fd(&spot->dir);
    close_fd(&spot->fd);
}

struct pinned_path pinned_path(int fd)
{
    struct pinned_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static bool is_same_file(int fd, const char *path, int flags)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && fstatat(AT_FDCWD, path, &named, flags) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* The kernel marks a name that has been unlinked, in a way that a name can imitate. Such a file is
 * judged by the name it had: it may be one that the host has just replaced. */
static int real_path(const struct call *call, int fd, char ret[PATH_MAX])
{
    static const char gone[] = " (deleted)";
    char link[32];
    snprintf(link, sizeof link, "1/fd/%d", fd);
    ssize_t len = readlinkat(call->init->proc, link, ret, PATH_MAX - 1);
    if (len < 0)
        return -errno;
    ret[len] = '\0';
    if (text_ends_with(ret, gone) && !is_same_file(fd, ret, AT_SYMLINK_NOFOLLOW))
        ret[(size_t)len - strlen(gone)] = '\0';
    return 0;
}

/* The kernel resolves whatever has no link in it; the rest goes a component at a time. */
static int walk_to_dir(struct walk *walk, int start, char *path)
{
    int dir = file_open_resolved(start, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (dir >= 0 || errno != ELOOP)
        return (int)or_errno(dir);
    scoped_spot struct spot spot = NO_SPOT;
    int error = walk_path(walk, start, path, true, &spot);
    if (error)
        return error;
    return !spot_exists(&spot) ? -ENOENT : !S_ISDIR(spot.st.st_mode) ? -ENOTDIR : move_fd(&spot.fd);
}

static int pin(struct spot *spot, const char *name, int flags)
{
    spot->fd = openat(spot->dir, name, O_PATH | O_CLOEXEC | flags);
    if (spot->fd < 0)
        return errno == ENOENT ? 0 : -errno;
    return (int)or_errno(fstat(spot->fd, &spot->st));
}

/* The links in a process's directory lead to an open file, not to a path. Init's own are open to
 * init alone, so it must not follow them for anyone else. */
static int follow_process_link(struct spot *spot, const char *dir_path, const char *name)
{
    if (path_within(dir_path, "/proc/1"))
        return -EACCES;
    close_fd(&spot->fd);
    int error = pin(spot, name, 0);
    close_fd(&spot->dir);
    if (error || !spot_exists(spot))
        return error ?: -ENOENT;
    /* Init's helpers run its program, which is the host's file. */
    return strcmp(name, "exe") == 0 && is_same_file(spot->fd, "/proc/1/exe", 0) ? -EACCES : 0;
}

static int follow_link(struct walk *walk, struct spot *spot, const char *name, bool slash)
{
    if (++walk->links > MAX_LINKS)
        return -ELOOP;
    scoped_free char *text = xcalloc(PATH_MAX + 2, 1);
    const struct call *call = walk->call;
    bool in_proc = spot->st.st_dev == call->init->proc_device;
    walk->through_proc |= in_proc;

    if (in_proc && (strcmp(name, "self") == 0 || strcmp(name, "thread-self") == 0)) {
        int64_t process = thread_status(call->init, call->thread, "Tgid", 10);
        snprintf(text, PATH_MAX, name[0] == 's' ? "%d" : "%d/task/%d", (int)process, call->thread);
    } else {
        int error = in_proc ? real_path(call, spot->dir, text) : 0;
        if (error || (in_proc && strcmp(text, "/proc") != 0))
            return error ?: follow_process_link(spot, text, name);
        ssize_t len = readlinkat(spot->fd, "", text, PATH_MAX);
        if (len < 0)
            return -errno;
        stpcpy(text + len, slash ? "/" : "");
    }
    scoped_fd int from = move_fd(&spot->dir);
    close_fd(&spot->fd);
    return walk_path(walk, from, text, true, spot);
}

/* Cuts `path` up as it goes. */
static int walk_path(struct walk *walk, int start, char *path, bool follow, struct spot *ret)
{
    if (++walk->depth > MAX_DEPTH)
        return -ELOOP;
    size_t len = strlen(path);
    bool slash = false;
    for (; len > 1 && path[len - 1] == '/'; slash = true)
        path[--len] = '\0';

    char *last = strrchr(path, '/');
    const char *name = !last ? path : last[1] ? last + 1 : ".";
    if (strlen(name) > NAME_MAX)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(ret->name, name), slash ? "/" : "");
    if (last)
        *last = '\0';

    int dir = walk_to_dir(walk, start,
                          !last          ? (char[]){ "." }
                          : last == path ? (char[]){ "/" }
                                         : path);
    if (dir < 0)
        return dir;
    ret->dir = dir;
    int error = pin(ret, name, O_NOFOLLOW);
    if (error || !follow || !spot_exists(ret))
        return error;
    if (S_ISLNK(ret->st.st_mode))
        return follow_link(walk, ret, name, slash);
    return slash && !S_ISDIR(ret->st.st_mode) ? -ENOTDIR : 0;
}

int locate_from(const struct call *call, int start, char *path, int flags, struct spot *ret)
{
    struct walk walk = { .call = call };
    int error = walk_path(&walk, start, path, flags & AT_SYMLINK_FOLLOW, ret);
    ret->through_proc = walk.through_proc;
    return error;
}

int locate(const struct call *call, int dir, char *path, int flags, struct spot *ret)
{
    if (!path[0] && !(flags & AT_EMPTY_PATH))
        return -ENOENT;
    scoped_fd int start = path[0] == '/' ? AT_FDCWD : call_pin_fd(call, dir);
    if (path[0] != '/' && start < 0)
        return start;
    if (!path[0]) {
        ret->fd = move_fd(&start);
        return (int)or_errno(fstat(ret->fd, &ret->st));
    }
    return locate_from(call, start, path, flags, ret);
}

int locate_argument(const struct call *call, size_t first, int flags, struct spot *ret)
{
    char path[PATH_MAX];
    return call_read_path(call, call->args[first + 1], path)
               ?: locate(call, (int)call->args[first], path, flags, ret);
}

int spot_path(const struct call *call, const struct spot *spot, char ret[PATH_MAX])
{
    int error = real_path(call, spot_exists(spot) ? spot->fd : spot->dir, ret);
    if (error || spot_exists(spot))
        return error;
    size_t used = strcmp(ret, "/") == 0 ? 0 : strlen(ret), room = PATH_MAX - used;
    int len = snprintf(ret + used, room, "/%.*s", (int)strcspn(spot->name, "/"), spot->name);
    return (size_t)len < room ? 0 : -ENAMETOOLONG;
}

/* Programs try their luck in /usr all the time. What they could not have done outside either is no
 * refusal of ours. access(2) reports a lack of permission before a read-only mount. */
static bool lacks_permission(const struct spot *spot, enum guard_action action)
{
    int fd = action == GUARD_WRITE || spot->dir < 0 ? spot->fd : spot->dir;
    return access(pinned_path(fd).text, W_OK) < 0 && errno == EACCES;
}

/* A setup whose work is in the home must run again for another home. Caches are no such work. */
static void watch_home(struct init *init, const char *path)
{
    const char *home = init->guard.home, *zone = guard_zone_path(&init->guard, path);
    const char *inside = zone && strcmp(zone, home) == 0 ? path_below(path, home) : NULL;
    if (inside && !path_within(inside, ".cache") && !path_within(inside, ".npm"))
        init->home_watched = false;
}

int spot_judge(const struct call *call, const struct spot *spot, enum guard_action action,
               mode_t type, const char *other)
{
    static const char *const operations[] = {
        [GUARD_READ] = "read",         [GUARD_WRITE] = "write",      [GUARD_CREATE] = "create",
        [GUARD_DELETE] = "delete",     [GUARD_MOVE_FROM] = "rename", [GUARD_MOVE_TO] = "rename",
        [GUARD_CHANGE_MODE] = "chmod", [GUARD_LINK_FROM] = "write",  [GUARD_LINK_TO] = "create",
    };
    char path[PATH_MAX];
    int error = spot_path(call, spot, path);
    if (error || path[0] != '/')
        return error;

    const char *rule;
    struct guard_request request = { action, path, type & S_IFMT, other };
    enum guard_verdict verdict = guard_judge(&call->init->guard, &request, &rule);
    if (call->init->home_watched && verdict == GUARD_ALLOW && action != GUARD_READ)
        watch_home(call->init, path);
    if (verdict == GUARD_ALLOW || verdict == GUARD_INSPECT)
        return verdict == GUARD_INSPECT ? SPOT_INSPECT : 0;
    bool read_only = strcmp(rule, "read_only") == 0;
    if (read_only && lacks_permission(spot, action))
        return -EACCES;
    return (int)call_refuse(call, read_only ? EROFS : EACCES, operations[action], path, rule,
                            verdict == GUARD_REFUSE_PARENT ? "this directory leads to such a path"
                                                           : "");
}
