/* The rules are those of the kernel's Documentation/admin-guide/cgroup-v2.rst and cgroups(7). */
#include "driver/hierarchy.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define LEAF "cordon.leaf" /* holds the processes of a group that has come to have children */

enum {
    MAX_FILE = 16 << 20,
    VACATE_ROUNDS = 16, /* a process may fork while it is being moved */
};

char *cgroup_read(const char *group, const char *file)
{
    scoped_buf struct buf text = { 0 };
    scoped_free char *path = path_join(group, file);
    return file_read(AT_FDCWD, path, MAX_FILE, &text) ? buf_take(&text) : NULL;
}

bool cgroup_write(const char *group, const char *file, const char *text)
{
    scoped_free char *path = path_join(group, file);
    scoped_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_fd(fd, text, strlen(text));
}

static bool lists(const char *list, const char *word)
{
    for (size_t len; list && *list; list += len + (list[len] != '\0')) {
        len = strcspn(list, ", \n");
        if (len == strlen(word) && memcmp(list, word, len) == 0)
            return true;
    }
    return false;
}

static bool has_systemd(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

static bool hint_at_delegation(struct error *err)
{
    if (has_systemd())
        return fail_hint(err, "run `cordon node stop`, and try again from a login session, where "
                              "`busctl --user` works and cgroup v2 is in use; or run as root");
    return fail_hint(err, "run `cordon node stop`, and try again as root, or from a cgroup that "
                          "is delegated to you; a container must mount /sys/fs/cgroup writable");
}

bool hierarchy_refuse(const char *controller, const char *path, struct error *err)
{
    error_set_errno(err, "limit_unavailable", "cannot enforce the %s limit in %s", controller,
                    path);
    return hint_at_delegation(err);
}

/* Each line is ID:CONTROLLERS:PATH. v2's lists none, and has whatever no other has. */
static char *own_group(const char *controller, bool *ret_unified)
{
    scoped_free char *text = cgroup_read("/proc/self", "cgroup");
    const char *found = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (lists(controllers, controller) || (!found && !controllers[0]))) {
            found = line;
            *ret_unified = !controllers[0];
        }
    }
    return found ? xstrdup(found) : NULL;
}

/* The table writes white space and backslashes in octal. */
static char *next_field(char **line)
{
    char *field = strsep(line, " "), *out = field;
    for (const char *in = field; in && *in; in++) {
        bool escaped = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(escaped ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += escaped ? 3 : 0;
    }
    if (out)
        *out = '\0';
    return field ?: "";
}

/* proc_pid_mountinfo(5). A container may have only a part of the hierarchy mounted. Of several
 * the shortest path counts, since an outpost also has what is granted, beneath its --files. */
static void find_mount(const char *controller, const char *group, struct hierarchy *hierarchy)
{
    scoped_free char *text = cgroup_read("/proc/self", "mountinfo");
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *type = strstr(line, hierarchy->unified ? " - cgroup2 " : " - cgroup ");
        if (!type || (!hierarchy->unified && !lists(strrchr(type, ' '), controller)))
            continue;
        for (int i = 0; i < 3; i++)
            next_field(&line);
        const char *below = path_below(group, next_field(&line));
        const char *mount = next_field(&line);
        if (below && !text_after(below, "..") &&
            (!hierarchy->mount || strlen(mount) < strlen(hierarchy->mount))) {
            hierarchy_free(hierarchy);
            hierarchy->mount = xstrdup(mount);
            hierarchy->home = path_clean(hierarchy->mount, below);
        }
    }
}

/* A group has one writer, and that is systemd unless it has said otherwise. */
static bool is_ours_to_divide(const char *group)
{
    return !has_systemd() || text_after(path_name(group), NODE_SCOPE_PREFIX) ||
           getxattr(group, "user.delegate", NULL, 0) > 0 ||
           getxattr(group, "trusted.delegate", NULL, 0) > 0;
}

/* The group's limits go on applying to what is moved, since the leaf is beneath it. */
static bool vacate(const char *group)
{
    scoped_free char *leaf = path_join(group, LEAF);
    scoped_free char *pids = cgroup_read(group, "cgroup.procs");
    if (!pids || (mkdir(leaf, 0755) < 0 && errno != EEXIST) || chmod(leaf, 0755) < 0)
        return false;
    for (char *rest = pids, *pid; (pid = strsep(&rest, "\n")) && pid[0];)
        if (!cgroup_write(leaf, "cgroup.procs", pid) && errno != ESRCH)
            return false;
    return true;
}

/* Only the root may both hold processes and hand controllers down; it alone has no cgroup.type.
 * The kernel would let `cpu` and `pids` pass, but then takes the group for a tree of threads. */
static bool hand_down(const char *controller, const char *group)
{
    scoped_free char *handed = cgroup_read(group, "cgroup.subtree_control");
    scoped_free char *type = cgroup_read(group, "cgroup.type");
    scoped_free char *change = xasprintf("+%s", controller);
    if (lists(handed, controller))
        return true;
    for (int round = 0; type && round < VACATE_ROUNDS; round++) {
        scoped_free char *pids = cgroup_read(group, "cgroup.procs");
        if (pids && !pids[0])
            break;
        if (!vacate(group))
            return false;
    }
    return cgroup_write(group, "cgroup.subtree_control", change);
}

static bool prepare_unified(const char *controller, struct hierarchy *hierarchy, struct error *err)
{
    const char *home = hierarchy->home;
    if (!is_ours_to_divide(home)) {
        error_set(err, "limit_unavailable",
                  "cannot enforce the %s limit: systemd has not delegated %s", controller, home);
        return hint_at_delegation(err);
    }
    scoped_free char *offered = cgroup_read(home, "cgroup.controllers");
    if (lists(offered, controller))
        return hand_down(controller, home) || hierarchy_refuse(controller, home, err);
    error_set(err, "limit_unavailable", "cannot enforce the %s limit: %s has no such controller",
              controller, home);
    if (has_systemd() && geteuid() != 0)
        return fail_hint(err, "run `sudo systemctl edit user@.service`, add `Delegate=cpu memory "
                              "pids` under [Service], and log in again");
    return fail_hint(err, "add +%s to cgroup.subtree_control in each group above it", controller);
}

static bool locate(const char *controller, struct hierarchy *ret)
{
    scoped_free char *group = own_group(controller, &ret->unified);
    if (group)
        find_mount(controller, group, ret);
    if (ret->home && ret->unified && strcmp(path_name(ret->home), LEAF) == 0)
        *strrchr(ret->home, '/') = '\0';
    return ret->home;
}

bool hierarchy_offers(const char *controller)
{
    scoped(hierarchy_free) struct hierarchy found = { 0 };
    if (!locate(controller, &found) || access(found.home, W_OK) < 0)
        return false;
    scoped_free char *offered = cgroup_read(found.home, "cgroup.controllers");
    return !found.unified || (is_ours_to_divide(found.home) && lists(offered, controller));
}

bool hierarchy_prepare(const char *controller, struct hierarchy *ret, struct error *err)
{
    if (locate(controller, ret))
        return !ret->unified || prepare_unified(controller, ret, err);
    error_set(err, "limit_unavailable",
              "cannot enforce the %s limit: no cgroup file system has that controller", controller);
    return fail_hint(err, "mount cgroup2 at /sys/fs/cgroup, or leave the limit out");
}

void hierarchy_free(struct hierarchy *hierarchy)
{
    free(hierarchy->mount);
    free(hierarchy->home);
}
