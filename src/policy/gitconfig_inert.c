/* Which changes to a repository's config are safe to show the host's Git.
 *
 * Git gains keys that run programs in most releases, so this is a list of the harmless ones. A key
 * that is not on it may be neither added, changed nor removed. One that is may be removed, and may
 * be given any value that passes its check. */
#include "policy/gitconfig.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

struct config {
    struct strv keys, values;
    struct strv remotes; /* the names that have a URL, sorted */
    const struct gitconfig_place *place;
};

static int compare(const void *text, const void *item)
{
    return strcmp(text, *(char *const *)item);
}

static bool sorted_contains(const struct strv *list, const char *text)
{
    return list->len > 0 && bsearch(text, list->items, list->len, sizeof(char *), compare);
}

static bool any_text(const char *value, const struct config *config)
{
    return true;
}

/* Safe as an argument of another Git command. */
static bool word(const char *value, const struct config *config)
{
    for (const char *at = value; *at; at++)
        if ((uint8_t)*at < ' ' || *at == 0x7f)
            return false;
    return value[0] != '-';
}

/* `submodule.NAME.update = !COMMAND` runs it. */
static bool update_mode(const char *value, const struct config *config)
{
    return value[strspn(value, ALPHANUMERIC)] == '\0';
}

/* The user and host reach ssh's command line, and by %h and %r a shell's. */
static bool plain_authority(const char *text, size_t len)
{
    if (len == 0 || strspn(text, ALPHANUMERIC "._-@:[]+~") < len)
        return false;
    for (size_t i = 0; i < len; i++)
        if (text[i] == '-' && (i == 0 || text[i - 1] == '@' || text[i - 1] == '['))
            return false;
    return true;
}

/* As in url_is_local_not_ssh() of Git's connect.c. */
static bool is_path(const char *url)
{
    return url[strcspn(url, ":/")] != ':';
}

/* Git decodes `%` in a file URL and expands `~`, so those say too little of where they lead. */
static bool safe_path(const char *path, const struct config *config)
{
    return path[0] && path[0] != '~' && !strchr(path, '%') && word(path, config) &&
           config->place->is_safe_remote(config->place->context, path);
}

/* Any other scheme, and NAME::ADDRESS, would run git-remote-NAME. */
static bool safe_url(const char *value, const struct config *config)
{
    if (text_after(value, "file:///") || is_path(value))
        return safe_path(text_after(value, "file://") ?: value, config);
    if (!word(value, config) || strstr(value, "%0") || strstr(value, "%1"))
        return false; /* an escaped newline has fooled credential helpers */
    if (text_after(value, "https://") || text_after(value, "http://"))
        return true;
    const char *rest = text_after(value, "ssh://") ?: text_after(value, "git://");
    if (rest)
        return plain_authority(rest, strcspn(rest, "/"));

    const char *colon = strchr(value, ':'); /* [USER@]HOST:PATH */
    return colon && plain_authority(value, (size_t)(colon - value)) && !strstr(value, "://") &&
           !strchr(value, '[') && colon[1] != ':' && colon[1] != '-';
}

/* Git only fetches from it, and not from a path unless protocol.file.allow says so. */
static bool submodule_url(const char *value, const struct config *config)
{
    return is_path(value) ? word(value, config) : safe_url(value, config);
}

/* Git takes the name of a remote that does not exist for a path. */
static bool remote(const char *value, const struct config *config)
{
    return strcmp(value, ".") == 0 || safe_url(value, config) ||
           (word(value, config) && sorted_contains(&config->remotes, value));
}

/* A submodule's: up to the directory that holds the outermost `.git`, and then only down. */
static bool submodule_worktree(const char *value, const struct config *config)
{
    if (!config->place->relative[0] || !word(value, config))
        return false;
    value = text_after(value, "../../");
    for (const char *at = config->place->relative; value && (at = strchr(at, '/')); at++)
        value = text_after(value, "../");
    if (!value)
        return false;
    scoped_free char *parts = xasprintf("/%s/", value);
    return !strstr(parts, "//") && !strstr(parts, "/./") && !strstr(parts, "/../") &&
           !strcasestr(parts, "/.git/");
}

static bool tag_option(const char *value, const struct config *config)
{
    return strcmp(value, "--tags") == 0 || strcmp(value, "--no-tags") == 0;
}

/* `files` or `reftable`; later versions also take a URI that says where the references are. */
static bool ref_storage(const char *value, const struct config *config)
{
    return strcmp(value, "files") == 0 || strcmp(value, "reftable") == 0;
}

static const struct harmless {
    const char *section;
    bool subsection;
    bool (*check)(const char *value, const struct config *config);
    const char *names; /* each between spaces; NULL for all */
} harmless[] = {
    { "advice", false, word, NULL },
    { "author", false, any_text, " name email " },
    { "branch", false, word, " autosetupmerge autosetuprebase sort " },
    { "branch", true, any_text, " description " },
    { "branch", true, remote, " remote pushremote " },
    { "branch", true, word,
      " merge rebase gh-merge-base vscode-merge-base github-pr-owner-number "
      "github-pr-base-branch " },
    { "checkout", false, word, " defaultremote guess " },
    { "color", false, word, NULL },
    { "color", true, word, NULL },
    { "commit", false, word, " gpgsign verbose cleanup " },
    { "committer", false, any_text, " name email " },
    { "core", false, submodule_worktree, " worktree " },
    { "core", false, word,
      " repositoryformatversion filemode bare logallrefupdates ignorecase symlinks "
      "precomposeunicode autocrlf eol safecrlf quotepath whitespace abbrev longpaths "
      "sparsecheckout sparsecheckoutcone untrackedcache preloadindex splitindex commitgraph "
      "multipackindex compression " },
    { "diff", false, word, " algorithm renames renamelimit colormoved mnemonicprefix noprefix " },
    { "extensions", false, ref_storage, " refstorage " },
    { "extensions", false, remote, " partialclone " },
    { "extensions", false, word, " objectformat worktreeconfig relativeworktrees " },
    { "feature", false, word, " manyfiles " },
    { "fetch", false, word, " prune prunetags parallel writecommitgraph " },
    { "gc", false, word, " auto autodetach " },
    { "index", false, word, " sparse version " },
    { "init", false, word, " defaultbranch " },
    { "lfs", false, word, " repositoryformatversion " },
    { "lfs", true, word, " access locksverify " },
    { "log", false, word, " date decorate follow excludedecoration " },
    { "maintenance", false, word, " auto " },
    { "merge", false, word, " ff conflictstyle renames renamelimit " },
    { "pull", false, word, " rebase ff " },
    { "push", false, word, " default autosetupremote followtags " },
    { "rebase", false, word, " autostash autosquash updaterefs " },
    { "receive", false, word, " denynonfastforwards " },
    { "remote", false, remote, " pushdefault " },
    { "remote", true, tag_option, " tagopt " },
    { "remote", true, safe_url, " url pushurl " },
    { "remote", true, word,
      " fetch push mirror prune prunetags promisor partialclonefilter followremotehead "
      "skipdefaultupdate skipfetchall gh-resolved glab-resolved " },
    { "rerere", false, word, " enabled autoupdate " },
    { "status", false, word, " short branch showuntrackedfiles " },
    { "submodule", false, word, " active " },
    { "submodule", true, submodule_url, " url " },
    { "submodule", true, update_mode, " update " },
    { "submodule", true, word, " active branch ignore shallow fetchrecursesubmodules " },
    { "tag", false, word, " gpgsign sort " },
    { "user", false, any_text, " name email useconfigonly " },
    { "user", false, word, " signingkey " },
};

static const struct harmless *find_harmless(const char *key)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    if (first != last && first[1] == '-')
        return NULL; /* `git fetch --all` passes a remote's name as an argument */
    scoped_free char *name = xasprintf(" %s ", last + 1);
    for (const struct harmless *row = harmless; row < harmless + ARRAY_LEN(harmless); row++)
        if (text_after(key, row->section) == first && row->subsection == (first != last) &&
            (!row->names || strstr(row->names, name)))
            return row;
    return NULL;
}

static void config_free(struct config *config)
{
    strv_free(&config->keys);
    strv_free(&config->values);
    strv_free(&config->remotes);
}

/* Sorts a file's entries, as "KEY\nVALUE", into those with unknown keys and those with known keys
 * whose values fail. The inert ones are dropped. */
static bool sift(struct cursor text, const struct gitconfig_place *place, struct strv *unknown,
                 struct strv *failing)
{
    scoped(config_free) struct config config = { .place = place };
    if (!gitconfig_parse(text, &config.keys, &config.values))
        return false;
    for (size_t i = 0; i < config.keys.len; i++) {
        const char *name = text_after(config.keys.items[i], "remote.");
        if (name && text_ends_with(name, ".url") && name[0] != '/' && config.values.items[i][0])
            strv_add_owned(&config.remotes, xstrndup(name, strlen(name) - strlen(".url")));
    }
    strv_sort_unique(&config.remotes);

    for (size_t i = 0; i < config.keys.len; i++) {
        const char *key = config.keys.items[i], *value = config.values.items[i];
        const struct harmless *row = find_harmless(key);
        if (!row || !row->check(value, &config))
            strv_add_owned(row ? failing : unknown, xasprintf("%s\n%s", key, value));
    }
    return true;
}

static bool offends(const char *entry, char **ret_key)
{
    *ret_key = xstrndup(entry, strcspn(entry, "\n"));
    return false;
}

bool gitconfig_change_is_inert(struct cursor before, struct cursor after,
                               const struct gitconfig_place *place, char **ret_key)
{
    scoped_strv struct strv old = { 0 }, old_failed = { 0 }, new = { 0 }, new_failed = { 0 };
    if (!sift(before, place, &old, &old_failed) || !sift(after, place, &new, &new_failed))
        return offends("(syntax)", ret_key);

    /* In order, because the last of several values wins. */
    for (size_t i = 0; i < old.len || i < new.len; i++)
        if (i >= old.len || i >= new.len || strcmp(old.items[i], new.items[i]) != 0)
            return offends(new.len >= old.len ? new.items[i] : old.items[i], ret_key);

    strv_sort_unique(&old_failed);
    strv_foreach (entry, &new_failed)
        if (!sorted_contains(&old_failed, entry))
            return offends(entry, ret_key);
    return true;
}
