/* What comes along from the user's own home: instructions, skills and commands as they are, and of
 * a file of settings only the keys that are listed, since any other may hold a secret. */
#include <dirent.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wipe.h"
#include "compiler/agent.h"

enum {
    MAX_SETTINGS = 1 << 20,
    MAX_KEPT = 64 << 10,
    MAX_LINKS = 128, /* followed in one directory */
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

static bool overlaps(const struct strv *paths, const char *real)
{
    strv_foreach (path, paths)
        if (path_within(real, path) || path_within(path, real))
            return true;
    return false;
}

/* Why it stays outside, or NULL. */
static const char *objection(struct compilation *c, const struct trail *trail)
{
    if (c->merged.locked_by[SECTION_FILES])
        return "the policy locks files";
    if (overlaps(&c->files.deny, trail->real) || overlaps(&c->own_dirs, trail->real))
        return "denied";
    if (grants_planted_link(c, trail))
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
    const char *why = objection(c, trail);
    if (!why &&
        (path_within(c->files.home, trail->real) || overlaps(&carrier->private, trail->real)))
        why = "it leads to credentials";
    if (why)
        leave(carrier, "%s (%s)", path, why);
    return !why;
}

/* A link that leaves the directory would dangle inside. What it leads to is not brought in on its
 * word: skills are downloaded, and one could point at a key. */
static void name_stray_links(struct carrier *carrier, const char *path, const char *real)
{
    struct compilation *c = carrier->c;
    DIR *dir = opendir(real);
    size_t links = 0;
    for (const struct dirent *entry; dir && links < MAX_LINKS && (entry = readdir(dir));) {
        if (entry->d_type != DT_LNK)
            continue;
        links++;
        scoped_trail struct trail trail = resolve(&c->resolver, real, entry->d_name);
        if (!path_within(trail.real, real) &&
            file_policy_access(&c->files, trail.real) == FILE_HIDDEN)
            leave(carrier, "%s/%s (a link to %s, which `read_only` can list)", path, entry->d_name,
                  trail.real);
    }
    if (dir)
        closedir(dir);
}

static void carry(struct carrier *carrier, const char *path)
{
    scoped_trail struct trail trail = follow(carrier->c, path);
    scoped_free char *place = path_clean(carrier->c->files.home, path + strlen("~/"));
    bool granted = file_policy_access(&carrier->c->files, place) != FILE_HIDDEN;
    if (granted || !admits(carrier, path, &trail))
        return;
    agent_mount(carrier->c, path, trail.real);
    name_stray_links(carrier, path, trail.real);
}

/* Settings */

static bool keeps(const struct tree *keep, const char *key)
{
    tree_foreach_item (listed, keep)
        if (strcmp(listed->text, key) == 0)
            return true;
    return false;
}

static bool filter_json(const char *text, const struct tree *keep, struct buf *out,
                        struct strv *dropped)
{
    struct error unused;
    scoped_json json_t *all = json_parse((struct cursor){ text, strlen(text) }, &unused);
    scoped_json json_t *kept = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (all, key, value) {
        if (keeps(keep, key))
            json_object_set(kept, key, value);
        else if (key[0] != '$')
            strv_add(dropped, key);
    }
    json_write(out, kept);
    return json_is_object(all);
}

/* Past the string that starts at `at` (TOML 1.0, "String"), or NULL if it never ends. */
static const char *skip_toml_string(const char *at)
{
    char quote = *at;
    size_t marks = at[1] == quote && at[2] == quote ? 3 : 1;
    for (at += marks; *at && (marks == 3 || *at != '\n'); at++) {
        size_t run = strspn(at, (char[]){ quote, 0 });
        if (run >= marks)
            return at + (marks == 3 ? run : 1);
        if (quote == '"' && *at == '\\' && at[1])
            at++;
    }
    return NULL;
}

/* The end of the line on which a pair or a table's header ends, or NULL. *ret_content is where its
 * final comment starts. */
static const char *skip_toml_statement(const char *at, const char **ret_content)
{
    int depth = 0;
    for (*ret_content = at; at && *at && (*at != '\n' || depth > 0);) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (*at == '#')
            at = strchrnul(at, '\n');
        else
            *ret_content = at = *at == '"' || *at == '\'' ? skip_toml_string(at) : at + 1;
    }
    return depth == 0 ? at : NULL;
}

/* Keeps the pairs and whole tables whose key, up to its first dot, is listed. */
static bool filter_toml(const char *text, const struct tree *keep, struct buf *out,
                        struct strv *dropped)
{
    bool in_table = false, kept = false;
    while (*(text += strspn(text, " \t\r\n"))) {
        const char *content, *end = skip_toml_statement(text, &content);
        if (!end)
            return false;
        if (*text == '[' || (!in_table && *text != '#')) {
            in_table = *text == '[';
            const char *start = text + strspn(text, "[ \t\"'");
            scoped_free char *key = xstrndup(start, strcspn(start, "]=. \t\r\n\"'"));
            kept = keeps(keep, key);
            if (!kept)
                strv_add(dropped, key);
        }
        while (content > text && strchr(" \t\r", content[-1]))
            content--;
        if (kept && content > text)
            buf_printf(out, "%.*s\n", (int)(content - text), text);
        text = end;
    }
    return true;
}

static void filter(struct carrier *carrier, const char *path, const struct tree *how)
{
    WIPE_JSON_IF(true);
    struct compilation *c = carrier->c;
    scoped_trail struct trail trail = follow(c, path);
    if (trail.st.st_mode == 0)
        return;
    scoped_buf struct buf text = { .secret = true }, kept = { 0 };
    scoped_strv struct strv dropped = { 0 };
    const char *why = objection(c, &trail);
    if (!why && !file_read(AT_FDCWD, trail.real, MAX_SETTINGS, &text))
        why = errno == EFBIG ? "too large" : "unreadable";
    buf_add_text(&text, "");
    const char *body = text_after(text.data, UTF8_BOM) ?: text.data;
    if (!why && !body[strspn(body, " \t\r\n")])
        return;
    if (!why && (!text_is_utf8(text.data, text.len) ||
                 !(text_ends_with(path, ".json") ? filter_json : filter_toml)(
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
    tree_foreach_item (path, tree_find(section, "carry"))
        carry(&carrier, path->text);

    scoped_buf struct buf names = { 0 };
    strv_foreach (name, &carrier.left_out)
        buf_printf(&names, "%s%s", names.len ? "; " : "", name);
    if (names.len > 0)
        caller_notice(c, "%s runs without %s", c->agent->name, names.data);
    strv_free(&carrier.private);
    strv_free(&carrier.left_out);
}
