#include "compiler/agent_plan.h"

#include "base/path.h"
#include "compiler/agent.h"

static const struct {
    const char *file, *preset;
} manifests[] = {
    { "package.json", "npm" }, { "pyproject.toml", "pip" }, { "requirements.txt", "pip" },
    { "setup.py", "pip" },     { "Cargo.toml", "cargo" },   { "go.mod", "go" },
};

static json_t *find_presets(const struct compilation *c)
{
    scoped_strv struct strv presets = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(manifests); i++) {
        scoped_free char *at_root = path_join(c->repository.root, manifests[i].file);
        scoped_free char *here = path_join(c->files.workdir, manifests[i].file);
        if (access(at_root, F_OK) == 0 || access(here, F_OK) == 0)
            strv_add(&presets, manifests[i].preset);
    }
    strv_sort_unique(&presets);
    return json_from_strv(&presets);
}

static json_t *list_variables(const struct tree *section)
{
    json_t *variables = json_array();
    tree_foreach_entry (id, model, tree_find(section, "models")) {
        const struct tree *url_variable = tree_find(model, "url_variable");
        tree_foreach_item (key, tree_find(model, "key"))
            json_array_append_new(variables, json_string(key->text));
        if (url_variable)
            json_array_append_new(variables, json_string(url_variable->text));
    }
    return variables;
}

json_t *agent_plan(const json_t *request, const struct dirs *dirs, struct error *err)
{
    scoped(compiled_free) struct compiled out = { 0 };
    scoped(compilation_free) struct compilation c = {
        .request = request, .dirs = dirs, .out = &out, .err = err, .links = json_object()
    };
    scoped_buf struct buf text = { 0 };
    if (!caller_read(&c) || !agent_choose(&c, &text))
        return NULL;
    gitrepo_find(&c);
    if (!c.agent || !c.agent->section) /* for `cordon init` */
        return json_pack("{s:o*, s:o}", "project",
                         c.workdir_grantable ? json_from_bytes(c.repository.root) : NULL, "presets",
                         find_presets(&c));
    return json_pack("{s:s, s:o, s:o, s:o, s:b}", "name", c.agent->name, "variables",
                     list_variables(c.agent->section), "home", agent_name_home(&c), "presets",
                     find_presets(&c), "offer", c.workdir_grantable && !agent_is_only_asked(&c));
}
