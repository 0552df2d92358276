#include "compiler/revise.h"

#include "compiler/compilation.h"
#include "policy/action.h"
#include "policy/changes.h"
#include "policy/network.h"
#include "policy/rulings.h"

/* Grants */

/* Beneath a ceiling a grant opens nothing, so it must answer an ask, or be allowed already. */
static bool check_within(const struct policy *policy, const json_t *grant, const char *locked_by,
                         struct error *err)
{
    enum effect effect;
    size_t i;
    const json_t *subject = ruling_subject(grant, &effect), *value;
    const char *name = json_get_string(subject, "host");
    struct host host;
    if (!name || !host_parse(cursor_of(name), &host, NULL))
        return true;
    json_array_foreach (json_object_get(subject, "ports"), i, value) {
        struct network_query query = { &host, (uint16_t)json_integer_value(value),
                                       &(struct strv){ 0 }, .approved = true };
        struct network_verdict verdict = network_decide(policy->network, &query);
        if (verdict.allowed ||
            (verdict.reason == NETWORK_NO_PROGRAM &&
             rulebook_decide_host(policy->rules, &host, query.port).effect == ACTION_ASK))
            continue;
        scoped_free char *what = xasprintf("to allow %s:%u", name, query.port);
        return layer_refuse_locked(locked_by, SECTION_NETWORK, &(struct origin){ 0 }, what, err);
    }
    return true;
}

bool revise_check_not_denied(const struct policy *policy, const json_t *grant, struct error *err)
{
    struct action_verdict verdict = policy_decide_subject(policy, grant);
    if (verdict.effect != ACTION_DENY)
        return true;
    scoped_buf struct buf subject = { 0 };
    ruling_describe(grant, &subject);
    error_set(err, "rule_denied", "the %s layer's rule `%s` denies the %.600s",
              policy_rule_layer(policy, verdict.rule), verdict.rule, subject.data);
    return fail_hint(err,
                     "no approval overrides a deny: change that rule, and run `cordon policy set`");
}

static bool add_grant(const struct compiled *old, const json_t *given, struct compiled *out,
                      struct error *err)
{
    const char *locked_by =
        json_get_string(json_object_get(old->document, "locked"), section_names[SECTION_NETWORK]);
    scoped_json json_t *grant = ruling_from_grant(given, err);
    if (!grant || !revise_check_not_denied(old->policy, grant, err) ||
        (locked_by && !check_within(old->policy, grant, locked_by, err)))
        return false;
    ruling_bound(grant, locked_by);
    scoped_json json_t *rulings = rulings_from_list(json_object_get(old->document, "rules"));
    const char *id = json_get_string(grant, "id");
    json_t *widens = json_array();
    if (!json_object_get(rulings, id))
        json_array_append_new(widens, changes_tell_ruling(grant));
    out->changes = json_pack("{s:o, s:[], s:b}", "widens", widens, "narrows", "relaunch", false);
    out->inputs = json_incref(old->inputs);

    json_object_set(rulings, id, grant);
    scoped_json json_t *document = json_copy(old->document);
    json_object_set_new(document, "rules", rulings_to_list(rulings));
    return compiled_set_document(out, document, err);
}

/* A new project layer */

struct revision {
    const struct compiled *old;
    const json_t *request, *providers;
    json_t *advert;
    const struct dirs *dirs;
};

static const json_t *the_advert(void *advert, const char *driver, struct error *err)
{
    return advert;
}

/* Fills `out` afresh, and says what about it is fixed at creation and differs. */
static bool compile_again(const struct revision *revision, bool same_files, struct compiled *out,
                          struct strv *fixed, struct error *err)
{
    const struct compiled *old = revision->old;
    compiled_free(out);
    strv_free(fixed);
    scoped(compilation_free) struct compilation c = {
        revision->request,
        revision->dirs,
        revision->providers,
        out,
        err,
        &(struct adverts){ the_advert, revision->advert },
        old->inputs,
        json_object_get(old->document, "rules"),
    };
    if (!(same_files ? compilation_run_within(&c, old->policy) : compilation_run(&c)))
        return false;
    changes_fixed(old->document, old->policy, out->document, out->policy, fixed);
    return true;
}

static bool need_relaunch(const struct strv *fixed, struct error *err)
{
    scoped_buf struct buf keys = { 0 };
    strv_foreach (key, fixed)
        buf_printf(&keys, "%s%s", keys.len ? ", " : "", key);
    error_set(err, "relaunch_required", "this changes what is fixed when a sandbox is made: %s",
              keys.data);
    return fail_hint(err, "add --relaunch to start the sandbox again under it");
}

/* The disk has moved on since the launch. It is consulted only if the authors changed something
 * that it bears on, or else a new toolchain or link would look like such a change. */
static bool set_policies(const struct revision *revision, bool may_relaunch, struct compiled *out,
                         struct error *err)
{
    const struct compiled *old = revision->old;
    scoped_strv struct strv fixed = { 0 };
    if (!compile_again(revision, true, out, &fixed, err))
        return false;
    bool same_paths =
        json_member_is(old->inputs, "paths", json_get_string(out->inputs, "paths") ?: "") &&
        json_equal(json_object_get(old->inputs, "driver") ?: json_null(),
                   json_object_get(out->inputs, "driver") ?: json_null());
    if ((!same_paths || (fixed.len > 0 && may_relaunch)) &&
        !compile_again(revision, false, out, &fixed, err))
        return false;
    if (fixed.len > 0 && !may_relaunch)
        return need_relaunch(&fixed, err);
    out->changes = changes_between(old->document, old->policy, out->document, out->policy);
    json_object_set_new(out->changes, "relaunch", json_boolean(fixed.len > 0));
    return true;
}

static bool revise(struct revision *revision, const json_t *change, struct compiled *out,
                   struct error *err)
{
    const json_t *grant = json_object_get(change, "grant");
    if (grant)
        return add_grant(revision->old, grant, out, err);
    json_t *policies = json_object_get(change, "policies");
    if (json_array_size(policies) == 0)
        return fail(err, "bad_request", "a change needs `policies` or a `grant`");
    scoped_json json_t *request = inputs_request(revision->old->inputs, err);
    if (!request)
        return false;
    json_object_set(request, "policies", policies);
    revision->request = request;
    return set_policies(revision, json_get_bool(change, "relaunch"), out, err);
}

bool compile_revision(const json_t *inputs, struct cursor current, const json_t *change,
                      const struct dirs *dirs, const json_t *providers, struct compiled *ret,
                      struct error *err)
{
    scoped(compiled_free) struct compiled old = { .inputs = json_incref((json_t *)inputs),
                                                  .document = json_parse(current, err) };
    old.policy = old.document ? policy_from_document(old.document, current, err) : NULL;
    if (!old.policy)
        return false;
    policy_name_layers(old.policy, json_object_get(inputs, "layers"));

    struct compiled out = { 0 };
    struct revision revision = { &old, NULL, providers,
                                 json_object_get(change, "advert")
                                     ?: json_object_get(inputs, "driver"),
                                 dirs };
    if (!revise(&revision, change, &out, err)) {
        compiled_free(&out);
        return false;
    }
    *ret = out;
    return true;
}
