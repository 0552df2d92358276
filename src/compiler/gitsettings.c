/* Reads Git's configuration as Git would (git-config(1), "FILES" and "Includes"), for two things:
 * who the user is and what they ignore, and which further files the host's Git will obey. */
#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/compilation.h"
#include "compiler/placement.h"
#include "policy/gitconfig.h"
#include "policy/glob.h"

#define COPIED_IGNORE ".config/git/ignore" /* in the sandbox's home */

enum {
    MAX_INCLUDE_DEPTH = 10, /* as in Git */
    MAX_FILES = 256,
};

enum {
    CARRIED_IGNORE, /* its place in the table */
};

static const struct {
    const char *key, *section, *name;
} carried[] = {
    [CARRIED_IGNORE] = { "core.excludesfile", "core", "excludesFile" },
    { "user.name", "user", "name" },
    { "user.email", "user", "email" },
    { "init.defaultbranch", "init", "defaultBranch" },
};

struct config {
    char *path;
    struct strv keys, values;
};

struct reading {
    struct compilation *c;
    struct config local;
    char *values[ARRAY_LEN(carried)];
    char *ignore; /* as the user's own files have it, whatever the repository's include */
    unsigned files;
};

enum condition {
    NEVER,
    PERHAPS, /* not now, but a workload could make it so */
    NOW,
};

static void config_free(struct config *config)
{
    free(config->path);
    strv_free(&config->keys);
    strv_free(&config->values);
}

static void reading_free(struct reading *reading)
{
    config_free(&reading->local);
    free(reading->ignore);
    for (size_t i = 0; i < ARRAY_LEN(carried); i++)
        free(reading->values[i]);
}

/* Without the file we cannot know what to protect. */
static bool unreadable(struct reading *reading, const char *path, const char *why)
{
    error_set(reading->c->err, "git_config_invalid", "Git's configuration %s %s", path, why);
    return fail_hint(reading->c->err, "mend it; `git config --list --show-origin` may say where");
}

/* A file that we cannot open is one that Git cannot obey. */
static bool load(struct reading *reading, const char *dir, const char *name, struct config *ret)
{
    ret->path = path_join(dir, name);
    scoped_buf struct buf text = { 0 };
    if (++reading->files > MAX_FILES)
        return unreadable(reading, ret->path, "is included after 256 other files");
    if (!file_read(AT_FDCWD, ret->path, GITCONFIG_MAX_BYTES, &text))
        return errno != EFBIG || unreadable(reading, ret->path, "is larger than 1 MiB");
    return gitconfig_parse(buf_view(&text), &ret->keys, &ret->values) ||
           unreadable(reading, ret->path, "has a syntax error");
}

static void lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((uint8_t)*text);
}

/* Outside a repository, the one that `git init` would make is what counts. */
static bool git_dir_matches(struct compilation *c, const char *dir, const char *pattern, bool fold)
{
    const char *rest = pattern, *start = pattern[0] == '/' ? "" : "**/";
    if (text_after(pattern, "~/") || text_after(pattern, "./")) {
        start = pattern[0] == '~' ? c->files.home : dir;
        rest++;
    }
    scoped_free char *glob =
        xasprintf("%s%s%s", start, rest, text_ends_with(rest, "/") ? "**" : "");
    scoped_free char *git_dir = path_join(c->repository.root, c->repository.git_dir ?: ".git");
    if (fold) {
        lower(glob);
        lower(git_dir);
    }
    return glob_matches(glob, git_dir, '/');
}

static bool has_remote(const struct config *local, const char *pattern)
{
    for (size_t i = 0; i < local->keys.len; i++)
        if (text_after(local->keys.items[i], "remote.") &&
            text_ends_with(local->keys.items[i], ".url") &&
            glob_matches(pattern, local->values.items[i], '/'))
            return true;
    return false;
}

static enum condition evaluate(struct reading *reading, const char *dir, const char *key)
{
    const char *subsection = text_after(key, "includeif."), *pattern;
    if (!subsection)
        return NOW;
    scoped_free char *test = xstrndup(subsection, (size_t)(strrchr(key, '.') - subsection));
    if ((pattern = text_after(test, "gitdir:") ?: text_after(test, "gitdir/i:"))) {
        if (git_dir_matches(reading->c, dir, pattern, text_after(test, "gitdir/i:")))
            return NOW;
        return strpbrk(pattern, "?[\\") ? PERHAPS : NEVER; /* Git's wildcards, but not ours */
    }
    pattern = text_after(test, "hasconfig:remote.*.url:");
    return pattern && has_remote(&reading->local, pattern) ? NOW : PERHAPS;
}

/* Husky points Git at .husky/_, whose hooks run the scripts one level up. */
static void protect_hooks(struct compilation *c, const char *value)
{
    scoped_free char *hooks = caller_expand(c, c->repository.root, value);
    protect_path(c, "/", hooks);
    if (text_ends_with(hooks, "/.husky/_"))
        protect_path(c, hooks, "..");
}

static bool is_include(const char *key)
{
    const char *conditional = text_after(key, "includeif.");
    return strcmp(key, "include.path") == 0 ||
           (conditional && text_ends_with(conditional, ".path"));
}

static bool scan(struct reading *reading, const struct config *config, unsigned depth,
                 bool applies);

static bool include(struct reading *reading, const struct config *from, size_t i, unsigned depth,
                    bool applies)
{
    scoped_free char *dir = path_parent(from->path);
    scoped_free char *path = caller_expand(reading->c, dir, from->values.items[i]);
    protect_path(reading->c, "/", path);
    enum condition condition = evaluate(reading, dir, from->keys.items[i]);
    if (condition == NEVER)
        return true;
    if (depth == MAX_INCLUDE_DEPTH)
        return unreadable(reading, from->path, "has includes nested more than 10 deep");
    scoped(config_free) struct config config = { 0 };
    return load(reading, "/", path, &config) &&
           scan(reading, &config, depth + 1, applies && condition == NOW);
}

static bool scan(struct reading *reading, const struct config *config, unsigned depth, bool applies)
{
    for (size_t i = 0; i < config->keys.len; i++) {
        const char *key = config->keys.items[i], *value = config->values.items[i];
        if (value[0] && is_include(key) && !include(reading, config, i, depth, applies))
            return false;
        if (value[0] && strcmp(key, "core.hookspath") == 0)
            protect_hooks(reading->c, value);
        /* Git inside reads the repository's own file for itself. */
        for (size_t k = 0; applies && config != &reading->local && k < ARRAY_LEN(carried); k++) {
            if (strcmp(key, carried[k].key) == 0) {
                free(reading->values[k]);
                reading->values[k] = xstrdup(value);
            }
        }
    }
    return true;
}

static bool read_file(struct reading *reading, const char *dir, const char *name)
{
    scoped(config_free) struct config config = { 0 };
    return load(reading, dir, name, &config) && scan(reading, &config, 0, true);
}

static char *xdg_git_dir(const struct compilation *c)
{
    const char *xdg = caller_variable(c, "XDG_CONFIG_HOME");
    return xdg && xdg[0] == '/' ? path_join(xdg, "git") : path_join(c->files.home, ".config/git");
}

static bool read_global(struct reading *reading)
{
    const struct compilation *c = reading->c;
    const char *only = caller_variable(c, "GIT_CONFIG_GLOBAL");
    if (only)
        return read_file(reading, c->files.workdir, only);
    scoped_free char *dir = xdg_git_dir(c);
    return read_file(reading, dir, "config") && read_file(reading, c->files.home, ".gitconfig");
}

/* For a driver that has none of this host's files. The text must be UTF-8, so any other byte
 * becomes the wildcard that matches it. */
static bool copy_ignore_rules(struct reading *reading, const char *real)
{
    scoped_buf struct buf text = { 0 };
    if (!file_read(AT_FDCWD, real, GITCONFIG_MAX_BYTES, &text))
        return errno != EFBIG || unreadable(reading, real, "is larger than 1 MiB");
    for (size_t at = 0, len; at < text.len; at += len ?: 1) {
        len = text_utf8_len(text.data + at, text.len - at);
        if (len == 0 || !text.data[at])
            text.data[at] = '?';
    }
    compilation_seed(reading->c, COPIED_IGNORE, text.data ?: "");
    reading->values[CARRIED_IGNORE] = xstrdup("~/" COPIED_IGNORE);
    return true;
}

/* Without the user's ignore rules, `git add -A` would commit what they keep out, and `git clean`
 * would delete it. Another project's workload may have had a say in their dotfiles, so only a file
 * that is listed, or named like such rules, is lent. */
static bool lend_ignore_rules(struct reading *reading)
{
    struct compilation *c = reading->c;
    scoped_free char *dir = xdg_git_dir(c);
    scoped_free char *path = reading->ignore ? caller_expand(c, c->repository.root, reading->ignore)
                                             : path_join(dir, "ignore");
    scoped_trail struct trail trail = resolve(&c->resolver, "/", path);
    if (!S_ISREG(trail.st.st_mode))
        return true;
    const char *name = path_name(trail.real);
    /* A directory that is granted on another machine says nothing of this one's. */
    bool granted = placement_is_foreign(c, trail.real)
                       ? strv_contains(&c->files.read_only, trail.real)
                       : file_policy_access(&c->files, trail.real) != FILE_HIDDEN;
    if (!granted && !strcasestr(name, "ignore") && !strcasestr(name, "exclude")) {
        if (!grants_withhold(c, trail.real))
            caller_notice(
                c, "Git inside lacks your ignore rules; if %s holds them, list it in read_only",
                trail.real);
        return true;
    }
    if (placement_is_foreign(c, trail.real))
        return grants_withhold(c, trail.real) || grants_planted_link(c, &trail) ||
               copy_ignore_rules(reading, trail.real);
    if (granted || grants_lend_file(c, &trail))
        reading->values[CARRIED_IGNORE] = xstrdup(trail.real);
    return true;
}

static char *write_identity(const struct reading *reading)
{
    struct buf out = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(carried); i++) {
        if (!reading->values[i])
            continue;
        buf_printf(&out, "[%s]\n\t%s = \"", carried[i].section, carried[i].name);
        for (const char *at = reading->values[i]; *at; at++) {
            buf_add(&out, "\\", strchr("\"\\\n", *at) != NULL);
            buf_add(&out, *at == '\n' ? "n" : at, 1);
        }
        buf_add_text(&out, "\"\n");
    }
    return out.len > 0 ? buf_take(&out) : NULL;
}

static bool read_all(struct reading *reading)
{
    struct compilation *c = reading->c;
    const struct repository *repository = &c->repository;
    bool shared =
        repository->git_dir && file_policy_access(&c->files, repository->common_dir) != FILE_HIDDEN;
    if ((shared && !load(reading, repository->common_dir, "config", &reading->local)) ||
        !read_file(reading, "/etc", "gitconfig") || !read_global(reading))
        return false;
    reading->ignore = move_ptr(&reading->values[CARRIED_IGNORE]);
    if (!scan(reading, &reading->local, 0, true))
        return false;
    return !strv_contains(&reading->local.keys, "extensions.worktreeconfig") ||
           read_file(reading, repository->git_dir, "config.worktree");
}

bool gitsettings_protect(struct compilation *c)
{
    scoped(reading_free) struct reading reading = { .c = c };
    return read_all(&reading);
}

bool gitsettings_read(struct compilation *c)
{
    scoped(reading_free) struct reading reading = { .c = c };
    if (!read_all(&reading))
        return false;
    free(move_ptr(&reading.values[CARRIED_IGNORE]));
    if (!lend_ignore_rules(&reading))
        return false;
    c->out->gitconfig = write_identity(&reading);
    return gitothers_protect(c);
}
