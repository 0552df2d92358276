/* The layers that people wrote: workspace, project, agent and flags, merged in that order. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "compiler/agent.h"
#include "compiler/authored.h"
#include "compiler/image.h"
#include "compiler/placement.h"
#include "compiler/trust.h"
#include "policy/rules.h"
#include "policy/rulings.h"

static struct source *add_source(struct compilation *c, const char *name, const char *base)
{
    c->sources = xreallocarray(c->sources, c->source_count + 1, sizeof *c->sources);
    struct source *source = &c->sources[c->source_count++];
    *source = (struct source){ .layer.name = name, .base = xstrdup(base) };
    if (source > c->sources)
        source->layer.spent = source[-1].layer.spent;
    return source;
}

static bool add_text(struct compilation *c, const char *name, const char *file, struct cursor text)
{
    return layer_read(&add_source(c, name, c->repository.root)->layer, file, text, c->err);
}

static bool add_workspace(struct compilation *c)
{
    scoped_buf struct buf text = { 0 };
    scoped_free char *path = path_join(c->dirs->config, "policy.yaml");
    return authored_read(path, TREE_MAX_BYTES, &text, c->err) &&
           (!text.data || add_text(c, LAYER_WORKSPACE, path, buf_view(&text)));
}

static bool add_agent(struct compilation *c)
{
    scoped_buf struct buf text = { 0 };
    return agent_choose(c, &text) &&
           (!c->agent || add_text(c, LAYER_AGENT, c->agent->file, buf_view(&text)));
}

static bool has_chosen(const struct compilation *c)
{
    return json_array_size(json_object_get(c->request, "policies")) > 0;
}

/* The file in `dir`, with `root` for its `./`. */
static bool add_project_file(struct compilation *c, const char *dir, const char *root,
                             enum source_trust trust)
{
    scoped_buf struct buf read = { 0 };
    scoped_free char *path = path_join(dir, PROJECT_POLICY);
    if (has_chosen(c) && !c->keeps_found) {
        if (access(path, F_OK) == 0)
            strv_add(&c->replaced, path);
        return true;
    }
    bool supposed = trust == SOURCE_FOUND && dir == root && c->supposed.text.data;
    if (!supposed && !authored_read(path, TREE_MAX_BYTES, &read, c->err))
        return false;
    struct cursor text = supposed ? c->supposed.text : buf_view(&read);
    if (!text.data)
        return true;
    enum trust_state state = trust != SOURCE_FOUND || c->keeps_found ? TRUST_NONE
                             : !supposed           ? trust_check(c->dirs, path, text)
                             : c->supposed.trusted ? TRUST_HOLDS
                                                   : TRUST_NONE;
    struct source *source = add_source(c, LAYER_PROJECT, root);
    source->trust = state == TRUST_HOLDS ? SOURCE_CHOSEN : trust;
    source->lapsed = state == TRUST_LAPSED;
    return layer_read(&source->layer, path, text, c->err);
}

static bool add_chosen(struct compilation *c, const json_t *policies)
{
    if (json_array_size(policies) > COMPILE_MAX_POLICIES) {
        error_set(c->err, "policy_invalid", "there are more than %d policy files",
                  COMPILE_MAX_POLICIES);
        return fail_hint(c->err, "join some of them");
    }
    for (size_t i = 0; i < json_array_size(policies); i++) {
        const json_t *policy = json_array_get(policies, i);
        scoped_free char *file = json_to_bytes(json_object_get(policy, "file"));
        scoped_free char *text = json_to_bytes(json_object_get(policy, "text"));
        if (!file || !text)
            return fail(c->err, "bad_request",
                        "each of `policies` must have a `file` and a `text`");
        if (!add_text(c, LAYER_PROJECT, file, cursor_of(text)))
            return false;
    }
    return true;
}

static bool have_same_file(const char *dir, const char *other)
{
    scoped_buf struct buf theirs = { 0 }, ours = { 0 };
    scoped_free char *their_path = path_join(other, PROJECT_POLICY);
    scoped_free char *our_path = path_join(dir, PROJECT_POLICY);
    return file_read(AT_FDCWD, their_path, TREE_MAX_BYTES, &theirs) &&
           file_read(AT_FDCWD, our_path, TREE_MAX_BYTES, &ours) && ours.len > 0 &&
           ours.len == theirs.len && memcmp(ours.data, theirs.data, ours.len) == 0;
}

/* Whoever runs in a subdirectory that has a file expects its denials to hold. These are the files
 * between `root` and the working directory, or the repository `nested` if there is one. */
static bool add_inner(struct compilation *c, const char *root, const char *nested,
                      const char *origin)
{
    for (char *next = nested ? path_parent(nested) : xstrdup(c->files.workdir);;) {
        scoped_free char *dir = next;
        if (strcmp(dir, root) == 0 || !path_within(dir, root))
            return true;
        scoped_free char *twin = origin ? path_clean(origin, path_below(dir, root)) : NULL;
        if (twin && !have_same_file(dir, twin) && !add_project_file(c, twin, dir, SOURCE_INNER))
            return false;
        if (!add_project_file(c, dir, dir, SOURCE_INNER))
            return false;
        next = path_parent(dir);
    }
}

/* Where anyone may make a file, a stranger's could stop every launch beneath it. The directory's
 * owner can do that anyway. */
static bool is_safe_to_heed(struct compilation *c, const char *dir)
{
    struct stat file, holder;
    scoped_free char *path = path_join(dir, PROJECT_POLICY);
    if (stat(dir, &holder) < 0 || !(holder.st_mode & S_IWOTH))
        return true;
    if (lstat(path, &file) < 0)
        return false;
    if (file.st_uid == holder.st_uid || file.st_uid == c->workdir_owner || file.st_uid == geteuid())
        return true;
    caller_notice(c, "%s is ignored: it is another user's, in a directory that anyone may write",
                  path);
    return false;
}

/* The files above `top`, where no repository says how far a project reaches. */
static bool add_above(struct compilation *c, const char *top)
{
    for (char *next = gitrepo_step_out(c, top); next;) {
        scoped_free char *dir = next;
        if (is_safe_to_heed(c, dir) && !add_project_file(c, dir, dir, SOURCE_ENCLOSING))
            return false;
        next = gitrepo_step_out(c, dir);
    }
    return true;
}

/* What is around the project has a say too. Otherwise `cd` or `git init` in a subdirectory would be
 * enough to shed the project's denials for the next launch there. */
static bool add_enclosing(struct compilation *c)
{
    for (char *next = xstrdup(c->repository.root);;) {
        scoped_free char *nested = next;
        scoped_free char *root = gitrepo_enclosing(c, nested);
        if (!root)
            return add_above(c, nested);
        if (!add_inner(c, root, nested, NULL) || !add_project_file(c, root, root, SOURCE_ENCLOSING))
            return false;
        next = move_ptr(&root);
    }
}

/* A worktree made for the run has only what was committed, and nobody's trust. So the files of the
 * checkout that it came from apply as well, and the one at the root stands in for an exact copy. */
static bool add_found(struct compilation *c)
{
    const char *root = c->repository.root;
    scoped_free char *origin = json_to_bytes(json_object_get(c->request, "worktree_of"));
    bool is_copy = origin && !c->supposed.text.data && have_same_file(root, origin);
    return (!origin || add_project_file(c, origin, root, SOURCE_FOUND)) &&
           (is_copy || add_project_file(c, root, root, SOURCE_FOUND)) &&
           (!c->workdir_grantable || add_enclosing(c)) && add_inner(c, root, NULL, origin);
}

bool sources_read(struct compilation *c)
{
    const json_t *policies = json_object_get(c->request, "policies");
    if (policies && !json_is_array(policies))
        return fail(c->err, "bad_request", "the request's `policies` must be an array");
    scoped_json json_t *flags = presets_split(c);
    return add_workspace(c) && add_chosen(c, policies) && (c->previous || add_found(c)) &&
           add_agent(c) &&
           layer_read_flags(&add_source(c, LAYER_FLAGS, c->repository.root)->layer, flags, c->err);
}

/* The kernel names a running program by its real path. Of a pattern, the part before the first
 * wildcard's directory is resolved. */
static char *resolve_binary(void *compilation, const char *text)
{
    struct compilation *c = compilation;
    scoped_free char *expanded = caller_expand(c, c->repository.root, text);
    scoped_free char *path = path_clean("/", expanded);
    const char *star = strchr(path, '*');
    const char *rest = star ? memrchr(path, '/', (size_t)(star - path)) : path + strlen(path);
    scoped_free char *literal = xstrndup(path, (size_t)(rest - path));
    scoped_free char *in_image = image_real_path(c, literal[0] ? literal : "/");
    if (in_image)
        return path_clean(in_image, star ? rest + 1 : "");
    if (placement_is_foreign(c, path))
        return move_ptr(&path);
    scoped_trail struct trail trail = resolve(&c->resolver, "/", literal);
    return path_clean(trail.real, star ? rest + 1 : "");
}

bool sources_add_layer(struct compilation *c, struct layer *layer)
{
    rules_resolve_binaries(layer->rules, resolve_binary, c);
    if (!layer_admit(&c->merged, layer, c->err))
        return false;
    layer_merge(&c->merged, layer);
    return true;
}

bool sources_merge(struct compilation *c)
{
    struct layer *merged = &c->merged;
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        source->files_locked_by = merged->locked_by[SECTION_FILES];
        if (merged->settings[SETTING_READ_ONLY].value)
            source->project_locked_by = merged->locked_by[SECTION_PROFILE];
        if (source->trust != SOURCE_CHOSEN) {
            rules_resolve_binaries(source->layer.rules, resolve_binary, c);
            layer_narrow(merged, &source->layer, &source->left_out);
        } else if (!sources_add_layer(c, &source->layer)) {
            return false;
        }
    }
    return inbound_check(&merged->inbound, c->err);
}

static void report_first_pitfall(struct compilation *c, const struct layer *layer)
{
    const char *id;
    const json_t *ruling;
    json_object_foreach (layer->rulings, id, ruling) {
        scoped_free char *pitfall = ruling_pitfall(ruling);
        if (pitfall) {
            caller_notice(c, "%s:%u: %s", layer->file, ruling_origin(ruling, NULL).line, pitfall);
            return;
        }
    }
}

void sources_report(struct compilation *c)
{
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        report_first_pitfall(c, &source->layer);
        if (source->trust == SOURCE_INNER && source->left_out.len > 0)
            caller_notice(c,
                          "%s is not at the project's root, so it only narrows; pass it with "
                          "--policy to apply all of it",
                          source->layer.file);
        if (source->trust != SOURCE_FOUND || source->left_out.len == 0)
            continue;
        scoped_buf struct buf keys = { 0 };
        strv_sort_unique(&source->left_out);
        strv_foreach (key, &source->left_out)
            buf_printf(&keys, "%s%s", keys.len ? ", " : "", key);
        caller_notice(c,
                      "%s %s, so it only narrows; what would widen (%s) is left out. Once you have "
                      "read it, run `cordon policy trust`, or pass it with --policy",
                      source->layer.file,
                      source->lapsed ? "has changed since you trusted it" : "came with the project",
                      keys.data);
    }
}
