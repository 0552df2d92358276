/* A workload may make and use repositories anywhere in what it shares with the host. But the host's
 * Git obeys any repository that it comes upon, even on `git status` in a parent. So whatever
 * gitrepository-layout(5) has Git run, or follow to something that it runs, must be harmless:
 *
 *   - hooks cannot be made, apart from the samples that Git ignores;
 *   - config can gain only keys that run nothing;
 *   - a gitfile or commondir can only point at a directory that these same rules hold for;
 *   - no tree that was prepared elsewhere can be moved or linked into those places.
 */
#include "sandbox/guard_git.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/gitconfig.h"
#include "sandbox/guard_zones.h"

enum git_part {
    GIT_ORDINARY,
    GIT_TOP,       /* `.git` itself: a directory, or a gitfile that names one */
    GIT_NESTING,   /* in modules/ or worktrees/, where a directory can be another Git directory */
    GIT_HOOKS,     /* that directory */
    GIT_HOOK,      /* what it holds */
    GIT_CONFIG,    /* config or config.worktree */
    GIT_COMMONDIR, /* a linked worktree's way to its repository */
    GIT_FORBIDDEN,
};

/* If the first component of `path` is `name`, in any case: the rest. */
static const char *after_component(const char *path, const char *name)
{
    size_t len = strlen(name);
    if (strncasecmp(path, name, len) != 0 || (path[len] != '/' && path[len] != '\0'))
        return NULL;
    return path + len + (path[len] == '/');
}

static const char *next_component(const char *path)
{
    const char *end = strchrnul(path, '/');
    return end + (*end == '/');
}

/* What follows the innermost Git directory in `path`, or NULL if there is none. */
static const char *within_git_dir(const struct guard *guard, const char *path)
{
    const char *found = NULL;
    for (const char *at = path; *at; at = next_component(at))
        found = after_component(at, ".git") ?: found;
    strv_foreach (dir, &guard->git_dirs)
        found = found ?: path_below(path, dir);
    return found;
}

bool guard_git_holds(const struct guard *guard, const char *path)
{
    return within_git_dir(guard, path) != NULL;
}

/* Takes `path` as starting in a Git directory. */
static enum git_part classify_entry(const char *path, bool nested)
{
    const char *hook = after_component(path, "hooks");
    if (hook)
        return hook[0] ? GIT_HOOK : GIT_HOOKS;
    if (strcasecmp(path, "config") == 0 || strcasecmp(path, "config.worktree") == 0)
        return GIT_CONFIG;
    if (strcasecmp(path, "commondir") == 0)
        return nested ? GIT_COMMONDIR : GIT_FORBIDDEN;
    return GIT_ORDINARY;
}

static enum git_part classify(const struct guard *guard, const char *path)
{
    if (strcasecmp(path_name(path), GUARD_TEMPORARY) == 0)
        return GIT_FORBIDDEN;
    const char *relative = within_git_dir(guard, path);
    if (!relative)
        return GIT_ORDINARY;
    if (!relative[0])
        return GIT_TOP;
    const char *module = after_component(relative, "modules");
    const char *name = module ?: after_component(relative, "worktrees");
    if (!name)
        return classify_entry(relative, false);

    /* .gitmodules can give a submodule any name without `..`, even "." or "a/refs/heads/b". So
     * every directory here can be a Git directory. */
    for (const char *at = module ?: next_component(name); *at; at = next_component(at)) {
        enum git_part part = classify_entry(at, at != name);
        if (part != GIT_ORDINARY)
            return part;
    }
    return GIT_NESTING;
}

static bool belongs_to_project(const struct guard *guard, const char *path)
{
    scoped_free char *dir = path_parent(path);
    return strv_contains(&guard->git_dirs, dir) || strv_contains(&guard->git_dirs, path);
}

static enum guard_verdict allow_if(bool condition)
{
    return condition ? GUARD_ALLOW : GUARD_REFUSE;
}

/* For a file that the host's Git obeys, or a directory of the same name, which it does not. */
static enum guard_verdict judge_obeyed(const struct guard *guard, enum git_part part,
                                       const struct guard_request *request)
{
    bool regular = request->type == S_IFREG;
    switch (request->action) {
    case GUARD_DELETE:
    case GUARD_MOVE_FROM:
        return allow_if(!belongs_to_project(guard, request->path));
    case GUARD_CREATE:
        return regular ? GUARD_INSPECT : allow_if(request->type == S_IFDIR);
    case GUARD_WRITE: /* Git replaces its config, and rewrites the others in place. */
        return regular && part != GIT_CONFIG ? GUARD_INSPECT : GUARD_REFUSE;
    case GUARD_MOVE_TO:
        return regular ? GUARD_INSPECT
                       : allow_if(part == GIT_TOP && request->type == S_IFDIR &&
                                  classify(guard, request->other) == GIT_TOP);
    default:
        return GUARD_REFUSE;
    }
}

/* `git init` links tXXXXXX to "testing" to learn whether links work (setup.c). A link of that name
 * lies inside modules/ or worktrees/, and so does its target. */
static bool is_link_probe(const struct guard_request *request)
{
    const char *name = path_name(request->path);
    return name[0] == 't' && strlen(name) == strlen("tXXXXXX") &&
           strcmp(request->other, "testing") == 0;
}

enum guard_verdict guard_git_judge(const struct guard *guard, const struct guard_request *request)
{
    enum guard_action action = request->action;
    bool leaves = action == GUARD_DELETE || action == GUARD_MOVE_FROM;
    bool makes_dir = action == GUARD_CREATE && request->type == S_IFDIR;
    enum git_part part = classify(guard, request->path);
    /* Only an empty directory can be deleted, and only a hook is obeyed for its mode. */
    if ((action == GUARD_DELETE && request->type == S_IFDIR) ||
        (action == GUARD_CHANGE_MODE && part != GIT_HOOK))
        return GUARD_ALLOW;
    switch (part) {
    case GIT_ORDINARY:
        return GUARD_ALLOW;
    case GIT_NESTING:
        if (action == GUARD_CREATE && request->type == S_IFLNK)
            return allow_if(is_link_probe(request));
        return allow_if(leaves || makes_dir || request->type == S_IFREG);
    case GIT_HOOKS:
        return allow_if(leaves || makes_dir);
    case GIT_HOOK:
        return allow_if(action == GUARD_DELETE ||
                        (request->type == S_IFREG && strstr(path_name(request->path), ".sample")));
    case GIT_FORBIDDEN:
        return allow_if(action == GUARD_DELETE);
    default:
        return judge_obeyed(guard, part, request);
    }
}

/* Whether `path` goes up, if at all, before it goes down: else a link could take it anywhere. */
static bool descends(const char *path)
{
    while (text_after(path, "../"))
        path += strlen("../");
    for (; *path; path = next_component(path))
        if (after_component(path, ".."))
            return false;
    return true;
}

/* Where a Git directory keeps another. */
static bool is_nested(const char *relative)
{
    const char *name =
        after_component(relative, "modules") ?: after_component(relative, "worktrees");
    scoped_free char *path = path_join("/.git", relative);
    return name && name[0] && classify(&(struct guard){ 0 }, path) == GIT_NESTING;
}

/* No name on the way to these can be replaced, by this workload or a later one. */
static const char *within_anchored(const struct guard *guard, const char *path)
{
    strv_foreach (dir, &guard->git_dirs)
        if (path_within(path, dir) && is_nested(path_below(path, dir)))
            return path_below(path, dir);
    strv_foreach (grant, &guard->zones[ZONE_WRITABLE])
        if (path_within(path, grant) && text_after(path_below(path, grant), ".git/"))
            return text_after(path_below(path, grant), ".git/");
    return NULL;
}

/* Any ordinary directory on the way to the target could become a link to a repository in the
 * sandbox's own /tmp or home, which the host can reach and nothing guards. So the target must climb
 * straight to a `.git`, which stays true wherever the gitfile is moved, or be spelt out in full. */
static bool settle_gitfile(const struct guard *guard, const char *path, const char *target,
                           struct buf *content)
{
    scoped_free char *dir = path_parent(path);
    scoped_free char *full = path_clean(dir, target);
    if (!descends(target))
        return false;
    const char *down = target;
    while (text_after(down, "../"))
        down += strlen("../");
    scoped_free char *clean = path_clean("/", down);
    if (down[0] != '/' && text_after(clean, "/.git/"))
        return text_after(down, ".git/") && is_nested(text_after(clean, "/.git/"));

    const char *relative = within_anchored(guard, full);
    if (!relative || !is_nested(relative) || strpbrk(full, "\r\n"))
        return false;
    buf_consume(content, content->len);
    buf_printf(content, "gitdir: %s\n", full);
    return true;
}

struct remote_site {
    const struct guard *guard;
    const char *git_dir;
};

/* A push to a path runs the hooks there. So the remotes of the project's own repository, which its
 * user pushes from without a second look, may not lead to where any workload can put hooks. */
static bool is_safe_remote(const void *context, const char *path)
{
    const struct remote_site *site = context;
    const struct guard *guard = site->guard;
    if (!strv_contains(&guard->git_dirs, site->git_dir))
        return true;
    if (!descends(path))
        return false;
    scoped_free char *top = path_parent(site->git_dir);
    scoped_free char *target = path_clean(top, path);
    scoped_free char *dot_git = path_join(target, ".git");
    if (strv_contains(&guard->git_dirs, target) || strv_contains(&guard->git_dirs, dot_git))
        return true;

    /* What the sandbox cannot see may be a link to the project. */
    const char *zone = guard_zone_path(guard, target);
    if (!zone || path_within(guard->workdir, zone) || path_within(zone, top))
        return zone && strcmp(zone, "/tmp") == 0;
    return !path_within(zone, "/proc") && !path_within(zone, "/dev") &&
           strcmp(zone, guard->home) != 0;
}

bool guard_accepts_content(const struct guard *guard, const char *path, struct cursor before,
                           struct buf *content, char **ret_detail)
{
    struct cursor after = { content->data, content->len }, first;
    enum git_part part = classify(guard, path);
    if (part == GIT_CONFIG) {
        scoped_free char *dir = path_parent(path);
        struct remote_site site = { guard, dir };
        struct gitconfig_place place = { within_git_dir(guard, dir), is_safe_remote, &site };
        return gitconfig_change_is_inert(before, after, &place, ret_detail);
    }

    if (cursor_until(&after, '\n', &first) && cursor_empty(&after) &&
        !memchr(first.data, '\0', first.len) && !memchr(first.data, '\r', first.len)) {
        scoped_free char *line = xstrndup(first.data, first.len);
        const char *target = text_after(line, "gitdir: ");
        if (part == GIT_COMMONDIR ? strcmp(line, "../..") == 0
                                  : target && settle_gitfile(guard, path, target, content))
            return true;
    }
    *ret_detail = xstrdup("it could point Git at an unguarded directory");
    return false;
}
