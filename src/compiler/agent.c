#include "compiler/agent.h"

#include <ctype.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"
#include "compiler/authored.h"
#include "compiler/builtin.h"
#include "policy/provider.h"

enum {
    HOME_STEM = 24, /* characters of the project's name, and then */
    HOME_HASH = 16, /* digits of its path's hash */
    HOME_PATHS_HASH = 12,
};

void agent_free(struct agent *agent)
{
    if (!agent)
        return;
    tree_release(&agent->root);
    json_decref(agent->document);
    json_decref(agent->words);
    json_decref(agent->models);
    json_decref(agent->providers);
    free(agent->name);
    free(agent->file);
    free(agent);
}

/* Choosing one */

/* Takes over `file`. */
static bool parse(struct compilation *c, const char *name, char *file, const struct buf *text)
{
    agent_free(c->agent);
    struct agent *agent = c->agent = xnew(struct agent);
    *agent = (struct agent){ xstrdup(name), file };
    agent->is_command = c->program && strcmp(path_name(c->program), name) == 0;
    agent->signed_in = json_is_string(json_object_get(c->request, "login"));
    agent->root = tree_parse(file, buf_view(text), c->err);
    agent->section = tree_find(agent->root, "agent");
    if (agent->section) {
        agent->document = json_pack("{s:s}", "name", name);
        agent->words = json_object();
    }
    return agent->root && (!agent->section || agent_check_section(agent->section, c->err));
}

/* A file without the section is only a layer, which applies when it is named. */
static bool find(struct compilation *c, const char *name, bool named, struct buf *text)
{
    if (!provider_name_is_valid(name))
        return true;
    scoped_free char *path = xasprintf("%s/agents/%s.yaml", c->dirs->config, name);
    if (!authored_read(path, TREE_MAX_BYTES, text, c->err) ||
        (text->data && !parse(c, name, move_ptr(&path), text)))
        return false;
    if (c->agent && (named || c->agent->section))
        return true;
    agent_free(move_ptr(&c->agent));
    buf_free(text);
    const struct builtin *builtin = builtin_find(builtin_agents, name);
    if (!builtin || (!named && strcmp(builtin->name, name) != 0))
        return true;
    buf_add_text(text, builtin->text);
    return parse(c, builtin->name, xasprintf("agents/%s.yaml", builtin->name), text);
}

bool agent_choose(struct compilation *c, struct buf *ret_text)
{
    const json_t *given = json_object_get(c->request, "agent");
    if (!given || json_is_null(given)) /* a revision has the agent that its sandbox was made with */
        return c->previous || !c->program || find(c, path_name(c->program), false, ret_text);
    const char *name = json_string_value(given) ?: "";
    if (strcasecmp(name, AGENT_NONE) == 0)
        return true;
    if (!find(c, name, true, ret_text))
        return false;
    if (c->agent)
        return true;
    scoped_buf struct buf known = { 0 };
    for (const struct builtin *builtin = builtin_agents; builtin->name; builtin++)
        buf_printf(&known, "%s, ", builtin->name);
    error_set(c->err, "agent_unknown", "there is no agent named '%.64s'", name);
    return fail_hint(c->err, "use %s" AGENT_NONE ", or write %s/agents/NAME.yaml", known.data,
                     c->dirs->config);
}

/* Filling in the document */

static json_t *member(struct compilation *c, const char *key, json_t *(*empty)(void))
{
    if (!json_object_get(c->agent->document, key))
        json_object_set_new(c->agent->document, key, empty());
    return json_object_get(c->agent->document, key);
}

static char *place_of(const struct compilation *c, const char *path)
{
    return path_clean(c->files.home,
                      text_after(path, "~/") ? path + strspn(path + 1, "/") + 1 : path);
}

void agent_place(struct compilation *c, const char *path, const char *text)
{
    scoped_free char *place = place_of(c, path);
    json_t *files = member(c, "files", json_object);
    json_object_set_new(files, place,
                        json_sprintf("%s%s", json_get_string(files, place) ?: "", text));
}

void agent_mount(struct compilation *c, const char *path, const char *real)
{
    scoped_free char *place = place_of(c, path);
    json_object_set_new(member(c, "mounts", json_object), place, json_string(real));
}

/* Puts a word between the command and its arguments, if the command is the agent. */
static void add_argument(struct compilation *c, const char *word)
{
    if (c->agent->is_command)
        json_array_append_new(member(c, "arguments", json_array), json_string(word));
}

/* With `quoted`, each value is written as between the double quotes of JSON, TOML or YAML. */
static char *fill_in(const struct agent *agent, const char *text, bool quoted)
{
    struct buf out = { 0 };
    for (const char *at; (at = strstr(text, "${"));) {
        size_t len = strcspn(at + 2, "}");
        const char *value = json_string_value(json_object_getn(agent->words, at + 2, len));
        bool known = value && at[2 + len];
        buf_add(&out, text, (size_t)(at - text) + (known ? 0 : 2));
        for (; known && *value; value++) {
            bool plain = !quoted || ((uint8_t)*value >= ' ' && !strchr("\"\\\x7f", *value));
            buf_printf(&out, plain ? "%c" : "\\u%04x", *value);
        }
        text = at + 2 + (known ? len + 1 : 0);
    }
    buf_add_text(&out, text);
    return buf_take(&out);
}

void agent_furnish(struct compilation *c, const struct tree *map)
{
    tree_foreach_entry (name, value, tree_find(map, "env")) {
        scoped_free char *text = fill_in(c->agent, value->text, false);
        strv_add_owned(&c->out->env, xasprintf("%s=%s", name->text, text));
    }
    tree_foreach_entry (path, value, tree_find(map, "files")) {
        scoped_free char *text = fill_in(c->agent, value->text, true);
        agent_place(c, path->text, text);
    }
}

/* The agents record their trust in a linked worktree under the path of its main checkout. */
static void name_places(struct compilation *c)
{
    const struct repository *repository = &c->repository;
    const char *common = repository->common_dir;
    scoped_free char *checkout = common && strcmp(path_name(common), ".git") == 0
                                     ? path_parent(common)
                                     : xstrdup(repository->root);
    json_object_set_new(c->agent->words, "project", json_string(repository->root));
    json_object_set_new(c->agent->words, "checkout", json_string(checkout));
}

json_t *agent_name_home(const struct compilation *c)
{
    const char *root = c->repository.root, *name = path_name(root);
    char digest[DIGEST_SIZE];
    policy_digest(cursor_of(root), digest);
    int stem = 0;
    while (stem < HOME_STEM && (isalnum((uint8_t)name[stem]) || (stem > 0 && name[stem] == '-')))
        stem++;
    return json_sprintf(STATE_HOMES "/%.*s%s%.*s/%s", stem, name, stem ? "-" : "", HOME_HASH,
                        strchr(digest, ':') + 1, c->agent->name);
}

/* Sorts `paths`. */
static void add_paths_variant(struct buf *name, const char *word, struct strv *paths)
{
    if (paths->len == 0)
        return;
    scoped_buf struct buf bytes = { 0 };
    strv_sort_unique(paths);
    buf_put_strv(&bytes, paths);
    char digest[DIGEST_SIZE];
    policy_digest(buf_view(&bytes), digest);
    buf_printf(name, HOME_VARIANT "%s-%.*s", word, HOME_PATHS_HASH, strchr(digest, ':') + 1);
}

/* An agent obeys its home and keeps there what it has read. So a sandbox that may not write the
 * project must leave nothing for one that may, even in part, and one with a `deny` must not get the
 * transcripts of one without. */
static void add_home_variant(const struct compilation *c, struct buf *name)
{
    const char *root = c->repository.root;
    scoped_strv struct strv parts = { 0 }, denied = { 0 };
    if (c->workdir_grantable && file_policy_access(&c->files, root) != FILE_WRITABLE) {
        buf_add_text(name, HOME_VARIANT "read-only");
        strv_foreach (path, &c->files.read_write)
            if (path_within(path, root))
                strv_add(&parts, path);
    }
    add_paths_variant(name, "except", &parts);
    if (c->merged.settings[SETTING_REVIEW].value)
        buf_add_text(name, HOME_VARIANT "review");
    strv_add_all(&denied, &c->files.deny);
    add_paths_variant(name, "deny", &denied);
}

static void choose_home(struct compilation *c)
{
    scoped_json json_t *plain = agent_name_home(c);
    scoped_buf struct buf name = { 0 };
    buf_add_text(&name, json_string_value(plain));
    add_home_variant(c, &name);
    json_object_set_new(c->agent->document, "home", json_string(name.data));

    scoped_strv struct strv homes = { 0 };
    scoped_free char *path = path_join(c->dirs->state, name.data);
    dirs_list_homes(path, &homes);
    if (homes.len > 0 && !strv_contains(&homes, path))
        caller_notice(c,
                      "%s gets the new home %s: its earlier conversations here had another profile "
                      "or other denied paths, and stay in theirs (`cordon home list`)",
                      c->agent->name, path_name(path));
}

/* It stays empty, and supervisor/hook.c hears of each attempt to fill it. */
static void place_hook_cache(struct compilation *c)
{
    const struct tree *cache = tree_find(c->agent->section, "hook_cache");
    if (!cache)
        return;
    scoped_free char *place = place_of(c, cache->text);
    agent_place(c, place, "{}");
    json_object_set_new(c->agent->document, "hook_cache", json_string(place));
}

static bool mount_programs(struct compilation *c)
{
    tree_foreach_entry (path, name, tree_find(c->agent->section, "programs")) {
        scoped_free char *program = file_sibling_program(name->text);
        scoped_trail struct trail trail = resolve(&c->resolver, "/", program ?: "");
        if (!S_ISREG(trail.st.st_mode) || !text_is_utf8(trail.real, strlen(trail.real)))
            return fail_at(c->err, &name->at, "install all of Cordon's programs in one directory",
                           "there is no program %s beside cordond", name->text);
        agent_mount(c, path->text, c->placement.is_apart ? name->text : trail.real);
    }
    return true;
}

static void copy_for_home(struct compilation *c, const char *key)
{
    tree_foreach_entry (path, value, tree_find(c->agent->section, key)) {
        scoped_free char *place = place_of(c, path->text);
        scoped_free char *text = fill_in(c->agent, value->text, true);
        json_object_set_new(member(c, key, json_object), path_below(place, c->files.home),
                            json_string(text));
    }
}

static bool furnishes(const struct compilation *c, const char *dir)
{
    static const char *const keys[] = { "files", "mounts", "seed", "drop" };
    const char *path;
    const json_t *value;
    bool found = false;
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        json_object_foreach (json_object_get(c->agent->document, keys[i]), path, value) {
            scoped_free char *place = path_clean(c->files.home, path);
            found |= path_within(place, dir);
        }
    }
    return found && path_within(dir, c->files.home);
}

static void link_grants(struct compilation *c, const struct strv *grants, const char *link,
                        const char *target)
{
    strv_foreach (grant, grants) {
        scoped_free char *name =
            path_within(grant, target) ? path_clean(link, path_below(grant, target)) : NULL;
        if (name && !furnishes(c, name))
            json_object_set_new_nocheck(c->links, name, json_string_nocheck(grant));
    }
}

/* The user's ~/.claude may be a link into their dotfiles, on the way to a grant. The agent needs a
 * directory there, so each such grant gets a link of its own in that. */
static void unfold_links(struct compilation *c)
{
    const char *link;
    const json_t *value;
    scoped_json json_t *links = json_copy(c->links);
    json_object_foreach (links, link, value) {
        const char *target = json_string_value(value);
        if (!furnishes(c, link))
            continue;
        json_object_del(c->links, link);
        link_grants(c, &c->files.read_only, link, target);
        link_grants(c, &c->files.read_write, link, target);
    }
}

bool agent_apply(struct compilation *c)
{
    struct agent *agent = c->agent;
    if (!agent || !agent->section)
        return true;
    if (!text_is_utf8(c->files.home, strlen(c->files.home)) ||
        !text_is_utf8(c->repository.root, strlen(c->repository.root))) {
        error_set(c->err, "workdir_refused",
                  "%s cannot be set up in a project or home whose path is not UTF-8", agent->name);
        return fail_hint(c->err, "rename the directory, or pass --agent " AGENT_NONE);
    }
    name_places(c);
    if (c->placement.is_apart)
        caller_notice(c, "on %s, %s starts with a new home, and its conversations are not kept",
                      c->placement.name, agent->name);
    else
        choose_home(c);
    agent_point_at_models(c);
    agent_furnish(c, agent->section);
    agent_furnish_models(c);
    tree_foreach_item (word, tree_find(agent->section, "arguments")) {
        scoped_free char *text = fill_in(agent, word->text, false);
        add_argument(c, text);
    }
    copy_for_home(c, "seed");
    copy_for_home(c, "drop");
    agent_carry(c);
    place_hook_cache(c);
    unfold_links(c);
    return mount_programs(c);
}

bool agent_apply_again(struct compilation *c, const struct policy *current)
{
    if (!c->agent || !c->agent->section)
        return true;
    agent_point_at_models(c);
    json_decref(c->agent->document);
    c->agent->document = json_incref(current->agent);
    return true;
}
