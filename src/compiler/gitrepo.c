/* Finds the repository, as gitrepository-layout(5) describes it, without running Git. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/compilation.h"
#include "policy/gitconfig.h"

static bool look(const char *dir, const char *name, struct stat *ret)
{
    scoped_free char *path = path_join(dir, name);
    return lstat(path, ret) == 0;
}

char *gitrepo_step_out(const struct compilation *c, const char *dir)
{
    scoped_free char *outer = path_parent(dir);
    return path_within(c->files.home, outer) || file_policy_is_private(&c->files, outer)
               ? NULL
               : move_ptr(&outer);
}

/* A repository of dotfiles must not bring the whole home with it, nor another user's theirs. Any
 * `.git` ends the search, valid or not: else a workload could break its own to gain an
 * outer one. */
char *gitrepo_enclosing(const struct compilation *c, const char *root)
{
    for (char *dir = xstrdup(root);;) {
        scoped_free char *inner = dir;
        scoped_free char *outer = gitrepo_step_out(c, inner);
        if (!outer)
            return NULL;
        struct stat st;
        if (look(outer, ".git", &st))
            return st.st_uid == c->workdir_owner || st.st_uid == geteuid() ? move_ptr(&outer)
                                                                           : NULL;
        dir = move_ptr(&outer);
    }
}

/* Follows the path that a one-line file in `dir` names after `prefix`. */
struct trail gitrepo_read_pointer(struct compilation *c, const char *dir, const char *name,
                                  const char *prefix)
{
    scoped_free char *path = path_join(dir, name);
    scoped_buf struct buf text = { 0 };
    if (!file_read(AT_FDCWD, path, PATH_MAX, &text) || text.len == 0)
        return (struct trail){ 0 };
    text.data[strcspn(text.data, "\r\n")] = '\0';
    const char *target = text_after(text.data, prefix);
    return target ? resolve(&c->resolver, dir, target) : (struct trail){ 0 };
}

bool gitrepo_is_git_dir(const char *dir)
{
    struct stat st;
    return look(dir, "HEAD", &st) && look(dir, "objects", &st) && look(dir, "refs", &st);
}

/* COMMON/worktrees/NAME, whose `gitdir` names our `.git`. Forging that takes writing in COMMON. */
static bool is_our_worktree(struct compilation *c, const char *dot_git)
{
    const struct repository *repository = &c->repository;
    scoped_free char *parent = path_parent(repository->git_dir);
    scoped_free char *expected = path_join(repository->common_dir, "worktrees");
    scoped_trail struct trail back = gitrepo_read_pointer(c, repository->git_dir, "gitdir", "");
    return strcmp(parent, expected) == 0 && back.real && strcmp(back.real, dot_git) == 0;
}

/* A submodule's Git directory names its work tree in core.worktree. */
char *gitrepo_work_tree(struct compilation *c, const char *git_dir)
{
    scoped_free char *path = path_join(git_dir, "config");
    scoped_buf struct buf text = { 0 };
    scoped_strv struct strv keys = { 0 }, values = { 0 };
    if (!file_read(AT_FDCWD, path, GITCONFIG_MAX_BYTES, &text) ||
        !gitconfig_parse(buf_view(&text), &keys, &values))
        return NULL;
    for (size_t i = keys.len; i-- > 0;) {
        if (strcmp(keys.items[i], "core.worktree") == 0) {
            scoped_trail struct trail back = resolve(&c->resolver, git_dir, values.items[i]);
            return move_ptr(&back.real);
        }
    }
    return NULL;
}

static bool is_our_module(struct compilation *c)
{
    scoped_free char *back = gitrepo_work_tree(c, c->repository.git_dir);
    return back && strcmp(back, c->repository.root) == 0;
}

static void follow_dot_git(struct compilation *c, const char *dot_git)
{
    struct repository *repository = &c->repository;
    scoped_trail struct trail trail = resolve(&c->resolver, "/", dot_git);
    repository->indirect = true;
    if (!S_ISDIR(trail.st.st_mode)) {
        trail_free(&trail);
        trail = gitrepo_read_pointer(c, repository->root, ".git", "gitdir: ");
    }
    if (!S_ISDIR(trail.st.st_mode))
        return;

    scoped_trail struct trail common = gitrepo_read_pointer(c, trail.real, "commondir", "");
    repository->git_dir = xstrdup(trail.real);
    repository->common_dir = xstrdup(common.real ?: trail.real);
    repository->vouched = (common.real ? is_our_worktree(c, dot_git) : is_our_module(c)) &&
                          gitrepo_is_git_dir(repository->common_dir) &&
                          !path_within(c->files.home, repository->common_dir);
    if (repository->vouched)
        grants_keep_links(c, &trail);
}

void gitrepo_find(struct compilation *c)
{
    struct repository *repository = &c->repository;
    struct stat st;
    bool found = c->workdir_grantable && look(c->files.workdir, ".git", &st);
    if (!found && c->workdir_grantable) {
        repository->root = gitrepo_enclosing(c, c->files.workdir);
        found = repository->root && look(repository->root, ".git", &st);
    }
    repository->root = repository->root ?: xstrdup(c->files.workdir);
    if (c->workdir_grantable)
        strv_add(&c->exposed, repository->root);
    if (!found)
        return;

    scoped_free char *dot_git = path_join(repository->root, ".git");
    if (S_ISDIR(st.st_mode)) {
        repository->git_dir = xstrdup(dot_git);
        repository->common_dir = xstrdup(dot_git);
    } else {
        follow_dot_git(c, dot_git);
    }
    if (repository->vouched)
        strv_add(&c->exposed, repository->common_dir);
}
