/* A new revision of the policy, in a running sandbox. It is loaded whole or not at all. */
#include "base/alloc.h"
#include "supervisor/inside.h"

struct policy *reload_read_policy(const char *text, const char *layers, struct error *err)
{
    struct error unheard; /* they only name things */
    struct policy *policy = policy_load(cursor_of(text), err);
    if (policy && layers[0]) {
        scoped_json json_t *names = json_parse(cursor_of(layers), &unheard);
        policy_name_layers(policy, names);
    }
    return policy;
}

static void refuse(struct supervisor *sup, uint32_t revision, const struct error *why)
{
    scoped_json json_t *status = control_status(sup);
    json_object_set_new(
        status, "refused",
        json_pack("{s:i, s:o}", "revision", revision, "error", json_from_error(why)));
    link_send_json(sup->node, SUPERVISOR_LOADED, status, NULL, 0);
}

/* For each later `exec`. A process that runs already keeps the variables that it has. */
static void revise_variables(struct supervisor *sup, const struct strv *dropped,
                             const struct strv *added)
{
    struct strv env = { 0 };
    strv_foreach (variable, &sup->env)
        if (!strv_contains(dropped, variable))
            strv_add(&env, variable);
    strv_add_all(&env, added);
    strv_free(&sup->env);
    sup->env = env;
}

static void adopt(struct supervisor *sup, struct policy *next, const char *text, uint32_t revision)
{
    struct policy *last = sup->policy;
    free(sup->policy_text);
    sup->policy_text = xstrdup(text);
    sup->policy = next;
    sup->revision = revision;
    inside_watch_programs(sup);
    network_revise(sup);

    /* There is no way back from here, and half a policy is not to be enforced. */
    struct error err;
    if (commands_load(sup, &err))
        approvals_revise(sup);
    else
        supervisor_fail(sup, &err);
    policy_free(last);
}

bool reload_on_frame(struct supervisor *sup, struct frame *frame)
{
    uint32_t revision;
    const char *text, *layers;
    scoped_strv struct strv dropped = { 0 }, added = { 0 };
    struct cursor *in = &frame->body;
    if (!cursor_u32(in, &revision) || !cursor_string(in, &text) || !cursor_string(in, &layers) ||
        !cursor_strv(in, &dropped) || !cursor_strv(in, &added))
        return false;
    if (sup->ended || !sup->audit) /* the node hears of the end instead */
        return true;
    vigil_drop(sup);

    struct error err;
    struct policy *next = reload_read_policy(text, layers, &err);
    if (!next || !trust_prepare(sup, next, &err) || !commands_prepare(sup, next, &err) ||
        !network_prepare(sup, next, &err)) {
        policy_free(next);
        refuse(sup, revision, &err);
        return true;
    }
    revise_variables(sup, &dropped, &added);
    adopt(sup, next, text, revision);
    if (!sup->ended)
        control_acknowledge(sup);
    return true;
}
