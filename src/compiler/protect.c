/* Files in a writable grant that the host would later run or obey. They are listed whether or not
 * they exist. Init guards the rest of every Git directory without being told. */
#include <string.h>

#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/agent.h"

static const char *const project_files[] = {
    PROJECT_POLICY,
    "HEAD", /* with objects/ and refs/, it makes a bare repository whose config Git would obey */
    ".claude",
    ".mcp.json",
    ".codex",
    ".gemini",
    ".cursor",
    ".pi",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".vscode",
    ".idea",
    ".zed",
    ".devcontainer",
    ".devcontainer.json",
};

static bool needs_protecting(const struct compilation *c, const char *path)
{
    return file_policy_access(&c->files, path) == FILE_WRITABLE && !strv_contains(&c->lifted, path);
}

static void protect_real(struct compilation *c, const char *path)
{
    if (needs_protecting(c, path))
        strv_add(&c->files.protect, path);
}

void protect_links(struct compilation *c, const struct trail *trail)
{
    strv_foreach (link, &trail->links)
        protect_real(c, link);
}

static void protect_trail(struct compilation *c, const struct trail *trail)
{
    protect_links(c, trail);
    protect_real(c, trail->real);
}

/* A hook is often a link to a script that is kept with the sources. */
static void protect_linked_entries(struct compilation *c, const char *dir)
{
    scoped_entries DIR *entries = opendir(dir);
    for (const struct dirent *entry; (entry = entries_next(entries));) {
        if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;
        scoped_trail struct trail trail = resolve(&c->resolver, dir, entry->d_name);
        if (trail.leaf)
            protect_trail(c, &trail);
    }
}

void protect_path(struct compilation *c, const char *dir, const char *name)
{
    scoped_trail struct trail trail = resolve(&c->resolver, dir, name);
    protect_trail(c, &trail);
    if (S_ISDIR(trail.st.st_mode) && !strv_contains(&c->lifted, trail.real))
        protect_linked_entries(c, trail.real);
}

static void protect_if_linked(struct compilation *c, const char *dir, const char *name)
{
    scoped_trail struct trail trail = resolve(&c->resolver, dir, name);
    if (trail.leaf)
        protect_trail(c, &trail);
}

static void protect_linked_config(struct compilation *c, const char *git_dir)
{
    protect_if_linked(c, git_dir, "config.worktree");
    protect_if_linked(c, git_dir, "config");
}

static void protect_git_dir(struct compilation *c, const char *dir)
{
    if (file_policy_access(&c->files, dir) != FILE_HIDDEN)
        strv_add(&c->files.git_dirs, dir);
    protect_path(c, dir, "hooks");
    protect_linked_config(c, dir);
}

void protect_git_links(struct compilation *c, const char *git_dir)
{
    scoped_free char *hooks = path_join(git_dir, "hooks");
    protect_if_linked(c, git_dir, "hooks");
    protect_linked_entries(c, hooks);
    protect_linked_config(c, git_dir);
}

static void protect_repository(struct compilation *c)
{
    const struct repository *repository = &c->repository;
    if (repository->indirect) {
        scoped_trail struct trail dot_git = resolve(&c->resolver, repository->root, ".git");
        protect_links(c, &dot_git);
        if (!S_ISDIR(dot_git.st.st_mode))
            protect_real(c, dot_git.real);
    }
    if (!repository->git_dir)
        return;
    protect_git_dir(c, repository->common_dir);
    if (strcmp(repository->git_dir, repository->common_dir) != 0) {
        protect_git_dir(c, repository->git_dir);
        protect_path(c, repository->git_dir, "gitdir"); /* what vouches for this worktree */
    }
}

/* Programs inside the project are its build products, or Cordon could not be built in Cordon. */
static void protect_own_programs(struct compilation *c)
{
    if (c->lifted.len == 0)
        return;
    scoped_strv struct strv names = { 0 };
    scoped_free char *self = file_sibling_program("cordond");
    scoped_free char *dir = self ? path_parent(self) : NULL;
    if (dir && file_policy_access(&c->files, dir) == FILE_WRITABLE)
        file_list_names(dir, &names);
    strv_foreach (name, &names) {
        scoped_free char *path = path_join(dir, name);
        if (text_after(name, "cordon") && !path_within(path, c->repository.root))
            protect_path(c, "/", path);
    }
}

void protect_project_files(struct compilation *c, const char *dir)
{
    for (size_t i = 0; i < ARRAY_LEN(project_files); i++)
        protect_path(c, dir, project_files[i]);
}

void protect_defaults(struct compilation *c)
{
    const char *root = c->repository.root, *workdir = c->files.workdir;
    protect_project_files(c, root);
    if (strcmp(workdir, root) != 0)
        protect_project_files(c, workdir);
    protect_repository(c);
    if (!c->placement.is_apart)
        protect_own_programs(c);

    /* Cordon's directories are hidden, but these may be links into a repository of dotfiles. */
    protect_if_linked(c, c->own_dirs.items[0], "policy.yaml");
    protect_if_linked(c, c->own_dirs.items[0], "node.yaml");
    if (c->agent) {
        scoped_free char *file = xasprintf("agents/%s.yaml", c->agent->name);
        scoped_trail struct trail trail = resolve(&c->resolver, c->own_dirs.items[0], file);
        if (trail.links.len > 0)
            protect_trail(c, &trail);
    }
}

static void protect_policy_file(struct compilation *c, const char *file)
{
    scoped_trail struct trail trail = resolve(&c->resolver, c->files.workdir, file);
    if (!S_ISREG(trail.st.st_mode))
        return;
    strv_add(&trail.links, trail.real);
    strv_foreach (path, &trail.links)
        if (needs_protecting(c, path))
            strv_add(&c->out->policy_files, path);
}

/* Where a policy is kept is no part of its meaning, so these stay out of what is hashed. */
void protect_policy_files(struct compilation *c)
{
    const json_t *policies = json_object_get(c->request, "policies");
    for (size_t i = 0; i < json_array_size(policies); i++) {
        scoped_free char *file =
            json_to_bytes(json_object_get(json_array_get(policies, i), "file"));
        protect_policy_file(c, file);
    }
    for (const struct source *source = c->sources; source < c->sources + c->source_count; source++)
        if (source->trust == SOURCE_INNER || source->trust == SOURCE_ENCLOSING)
            protect_policy_file(c, source->layer.file);
}
