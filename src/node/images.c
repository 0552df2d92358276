#include "node/images.h"

#include "base/alloc.h"
#include "image/store.h"
#include "node/request.h"

bool images_find_root(const struct node *node, const struct policy *policy, char **ret,
                      struct error *err)
{
    *ret = policy->image ? image_root(&node->dirs, policy->image) : NULL;
    return *ret || !policy->image || image_not_found(err, policy->image);
}

/* Appends those of `variables` whose names are not in `unwanted`, a list of names or variables. */
static void add_except(struct strv *env, const struct strv *variables, const struct strv *unwanted)
{
    strv_foreach (variable, variables) {
        size_t len = strcspn(variable, "=");
        bool wanted = true;
        strv_foreach (other, unwanted)
            wanted &= strcspn(other, "=") != len || strncmp(other, variable, len) != 0;
        if (wanted)
            strv_add(env, variable);
    }
}

void images_add_env(const struct node *node, const struct policy *policy, struct strv *env)
{
    scoped_json json_t *details = policy->image ? image_details(&node->dirs, policy->image) : NULL;
    scoped_strv struct strv variables = { 0 }, taken = { 0 };
    if (!details || !json_to_strv(json_object_get(details, "env"), &variables))
        return;
    /* What Cordon has set so far describes the sandbox: its account and whom it trusts. */
    add_except(&taken, env, &(struct strv){ (char *[]){ "PATH", NULL }, 1 });
    add_except(env, &variables, &taken);
}

bool images_read_env(bool in_image, const json_t *holder, struct strv *env, struct error *err)
{
    if (!in_image)
        return request_read_list(holder, "env", env, err);
    scoped_strv struct strv variables = { 0 }, inherited = { 0 };
    if (!request_read_list(holder, "env", &variables, err) ||
        !request_read_list(holder, "inherited", &inherited, err))
        return false;
    add_except(env, &variables, &inherited);
    return true;
}
