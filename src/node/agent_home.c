#include "node/agent_home.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/wire.h"
#include "sandbox/lent.h"

enum {
    MAX_SET_ASIDE = 100, /* of one name */
    MAX_SETTINGS = 16 << 20,
};

/* It may be something that the agent wants back, so it is renamed and not removed. */
static bool set_aside(int dir, const char *name)
{
    for (int i = 1; i <= MAX_SET_ASIDE; i++) {
        scoped_free char *aside = xasprintf("%s.aside-%d", name, i);
        if (host_rename_anew(dir, name, dir, aside))
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

/* Sees to it that `name` is of `type`, S_IFDIR or S_IFREG. */
static bool make_way(int dir, const char *name, mode_t type)
{
    struct stat st;
    bool exists = fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && (st.st_mode & S_IFMT) == type)
        return true;
    return (!exists || set_aside(dir, name)) &&
           (type == S_IFDIR ? mkdirat(dir, name, 0700) : mknodat(dir, name, S_IFREG | 0600, 0)) ==
               0;
}

/* Opens the directory that is to hold `path`, which is relative to `home`. */
static int open_parent(int home, const char *path)
{
    scoped_fd int dir = fcntl(home, F_DUPFD_CLOEXEC, 0);
    for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        scoped_free char *name = xstrndup(path, (size_t)(slash - path));
        scoped_fd int outer = move_fd(&dir);
        if (make_way(outer, name, S_IFDIR))
            dir = file_open_resolved(outer, name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    }
    return move_fd(&dir);
}

static bool seed(int home, const char *path, const char *text)
{
    scoped_fd int dir = open_parent(home, path);
    if (dir < 0)
        return false;
    scoped_fd int fd = openat(dir, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST;
    if (file_write_fd(fd, text, strlen(text)))
        return true;
    int cause = errno;
    unlinkat(dir, path_name(path), 0); /* or half of it would pass for the agent's own */
    errno = cause;
    return false;
}

/* Takes `key` out of the JSON object at `path`. What we cannot read, the agent still may, so that
 * is set aside whole. An empty file is where a mount goes. */
static bool drop_key(int home, const char *path, const char *key)
{
    scoped_fd int dir = open_parent(home, path);
    if (dir < 0)
        return false;
    const char *name = path_name(path);
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return true;
    struct stat st;
    struct error unused;
    scoped_buf struct buf text = { 0 }, rest = { 0 };
    bool whole = fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) &&
                 file_read_fd(fd, MAX_SETTINGS, &text);
    if (whole && text.len == 0)
        return true;
    scoped_json json_t *settings = whole ? json_parse(buf_view(&text), &unused) : NULL;
    if (!json_is_object(settings))
        return set_aside(dir, name);
    if (json_object_del(settings, key) < 0)
        return true;
    json_write(&rest, settings);
    return set_aside(dir, name) && seed(home, path, rest.data);
}

static bool clear_way(int home, const char *path, mode_t type)
{
    if (!path)
        return true;
    scoped_fd int dir = open_parent(home, path);
    return dir >= 0 && make_way(dir, path_name(path), type);
}

static bool clear_way_for(int home, const char *path, const char *source)
{
    struct stat st;
    return !path || stat(source, &st) < 0 ||
           clear_way(home, path, S_ISDIR(st.st_mode) ? S_IFDIR : S_IFREG);
}

/* Such as ~/.local/bin/claude, which leads to another version after each update. Init makes it. */
static bool clear_way_for_link(int home, const char *path, const char *target)
{
    char now[PATH_MAX] = "";
    scoped_fd int dir = path ? open_parent(home, path) : -1;
    if (dir < 0)
        return !path;
    if (readlinkat(dir, path_name(path), now, sizeof now - 1) < 0)
        return errno == ENOENT || set_aside(dir, path_name(path));
    return strcmp(now, target) == 0 || unlinkat(dir, path_name(path), 0) == 0;
}

/* A grant inside another has its place there, not in the home. */
static bool clear_way_for_grants(int home, const struct file_policy *files,
                                 const struct strv *grants, const char **ret_path)
{
    strv_foreach (path, grants) {
        scoped_free char *parent = path_parent(path);
        bool outermost =
            strcmp(parent, files->home) == 0 || file_policy_access(files, parent) == FILE_HIDDEN;
        if (outermost && strcmp(path, files->home) != 0 &&
            !clear_way_for(home, path_below(*ret_path = path, files->home), path))
            return false;
    }
    return true;
}

static bool link_login(int home, const char *path, const json_t *login)
{
    scoped_free char *target = path_join(LENT_LOGIN, json_get_string(login, "file"));
    scoped_fd int dir = open_parent(home, path);
    const char *name = path_name(path);
    char found[PATH_MAX] = "";
    if (dir < 0)
        return false;
    if (readlinkat(dir, name, found, sizeof found - 1) > 0 && strcmp(found, target) == 0)
        return true;
    return symlinkat(target, dir, name) == 0 ||
           (errno == EEXIST && set_aside(dir, name) && symlinkat(target, dir, name) == 0);
}

static bool furnish(int home, const struct site *site, const char **ret_path)
{
    const struct file_policy *files = &site->policy->files;
    const json_t *agent = site->policy->agent, *value;
    json_object_foreach (json_object_get(agent, "drop"), *ret_path, value)
        if (!drop_key(home, *ret_path, json_string_value(value)))
            return false;
    json_object_foreach (json_object_get(agent, "seed"), *ret_path, value)
        if (!seed(home, *ret_path, json_string_value(value)))
            return false;
    json_object_foreach (json_object_get(agent, "files"), *ret_path, value)
        if (!clear_way(home, path_below(*ret_path, files->home), S_IFREG))
            return false;
    json_object_foreach (json_object_get(agent, "mounts"), *ret_path, value)
        if (!clear_way_for(home, path_below(*ret_path, files->home), json_string_value(value)))
            return false;
    const json_t *login = json_object_get(agent, "login");
    *ret_path = json_get_string(login, "link");
    if (*ret_path && !link_login(home, path_below(*ret_path, files->home), login))
        return false;
    json_object_foreach ((json_t *)site->home_files, *ret_path, value)
        if (!clear_way(home, *ret_path, S_IFREG))
            return false;
    for (size_t i = 0; i < files->link_names.len; i++) {
        *ret_path = files->link_names.items[i];
        if (!clear_way_for_link(home, path_below(*ret_path, files->home),
                                files->link_targets.items[i]))
            return false;
    }
    return clear_way(home, *ret_path = ".gitconfig", S_IFREG) &&
           clear_way_for_grants(home, files, &files->read_only, ret_path) &&
           clear_way_for_grants(home, files, &files->read_write, ret_path);
}

char *agent_home_prepare(const struct dirs *dirs, const struct site *site, struct error *err)
{
    scoped_free char *path = path_join(dirs->state, json_get_string(site->policy->agent, "home"));
    scoped_free char *real = file_make_dirs(path, 0700) ? realpath(path, NULL) : NULL;
    scoped_fd int home = real ? open(real, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    const char *what = "anything";
    if (home >= 0 && furnish(home, site, &what))
        return move_ptr(&real);
    error_set_errno(err, "state_unusable", "cannot put %s into the agent's home", what);
    error_set_hint(err, "mend %s, or remove it along with the agent's conversations", path);
    return NULL;
}

char *agent_home_login_store(const struct dirs *dirs, const json_t *login, struct error *err)
{
    scoped_free char *path = path_join(dirs->state, json_get_string(login, "store"));
    char *real = file_make_dirs(path, 0700) ? realpath(path, NULL) : NULL;
    if (!real) {
        error_set_errno(err, "state_unusable", "cannot make %s", path);
        error_set_hint(err, "check that its disk has room, and that it is yours");
    }
    return real;
}

json_t *agent_home_describe_login(const struct policy *policy)
{
    const json_t *login = json_object_get(policy->agent, "login");
    if (!login)
        return NULL;
    return json_pack("{s:O, s:O, s:o, s:b}", "agent", json_object_get(policy->agent, "name"),
                     "account", json_object_get(login, "account"), "file",
                     json_sprintf(LENT_LOGIN "/%s", json_get_string(login, "file")),
                     "workload_can_read", true);
}

void agent_home_add_arguments(const struct policy *policy, struct strv *argv)
{
    const json_t *added = json_object_get(policy->agent, "arguments");
    if (!added)
        return;
    scoped_strv struct strv given = *argv;
    *argv = (struct strv){ 0 };
    strv_add(argv, given.items[0]);
    (void)!json_to_strv(added, argv); /* the compiler wrote it */
    for (size_t i = 1; i < given.len; i++)
        strv_add(argv, given.items[i]);
}
