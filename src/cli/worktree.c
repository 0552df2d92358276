/* The host's Git does the work, since a sandbox could not check out the protected files. It does so
 * in a repository where workloads have been, under settings that may name the project's scripts. So
 * all that would have it start another program is switched off: hooks, the file system monitor,
 * filters, submodules, and the fetching of missing objects. */
#include "cli/worktree.h"

#include <signal.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/report.h"

enum {
    MAX_OUTPUT = 4 << 20,
    MAX_NAME = 63,
};

/* Not the caller's PATH, which often holds a directory of the project's. */
static const char *const git_programs[] = {
    "/usr/local/bin/git",
    "/usr/bin/git",
    "/run/current-system/sw/bin/git",
};

static const char *const fixed_settings[][2] = {
    { "core.hooksPath", "/dev/null" }, { "core.fsmonitor", "" },
    { "submodule.recurse", "false" },  { "safe.bareRepository", "explicit" },
    { "maintenance.auto", "false" },   { "gc.auto", "0" },
};

/* Programs that the configuration defines, as SECTION.NAME.KEY. */
static const struct {
    const char *section, *key, *value;
} switches[] = {
    { "filter.", "smudge", "" },     { "filter.", "clean", "" },
    { "filter.", "process", "" },    { "filter.", "required", "false" },
    { "hook.", "enabled", "false" },
};

struct git {
    const char *program;
    struct strv env;
    size_t settings;
    bool has_filters;
    struct error *err;
};

static void git_free(struct git *git)
{
    strv_free(&git->env);
}

/* Unlike -c, the environment takes any name (git-config(1), "ENVIRONMENT"). */
static void override(struct git *git, const char *key, const char *value)
{
    strv_add_owned(&git->env, xasprintf("GIT_CONFIG_KEY_%zu=%s", git->settings, key));
    strv_add_owned(&git->env, xasprintf("GIT_CONFIG_VALUE_%zu=%s", git->settings++, value));
    free(git->env.items[0]);
    git->env.items[0] = xasprintf("GIT_CONFIG_COUNT=%zu", git->settings);
}

static bool git_find(struct git *git)
{
    static const char *const passed[] = { "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL" };
    for (size_t i = 0; !git->program && i < ARRAY_LEN(git_programs); i++)
        git->program = access(git_programs[i], X_OK) == 0 ? git_programs[i] : NULL;
    if (!git->program) {
        error_set(git->err, "worktree_failed", "there is no git in /usr/bin or /usr/local/bin");
        return fail_hint(git->err, "install Git, or make the worktree yourself and run in it");
    }
    strv_add(&git->env, "GIT_CONFIG_COUNT=0");
    strv_add(&git->env, "PATH=/usr/bin:/bin");
    strv_add(&git->env, "GIT_ALLOW_PROTOCOL=");
    for (size_t i = 0; i < ARRAY_LEN(passed); i++)
        if (getenv(passed[i]))
            strv_add_owned(&git->env, xasprintf("%s=%s", passed[i], getenv(passed[i])));
    for (size_t i = 0; i < ARRAY_LEN(fixed_settings); i++)
        override(git, fixed_settings[i][0], fixed_settings[i][1]);
    return true;
}

static bool read_back(int fd, struct buf *out)
{
    buf_add_text(out, "");
    return lseek(fd, 0, SEEK_SET) == 0 && file_read_fd(fd, MAX_OUTPUT, out);
}

/* `argv` starts with git -C DIR. */
static bool git_run(struct git *git, const char *const *argv, struct buf *out)
{
    scoped_fd int output = host_scratch_file("output");
    scoped_fd int complaints = host_scratch_file("complaints");
    struct child child = { git->program, (char *const *)argv, git->env.items,
                           CHILD_FDS(CHILD_NULL, output, complaints) };
    signal(SIGCHLD, SIG_DFL); /* if ignored, the child's status would be thrown away */
    int status = output >= 0 && complaints >= 0 ? child_run(&child) : -1;

    scoped_buf struct buf said = { 0 }, unwanted = { 0 };
    if (status < 0 || !read_back(output, out ?: &unwanted) || !read_back(complaints, &said))
        return fail_errno(git->err, "worktree_failed", "cannot run %s", git->program);
    if (status == 0)
        return true;
    const char *why = strstr(said.data, "fatal: ") ?: said.data;
    error_set(git->err, "worktree_failed", "git %s failed: %.*s", argv[3], (int)strcspn(why, "\n"),
              why);
    return fail_hint(git->err, "--worktree needs a repository with a commit, and a --name that no "
                               "branch cordon/NAME has");
}

#define git_in(git, dir, out, ...)                                                                 \
    git_run(git, (const char *const[]){ "git", "-C", dir, __VA_ARGS__, NULL }, out)

/* Conditional includes make the settings differ from one worktree to the next. */
static bool switch_off_programs(struct git *git, const char *dir)
{
    scoped_buf struct buf keys = { 0 };
    if (!git_in(git, dir, &keys, "config", "--list", "--name-only", "--null"))
        return false;
    scoped_strv struct strv names = { 0 };
    for (const char *key = keys.data; key < keys.data + keys.len; key += strlen(key) + 1)
        if (strchr(key, '.') != strrchr(key, '.'))
            strv_add_owned(&names, xstrndup(key, (size_t)(strrchr(key, '.') - key)));
    strv_sort_unique(&names);
    strv_foreach (name, &names) {
        git->has_filters |= text_after(name, "filter.") != NULL;
        for (size_t i = 0; i < ARRAY_LEN(switches); i++) {
            scoped_free char *key = xasprintf("%s.%s", name, switches[i].key);
            if (text_after(name, switches[i].section))
                override(git, key, switches[i].value);
        }
    }
    return true;
}

/* Gives the checkout's root, which core.worktree could have put anywhere. */
static char *find_root(struct git *git, const char *workdir)
{
    scoped_buf struct buf top = { 0 };
    if (!git_in(git, workdir, &top, "rev-parse", "--show-toplevel"))
        return NULL;
    scoped_free char *root = xstrndup(top.data, top.len - (top.len > 0));
    scoped_free char *dot_git = path_join(root, ".git");
    if (root[0] == '/' && path_within(workdir, root) && access(dot_git, F_OK) == 0 &&
        !path_within(getenv("HOME") ?: "", root))
        return move_ptr(&root);
    error_set(git->err, "worktree_failed", "%s is in no project's repository", workdir);
    error_set_hint(git->err, "change to a checkout that does not hold your home directory");
    return NULL;
}

/* The project may lie in another, where a workload can have left a link by that name. */
static bool make_place(const char *path, struct error *err)
{
    struct stat st;
    scoped_free char *parent = path_parent(path);
    if ((mkdir(parent, ACCESSPERMS) < 0 && errno != EEXIST) || lstat(parent, &st) < 0) {
        error_set_errno(err, "worktree_failed", "cannot make %s", parent);
        return fail_hint(err, "make a worktree elsewhere with `git worktree add`, and run in it");
    }
    if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid()) {
        error_set(err, "worktree_failed", "%s is not a directory of yours", parent);
        return fail_hint(err, "move it out of the way");
    }
    if (lstat(path, &st) < 0)
        return true;
    error_set(err, "worktree_exists", "%s is there already, and is left as it is", path);
    return fail_hint(err, "to go on with that work, run in it without --worktree; or choose "
                          "another --name");
}

static char *choose_name(const char *given, struct error *err)
{
    if (!given) {
        uint32_t number = 0;
        (void)!getentropy(&number, sizeof number); /* a name that is taken is refused anyway */
        return xasprintf("run-%08x", number);
    }
    if (!given[strspn(given, PLAIN_NAME_CHARS)] && !strchr("-_.", given[0]) &&
        strlen(given) <= MAX_NAME)
        return xstrdup(given);
    error_set(err, "name_invalid", "'%.100s' cannot name a worktree", given);
    error_set_hint(err, "use up to %d letters, digits, '-', '_' and '.'", MAX_NAME);
    return NULL;
}

/* To the same subdirectory, if the commit has it. It may have a link in its place. */
static bool move_request(json_t *request, const char *root, const char *tree, const char *below,
                         struct error *err)
{
    scoped_free char *wanted = path_clean(tree, below);
    scoped_free char *real = realpath(wanted, NULL);
    struct stat st;
    bool same = real && strcmp(real, wanted) == 0 && stat(real, &st) == 0 && S_ISDIR(st.st_mode);
    if (!same && stat(tree, &st) < 0)
        return fail_errno(err, "worktree_failed", "cannot find %s", tree);
    json_object_set_new(request, "workdir", json_from_bytes(same ? real : tree));
    json_object_set_new(request, "workdir_inode", json_integer((json_int_t)st.st_ino));
    json_object_set_new(request, "worktree_of", json_from_bytes(root));
    return true;
}

/* A worktree is never removed, so a launch that is bound to fail must not leave one that holds the
 * name. Any other fault may be this checkout's alone, and is left for the launch to find. */
static bool check_launchable(const json_t *request, const char *name, struct error *err)
{
    static const char *const anywhere[] = {
        "agent_unknown",     "driver_unknown",    "policy_invalid",          "policy_unsupported",
        "provider_unknown",  "provider_disabled", "provider_conflict",       "gateway_invalid",
        "login_unsupported", "image_unreadable",  "image_reference_invalid",
    };
    scoped_json json_t *namesake = name ? call_json(&(struct call){ "GET", name, "" }, err) : NULL;
    if (namesake) {
        error_set(err, "name_taken", "there is a sandbox named %s already", name);
        return fail_hint(err, "choose another name, or remove that one with `cordon rm %s`", name);
    }
    scoped_json json_t *answer =
        call_json(&(struct call){ "POST", .path = "/v1/policy/compile", request }, err);
    for (size_t i = 0; !answer && i < ARRAY_LEN(anywhere); i++)
        if (strcmp(err->code, anywhere[i]) == 0)
            return false;
    const json_t *obstacle = json_object_get(answer, "obstacle");
    if (obstacle)
        json_to_error(obstacle, err);
    return !obstacle;
}

bool worktree_make(json_t *request, const char *given_name, struct error *err)
{
    scoped(git_free) struct git git = { .err = err };
    scoped_free char *workdir = json_to_bytes(json_object_get(request, "workdir"));
    scoped_free char *name = choose_name(given_name, err);
    scoped_free char *root = name && git_find(&git) ? find_root(&git, workdir) : NULL;
    if (!root)
        return false;
    scoped_free char *tree = xasprintf("%s.worktrees/%s", root, name);
    scoped_free char *branch = xasprintf("cordon/%s", name);
    if (access(tree, F_OK) < 0 && !check_launchable(request, given_name, err))
        return false;
    if (!switch_off_programs(&git, root) ||
        !git_in(&git, root, NULL, "rev-parse", "--verify", "HEAD") || !make_place(tree, err) ||
        !git_in(&git, root, NULL, "worktree", "add", "--no-checkout", "-b", branch, tree, "HEAD"))
        return false;
    if (!switch_off_programs(&git, tree) ||
        !git_in(&git, tree, NULL, "read-tree", "--reset", "-u", "HEAD"))
        return fail_hint(err, "%s is left unfinished; check it out yourself, and run in it", tree);

    scoped_free char *notice = xasprintf(
        "working in %s, on the new branch %s; it starts from your last commit%s, and stays", tree,
        branch, git.has_filters ? " without filters such as LFS" : "");
    report_notice(notice);
    return move_request(request, root, tree, path_below(workdir, root), err);
}
