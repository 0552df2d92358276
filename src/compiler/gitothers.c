/* The checkouts that share Git directories with the project: its submodules, and, for a linked
 * worktree, the main checkout and the other worktrees. Which of them exist is no part of a policy's
 * meaning, so what is protected here stays out of what is hashed. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/entries.h"
#include "base/path.h"
#include "compiler/compilation.h"

enum {
    MAX_DIRECTORIES = 4096,
};

/* What says where a checkout stands, and what Git would go on to run there. `git gc` needs to read
 * all of it, and to write the rest. */
static const char *const checkout_state[] = {
    "HEAD",    "index",        "gitdir",       "config.worktree",
    "modules", "rebase-merge", "rebase-apply", "sequencer",
};

static void add_subdirectories(struct strv *list, const char *path)
{
    scoped_entries DIR *entries = opendir(path);
    for (const struct dirent *entry;
         list->len <= MAX_DIRECTORIES && (entry = entries_next(entries));) {
        struct stat st;
        if (fstatat(dirfd(entries), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(st.st_mode))
            strv_add_owned(list, path_join(path, entry->d_name));
    }
}

static bool check_count(struct compilation *c, const struct strv *list, const char *dir)
{
    if (list->len <= MAX_DIRECTORIES)
        return true;
    error_set(c->err, "git_config_invalid", "there are more than %d directories in %s",
              MAX_DIRECTORIES, dir);
    return fail_hint(c->err, "remove those that Git no longer uses");
}

/* One that the policy lets the workload write is its own to use. */
static void protect_checkout(struct compilation *c, const char *git_dir, const char *dot_git)
{
    if (dot_git && file_policy_access(&c->files, dot_git) == FILE_WRITABLE)
        return;
    for (size_t i = 0; i < ARRAY_LEN(checkout_state); i++)
        protect_path(c, git_dir, checkout_state[i]);
}

static bool protect_worktrees(struct compilation *c)
{
    const struct repository *repository = &c->repository;
    if (strcmp(repository->git_dir, repository->common_dir) == 0)
        return true;
    scoped_free char *main = path_parent(repository->common_dir);
    protect_checkout(c, repository->common_dir, main);

    scoped_strv struct strv others = { 0 };
    scoped_free char *dir = path_join(repository->common_dir, "worktrees");
    add_subdirectories(&others, dir);
    strv_foreach (other, &others) {
        scoped_trail struct trail back = gitrepo_read_pointer(c, other, "gitdir", "");
        if (strcmp(other, repository->git_dir) != 0)
            protect_checkout(c, other, back.real);
    }
    return check_count(c, &others, dir);
}

static bool protect_module(struct compilation *c, char *git_dir, char *root)
{
    struct repository project = c->repository;
    c->repository = (struct repository){ root, git_dir, git_dir };
    protect_git_links(c, git_dir);
    protect_project_files(c, root);
    bool read = gitsettings_protect(c);
    c->repository = project;
    return read;
}

/* A submodule's name may have slashes, and it may have submodules of its own. */
static bool protect_modules(struct compilation *c)
{
    scoped_strv struct strv found = { 0 };
    scoped_free char *top = path_join(c->repository.git_dir, "modules");
    add_subdirectories(&found, top);
    for (size_t i = 0; i < found.len && found.len <= MAX_DIRECTORIES; i++) {
        char *dir = found.items[i];
        scoped_free char *root = gitrepo_work_tree(c, dir);
        scoped_free char *below = gitrepo_is_git_dir(dir) ? path_join(dir, "modules") : NULL;
        if (root && !protect_module(c, dir, root))
            return false;
        add_subdirectories(&found, below ?: dir);
    }
    return check_count(c, &found, top);
}

bool gitothers_protect(struct compilation *c)
{
    if (!c->repository.git_dir ||
        file_policy_access(&c->files, c->repository.git_dir) == FILE_HIDDEN)
        return true;
    struct strv hashed = c->files.protect;
    c->files.protect = c->out->policy_files;
    bool done = protect_worktrees(c) && protect_modules(c);
    c->out->policy_files = c->files.protect;
    c->files.protect = hashed;
    return done;
}
