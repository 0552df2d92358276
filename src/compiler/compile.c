#include "compiler/compile.h"

#include "base/wire.h"
#include "compiler/agent.h"
#include "compiler/image.h"
#include "compiler/login.h"
#include "compiler/placement.h"
#include "policy/canonical.h"
#include "policy/rulings.h"

bool compiled_set_document(struct compiled *out, const json_t *document, struct error *err)
{
    out->document = json_incref((json_t *)document);
    canonical_write(&out->bytes, document);
    out->policy = policy_from_document(document, buf_view(&out->bytes), err);
    if (out->policy)
        policy_name_layers(out->policy, json_object_get(out->inputs, "layers"));
    return out->policy && login_check_tunnels(document, err);
}

void compilation_seed(struct compilation *c, const char *path, const char *text)
{
    c->out->home_files = c->out->home_files ?: json_object();
    json_object_set_new(c->out->home_files, path, json_string(text));
}

/* What a person has approved for a sandbox outlasts its files. A deny still beats it. */
static void keep_grants(struct compilation *c)
{
    size_t i;
    const json_t *held;
    json_array_foreach (c->grants, i, held) {
        if (!json_member_is(held, "layer", LAYER_APPROVAL))
            continue;
        json_t *grant = json_copy((json_t *)held);
        ruling_bound(grant, c->merged.locked_by[SECTION_NETWORK]);
        c->merged.rulings = c->merged.rulings ?: json_object();
        json_object_set_new(c->merged.rulings, json_get_string(grant, "id"), grant);
    }
}

static bool write_policy(struct compilation *c)
{
    keep_grants(c);
    c->out->inputs = inputs_collect(c);
    scoped_json json_t *document = layer_document(&c->merged, &c->files);
    if (c->merged.setup)
        json_object_set_new(document, "setup",
                            json_pack("{s:o, s:o}", "command", json_from_bytes(c->merged.setup),
                                      "directory", json_from_bytes(c->repository.root)));
    if (c->agent && c->agent->document)
        json_object_set(document, "agent", c->agent->document);
    if (c->image.pin)
        json_object_set(document, "image", c->image.pin);
    if (c->placement.name)
        json_object_set_new(document, "placement", json_string(c->placement.name));
    return compiled_set_document(c->out, document, c->err);
}

bool compilation_run(struct compilation *c)
{
    c->links = json_object();
    if (!caller_read(c))
        return false;
    gitrepo_find(c);
    if (!sources_read(c) || !caller_check_workdir(c) || !placement_choose(c) || !image_choose(c) ||
        !sources_merge(c))
        return false;

    /* A toolchain is granted only where nothing else decides, and only what is writable in the end
     * needs protecting. */
    if (!grants_settle(c))
        return false;
    if (c->image.pin)
        image_settle_paths(c);
    else if (!c->placement.is_apart)
        toolchain_grant(c);
    protect_defaults(c);
    protect_policy_files(c);
    if (!gitsettings_read(c) || !presets_apply(c) || !agent_models(c) || !provision_attach(c) ||
        !agent_apply(c) || !login_apply(c))
        return false;
    grants_finish(c);

    sources_report(c);
    if (!write_policy(c))
        return false;
    agent_check_models(c);
    return true;
}

bool compilation_run_within(struct compilation *c, const struct policy *current)
{
    c->files = current->files;
    inputs_restore_places(c, c->previous);
    bool compiled = sources_read(c) && placement_choose(c) && image_choose(c) && sources_merge(c) &&
                    presets_apply(c) && agent_models(c) && provision_attach(c) &&
                    agent_apply_again(c, current) && login_allow_hosts(c);
    if (compiled)
        protect_policy_files(c);
    compiled = compiled && write_policy(c);
    c->files = (struct file_policy){ 0 };
    return compiled;
}

void compilation_free(struct compilation *c)
{
    for (size_t i = 0; i < c->source_count; i++) {
        layer_free(&c->sources[i].layer);
        free(c->sources[i].base);
        strv_free(&c->sources[i].left_out);
    }
    free(c->sources);
    strv_free(&c->replaced);
    layer_free(&c->merged);
    agent_free(c->agent);
    json_decref(c->image.pin);
    free(c->image.root);
    free(c->image.source);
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
    json_decref(c->preset_rules);
    json_decref(c->path_layers);
}

bool compile_request(const json_t *request, const struct adverts *adverts, const struct dirs *dirs,
                     const json_t *providers, struct compiled *ret, struct error *err)
{
    struct compiled out = { 0 };
    scoped(
        compilation_free) struct compilation c = { request, dirs, providers, &out, err, adverts };
    if (!compilation_run(&c)) {
        compiled_free(&out);
        return false;
    }
    replaced_report(&c);
    *ret = out;
    return true;
}

void compiled_free(struct compiled *compiled)
{
    buf_free(&compiled->bytes);
    json_decref(compiled->document);
    policy_free(compiled->policy);
    strv_free(&compiled->notices);
    strv_free(&compiled->env);
    strv_free(&compiled->policy_files);
    free(compiled->gitconfig);
    json_decref(compiled->home_files);
    json_decref(compiled->providers);
    json_decref(compiled->obstacle);
    json_decref(compiled->inputs);
    json_decref(compiled->changes);
    *compiled = (struct compiled){ 0 };
}
