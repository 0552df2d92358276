/* What comes along from the user's own home: instructions, skills and commands as they are, and of
 * a file of settings only the keys that are listed, since any other may hold a secret. All of
 * it is read-only, so a setting that is changed inside cannot be saved, unless `to` moves ours. */
#include <fcntl.h>

#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wipe.h"
#include "compiler/agent.h"
#include "compiler/placement.h"
#include "compiler/sieve.h"

enum {
    MAX_SETTINGS = 1 << 20,
    MAX_KEPT = 64 << 10,
    MAX_ENTRIES = 1024, /* of one directory */
    MAX_NAMED = 12,
};

struct carrier {
    struct compilation *c;
    struct strv private; /* the real paths of `leave_out` and `settings` */
    struct strv left_out;
};

#define leave(carrier, ...) strv_add_owned(&(carrier)->left_out, xasprintf(__VA_ARGS__))

static struct trail follow(struct compilation *c, const char *path)
{
    scoped_free char *expanded = caller_expand(c, "/", path);
    return resolve(&c->resolver, "/", expanded);
}

/* Where a sandbox that worked on `link` would have run: the checkout that holds it, or, for a link
 * that another led to, the directory in the home. NULL if it is the user's own. */
static char *project_of(const struct compilation *c, const char *link, bool led_to)
{
    const char *home = c->files.home;
    scoped_free char *dir = path_parent(link);
    scoped_free char *outermost = NULL;
    while (!path_within(home, dir)) {
        scoped_free char *git = path_join(dir, ".git");
        if (access(git, F_OK) == 0)
            return move_ptr(&dir);
        free(outermost);
        outermost = dir;
        dir = path_parent(outermost);
    }
    return led_to && strcmp(dir, home) == 0 ? move_ptr(&outermost) : NULL;
}

/* A repository of dotfiles is a project too, and its workloads can put a link in a file's place. */
static bool leaves_a_project(const struct compilation *c, const char *path,
                             const struct trail *trail)
{
    scoped_free char *place = path_clean(c->files.home, path + strlen("~/"));
    strv_foreach (link, &trail->links) {
        scoped_free char *project = project_of(c, link, !path_within(place, link));
        if (project && !path_within(trail->real, project))
            return true;
    }
    return false;
}

static bool is_skill(const char *real)
{
    scoped_free char *manifest = path_join(real, "SKILL.md");
    return access(manifest, F_OK) == 0;
}

/* Why it stays outside, or NULL. */
static const char *objection(struct compilation *c, const char *path, const struct trail *trail)
{
    if (c->merged.locked_by[SECTION_FILES])
        return "the policy locks files";
    if (grants_withhold(c, trail->real))
        return "denied";
    if (grants_planted_link(c, trail) ||
        (leaves_a_project(c, path, trail) && !is_skill(trail->real)))
        return "a sandbox could have made the link";
    if (!S_ISREG(trail->st.st_mode) && !S_ISDIR(trail->st.st_mode))
        return "not a file or directory";
    return text_is_utf8(trail->real, strlen(trail->real)) ? NULL : "its path is not UTF-8";
}

static bool admits(struct carrier *carrier, const char *path, const struct trail *trail)
{
    struct compilation *c = carrier->c;
    if (trail->st.st_mode == 0)
        return false;
    const char *why = objection(c, path, trail);
    if (!why &&
        (path_within(c->files.home, trail->real) || grants_overlap(&carrier->private, trail->real)))
        why = "it leads to credentials";
    if (why)
        leave(carrier, "%s (%s)", path, why);
    return !why;
}

/* Sorted, without those that start with a dot. */
static void list_entries(const char *real, struct strv *ret)
{
    scoped_entries DIR *dir = opendir(real);
    for (const struct dirent *entry; ret->len <= MAX_ENTRIES && (entry = entries_next(dir));)
        if (entry->d_name[0] != '.')
            strv_add(ret, entry->d_name);
    strv_sort_unique(ret);
}

/* Whether the entry `name` of `real` is a link out of it, and if so names it. Such directories are
 * downloaded, and a link in one could point at a key, so only one to a skill may be followed. */
static bool is_stray(struct carrier *carrier, const char *path, const char *real, const char *name,
                     bool may_follow)
{
    struct compilation *c = carrier->c;
    scoped_trail struct trail trail = resolve(&c->resolver, real, name);
    bool leads_somewhere = may_follow ? is_skill(trail.real)
                                      : file_policy_access(&c->files, trail.real) != FILE_HIDDEN &&
                                            !placement_is_foreign(c, trail.real);
    if (path_within(trail.real, real) || leads_somewhere)
        return false;
    leave(carrier, "%s/%s (a link to %s)", path, name, trail.real);
    return true;
}

static void carry(struct carrier *carrier, const char *path, bool name_strays)
{
    struct compilation *c = carrier->c;
    scoped_trail struct trail trail = follow(c, path);
    scoped_free char *place = path_clean(c->files.home, path + strlen("~/"));
    if (file_policy_access(&c->files, place) != FILE_HIDDEN || !admits(carrier, path, &trail))
        return;
    agent_mount(c, path, trail.real);
    scoped_strv struct strv names = { 0 };
    if (name_strays)
        list_entries(trail.real, &names);
    strv_foreach (name, &names)
        is_stray(carrier, path, trail.real, name, false);
}

/* The directory itself stays the agent's own: Codex keeps its built-in skills in it. */
static void carry_entries(struct carrier *carrier, const char *pattern)
{
    scoped_free char *path = xstrndup(pattern, strlen(pattern) - strlen("/*"));
    scoped_trail struct trail trail = follow(carrier->c, path);
    scoped_strv struct strv names = { 0 };
    list_entries(trail.real, &names);
    if (names.len > MAX_ENTRIES) {
        leave(carrier, "%s (more than %d entries; `read_only` can list it)", path, MAX_ENTRIES);
        return;
    }
    strv_foreach (name, &names) {
        scoped_free char *entry = path_join(path, name);
        if (!text_is_utf8(name, strlen(name)))
            leave(carrier, "%s (its path is not UTF-8)", entry);
        else if (!is_stray(carrier, path, trail.real, name, true))
            carry(carrier, entry, false);
    }
}

/* Settings */

static void filter(struct carrier *carrier, const char *path, const struct tree *how)
{
    WIPE_JSON_IF(true);
    struct compilation *c = carrier->c;
    scoped_trail struct trail trail = follow(c, path);
    if (trail.st.st_mode == 0)
        return;
    scoped_buf struct buf text = { .secret = true }, kept = { 0 };
    scoped_strv struct strv dropped = { 0 };
    const char *why = objection(c, path, &trail);
    if (!why && !file_read(AT_FDCWD, trail.real, MAX_SETTINGS, &text))
        why = errno == EFBIG ? "too large" : "unreadable";
    buf_add_text(&text, "");
    const char *body = text_after(text.data, UTF8_BOM) ?: text.data;
    if (!why && !body[strspn(body, " \t\r\n")])
        return;
    if (!why && (!text_is_utf8(text.data, text.len) ||
                 !(text_ends_with(path, ".json") ? sieve_json : sieve_toml)(
                     body, tree_find(how, "keep"), &kept, &dropped)))
        why = "malformed";
    if (why || kept.len > MAX_KEPT) {
        leave(carrier, "%s (%s)", path, why ?: "too large");
        return;
    }
    const struct tree *to = tree_find(how, "to");
    agent_place(c, to ? to->text : path, kept.data ?: "");
    strv_sort_unique(&dropped);
    scoped_buf struct buf keys = { 0 };
    for (size_t i = 0; i < dropped.len && i <= MAX_NAMED; i++)
        buf_printf(&keys, "%s%.64s", i ? ", " : "", i < MAX_NAMED ? dropped.items[i] : "more");
    if (keys.len > 0)
        leave(carrier, "%s in %s", keys.data, path);
}

static bool keep_private(struct carrier *carrier, const char *path)
{
    scoped_trail struct trail trail = follow(carrier->c, path);
    strv_add(&carrier->private, trail.real);
    return trail.st.st_mode != 0;
}

void agent_carry(struct compilation *c)
{
    const struct tree *section = c->agent->section;
    struct carrier carrier = { c };
    tree_foreach_item (path, tree_find(section, "leave_out"))
        if (keep_private(&carrier, path->text))
            strv_add(&carrier.left_out, path->text);
    tree_foreach_entry (path, how, tree_find(section, "settings"))
        if (keep_private(&carrier, path->text))
            filter(&carrier, path->text, how);
    tree_foreach_item (path, tree_find(section, "carry")) {
        if (text_ends_with(path->text, "/*"))
            carry_entries(&carrier, path->text);
        else
            carry(&carrier, path->text, true);
    }

    scoped_buf struct buf names = { 0 };
    strv_foreach (name, &carrier.left_out)
        buf_printf(&names, "%s%s", names.len ? "; " : "", name);
    if (names.len > 0)
        caller_notice(c, "%s runs without %s", c->agent->name, names.data);
    strv_free(&carrier.private);
    strv_free(&carrier.left_out);
}
