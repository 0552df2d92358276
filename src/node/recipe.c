#include "node/recipe.h"

#include <string.h>

static void read_list(const json_t *recipe, const char *member, struct strv *ret)
{
    (void)!json_to_strv(json_object_get(recipe, member), ret); /* the node wrote it */
}

static bool holds_placeholder(const json_t *providers, const char *variable)
{
    size_t i;
    const char *name, *value = strchrnul(variable, '=');
    const json_t *holding, *slot;
    json_object_foreach ((json_t *)providers, name, holding)
        json_array_foreach (json_object_get(holding, "secrets"), i, slot)
            if (*value && strcmp(value + 1, json_get_string(slot, "placeholder") ?: "") == 0)
                return true;
    return false;
}

/* What the compiler had set keeps its place, so that an --env which overrode it still does. */
static json_t *revise_env(const json_t *recipe, const struct compiled *next)
{
    scoped_strv struct strv old = { 0 }, added = { 0 }, env = { 0 };
    read_list(recipe, "env", &old);
    strv_foreach (variable, &next->env)
        if (!strv_contains(&old, variable))
            strv_add(&added, variable);
    strv_foreach (variable, &old) {
        bool withdrawn = holds_placeholder(json_object_get(recipe, "providers"), variable) &&
                         !strv_contains(&next->env, variable);
        if (!withdrawn && !strv_sets(&added, variable))
            strv_add(&env, variable);
    }
    strv_add_all(&env, &added);
    return json_from_strv(&env);
}

static void take_compiled(json_t *recipe, const struct compiled *next)
{
    json_object_set_new(recipe, "env", revise_env(recipe, next));
    json_object_del(recipe, "providers");
    json_object_set(recipe, "providers", next->providers);
    if (next->gitconfig && json_get_bool(next->changes, "relaunch"))
        json_object_set_new(recipe, "gitconfig", json_from_bytes(next->gitconfig));

    scoped_strv struct strv files = { 0 };
    read_list(recipe, "policy_files", &files);
    strv_add_all(&files, &next->policy_files);
    strv_sort_unique(&files);
    if (files.len > 0)
        json_object_set_new(recipe, "policy_files", json_from_strv(&files));
}

json_t *recipe_revise(const json_t *recipe, const json_t *record, const struct compiled *next,
                      bool is_grant)
{
    const json_t *policy = json_object_get(record, "policy");
    json_t *last = json_copy((json_t *)recipe);
    json_object_del(last, "previous");
    json_t *revised = json_copy(last);
    json_object_set_new(revised, "previous",
                        json_pack("{s:O, s:O, s:o}", "digest", json_object_get(policy, "digest"),
                                  "revision", json_object_get(policy, "revision"), "recipe", last));
    json_object_set(revised, "inputs", next->inputs);
    if (!is_grant)
        take_compiled(revised, next);
    return revised;
}

void recipe_diff_env(const json_t *recipe, const json_t *other, struct strv *ret)
{
    scoped_strv struct strv ours = { 0 }, theirs = { 0 };
    read_list(recipe, "env", &ours);
    read_list(other, "env", &theirs);
    strv_foreach (variable, &ours)
        if (!strv_contains(&theirs, variable))
            strv_add(ret, variable);
}

void recipe_put_layers(struct buf *out, const json_t *recipe)
{
    const json_t *layers = json_object_get(json_object_get(recipe, "inputs"), "layers");
    if (layers)
        json_write(out, layers);
    buf_put_string(out, "");
}
