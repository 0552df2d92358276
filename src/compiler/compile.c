#include "compiler/compile.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "compiler/compilation.h"
#include "policy/canonical.h"
#include "policy/rules.h"

static struct source *add_source(struct compilation *c, const char *base)
{
    c->sources = xreallocarray(c->sources, c->source_count + 1, sizeof *c->sources);
    struct source *source = &c->sources[c->source_count++];
    *source = (struct source){ .base = xstrdup(base) };
    return source;
}

static bool add_file(struct compilation *c, const char *path, const char *base,
                     enum source_trust trust)
{
    scoped_buf struct buf text = { 0 };
    if (!file_read(AT_FDCWD, path, TREE_MAX_BYTES, &text) && errno != EFBIG) {
        if (errno == ENOENT)
            return true;
        error_set_errno(c->err, "policy_unreadable", "cannot read %s", path);
        return fail_hint(c->err, "make it a regular file that you can read, or remove it");
    }
    struct source *source = add_source(c, base);
    source->trust = trust;
    return layer_read(&source->layer, path, (struct cursor){ text.data, text.len }, c->err);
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
        if (!layer_read(&add_source(c, c->repository.root)->layer, file,
                        (struct cursor){ text, strlen(text) }, c->err))
            return false;
    }
    return true;
}

/* Outer repositories have a say too. Otherwise `git init` in a subdirectory would be enough to
 * shed the project's denials for the next launch there. */
static bool add_found(struct compilation *c)
{
    enum source_trust trust = SOURCE_FOUND;
    for (char *next = xstrdup(c->repository.root); next; trust = SOURCE_ENCLOSING) {
        scoped_free char *root = next;
        scoped_free char *path = path_join(root, PROJECT_POLICY);
        if (!add_file(c, path, root, trust))
            return false;
        next = c->repository.git_dir || c->repository.indirect ? gitrepo_enclosing(c, root) : NULL;
    }
    return true;
}

static bool read_layers(struct compilation *c)
{
    const json_t *policies = json_object_get(c->request, "policies");
    if (policies && !json_is_array(policies))
        return fail(c->err, "bad_request", "the request's `policies` must be an array");
    scoped_free char *workspace = path_join(c->dirs->config, "policy.yaml");
    scoped_json json_t *flags = presets_split(c);
    return add_file(c, workspace, c->repository.root, SOURCE_CHOSEN) &&
           (json_array_size(policies) > 0 ? add_chosen(c, policies) : add_found(c)) &&
           layer_read_flags(&add_source(c, c->repository.root)->layer, flags, c->err);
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
    scoped_trail struct trail trail = resolve(&c->resolver, "/", literal);
    return path_clean(trail.real, star ? rest + 1 : "");
}

void compilation_merge(struct compilation *c, struct layer *layer)
{
    rules_resolve_binaries(layer->rules, resolve_binary, c);
    layer_merge(&c->merged, layer);
}

static void merge_layers(struct compilation *c)
{
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        rules_resolve_binaries(source->layer.rules, resolve_binary, c);
        if (source->trust == SOURCE_CHOSEN)
            layer_merge(&c->merged, &source->layer);
        else
            layer_narrow(&c->merged, &source->layer, &source->left_out);
    }
}

static void report_left_out(struct compilation *c)
{
    for (struct source *source = c->sources; source < c->sources + c->source_count; source++) {
        if (source->trust != SOURCE_FOUND || source->left_out.len == 0)
            continue;
        scoped_buf struct buf keys = { 0 };
        strv_sort_unique(&source->left_out);
        strv_foreach (key, &source->left_out)
            buf_printf(&keys, "%s%s", keys.len ? ", " : "", key);
        caller_notice(c,
                      "%s came with the project, so it only narrows; what would widen (%s) is "
                      "left out. Once you have read it, pass it with --policy",
                      source->layer.file, keys.data);
    }
}

static bool write_policy(struct compilation *c)
{
    struct compiled *out = c->out;
    scoped_json json_t *document = layer_document(&c->merged, &c->files);
    canonical_write(&out->bytes, document);
    out->policy =
        policy_from_document(document, (struct cursor){ out->bytes.data, out->bytes.len }, c->err);
    return out->policy != NULL;
}

static bool run_stages(struct compilation *c, const struct baseline *baseline)
{
    if (!caller_read(c))
        return false;
    gitrepo_find(c);
    if (!read_layers(c) || !caller_check_workdir(c))
        return false;
    merge_layers(c);

    /* A toolchain is granted only where nothing else decides, and only what is writable in the end
     * needs protecting. */
    if (!grants_settle(c, baseline))
        return false;
    toolchain_grant(c);
    protect_defaults(c);
    protect_policy_files(c);
    if (!gitsettings_read(c) || !presets_apply(c) || !provision_attach(c))
        return false;
    grants_finish(c);

    report_left_out(c);
    return write_policy(c);
}

static void compilation_free(struct compilation *c)
{
    for (size_t i = 0; i < c->source_count; i++) {
        layer_free(&c->sources[i].layer);
        free(c->sources[i].base);
        strv_free(&c->sources[i].left_out);
    }
    free(c->sources);
    layer_free(&c->merged);
    free(c->program);
    free(c->search_path);
    free(c->given_home);
    free(c->repository.root);
    free(c->repository.git_dir);
    free(c->repository.common_dir);
    buf_free(&c->resolver.last);
    file_policy_free(&c->files);
    strv_free(&c->own_dirs);
    strv_free(&c->exposed);
    strv_free(&c->lifted);
    json_decref(c->links);
}

bool compile_request(const json_t *request, const struct baseline *baseline,
                     const struct dirs *dirs, const json_t *providers, struct compiled *ret,
                     struct error *err)
{
    struct compiled out = { 0 };
    scoped(compilation_free) struct compilation c = { .request = request,
                                                      .dirs = dirs,
                                                      .providers = providers,
                                                      .out = &out,
                                                      .err = err,
                                                      .links = json_object() };
    if (!run_stages(&c, baseline)) {
        compiled_free(&out);
        return false;
    }
    *ret = out;
    return true;
}

void compiled_free(struct compiled *compiled)
{
    buf_free(&compiled->bytes);
    policy_free(compiled->policy);
    strv_free(&compiled->notices);
    strv_free(&compiled->env);
    strv_free(&compiled->policy_files);
    free(compiled->gitconfig);
    json_decref(compiled->home_files);
    json_decref(compiled->providers);
    *compiled = (struct compiled){ 0 };
}
