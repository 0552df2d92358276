/* A session's ward is compiled as the person's own `cordon run` would be. A sandbox's ward, its
 * child, is not compiled at all: the files and the disk have moved on, and the parent has had a
 * hand in that. It starts from the very bytes that its parent runs under. */
#include "node/delegate/derive.h"

#include <sys/param.h>

#include "base/clock.h"
#include "compiler/compilation.h"
#include "node/delegate/delegate.h"
#include "node/delegate/narrow.h"
#include "node/delegate/sessions.h"
#include "node/kept.h"
#include "node/launch.h"
#include "node/placement/placement.h"
#include "node/recipe.h"
#include "node/version.h"
#include "policy/changes.h"
#include "policy/rulings.h"

static const struct box *find_parent(const struct client *client, struct error *err)
{
    const struct box *parent = box_find(client->node, client->who.name);
    if (parent && parent->recipe && !parent->verdict)
        return parent;
    error_set(err, "not_running", "%s is ending", client->who.name);
    error_set_hint(err, "`cordon inspect` says why");
    return NULL;
}

static json_t *request_of_parent(const struct box *parent)
{
    const json_t *first = json_object_get(json_object_get(parent->recipe, "inputs"), "request");
    return json_pack("{s:O*, s:O*, s:O*}", "host_env", json_object_get(first, "host_env"),
                     "inherited", json_object_get(parent->recipe, "inherited"), "driver",
                     json_object_get(parent->record, "driver"));
}

/* The command is fixed, since the compiler grants a command its installation, and an agent its
 * keys. */
json_t *derive_request(const struct client *client, struct error *err)
{
    const struct box *parent = client->who.inside ? find_parent(client, err) : NULL;
    json_t *request = parent                ? request_of_parent(parent)
                      : !client->who.inside ? session_request(client->who.name, err)
                                            : NULL;
    json_object_set_new(request, "command", json_pack("[s, s]", "sleep", "2147483647"));
    json_object_set_new(request, "detach", json_true());
    json_object_del(request, "stdio");
    json_object_del(request, "name");
    return request;
}

/* A courier has no command rules, and is on this host. So no variable may lead it to a program or a
 * library in the project, where a model could have put one. */
void derive_courier(json_t *request)
{
    json_object_set_new(request, "courier", json_true());
    json_object_set_new(request, "env", json_pack("[s]", "PATH=/usr/bin:/bin"));
    json_object_del(request, "passed_env");
    json_object_del(request, "inherited");
}

void delegate_keep_rlimits(const struct policy *policy, const struct spawn_settings *settings,
                           json_t *recipe)
{
    if (!policy->node_api)
        return;
    json_t *pairs = json_array();
    for (size_t i = 0; i < SPAWN_RLIMITS; i++)
        json_array_append_new(pairs, json_pack("[I, I]", (json_int_t)settings->rlimits[i].rlim_cur,
                                               (json_int_t)settings->rlimits[i].rlim_max));
    json_object_set_new(recipe, "rlimits", pairs);
}

bool delegate_read_rlimits(const struct client *client, struct spawn_settings *ret)
{
    const struct box *parent = client->who.inside ? box_find(client->node, client->who.name) : NULL;
    json_t *pairs = parent ? json_object_get(parent->recipe, "rlimits") : NULL;
    for (size_t i = 0; i < SPAWN_RLIMITS; i++) {
        json_int_t soft, hard;
        if (json_unpack(json_array_get(pairs, i), "[I, I]", &soft, &hard) < 0)
            return false;
        ret->rlimits[i] = (struct rlimit){ (rlim_t)soft, (rlim_t)hard };
    }
    return true;
}

/* Takes over `document`. */
static bool replace_document(struct compiled *compiled, json_t *document, struct error *err)
{
    scoped_json json_t *owned = document;
    buf_free(&compiled->bytes);
    json_decref(move_ptr(&compiled->document));
    policy_free(move_ptr(&compiled->policy));
    return compiled_set_document(compiled, owned, err);
}

static bool load(const struct box *box, struct compiled *ret, struct error *err)
{
    if (!kept_read(box->node, box->record, &ret->bytes, err))
        return false;
    ret->document = json_parse(buf_view(&ret->bytes), err);
    ret->policy =
        ret->document ? policy_from_document(ret->document, buf_view(&ret->bytes), err) : NULL;
    return ret->policy != NULL;
}

/* A key that the parent's caller lent it was never stored, and so stays the parent's. */
static void inherit_providers(const json_t *recipe, struct compiled *out)
{
    const char *name;
    json_t *holding, *listed = json_object_get(out->document, "providers");
    json_object_foreach (json_object_get(recipe, "providers"), name, holding) {
        if (json_object_get(holding, "lent")) {
            json_object_del(listed, name);
            continue;
        }
        out->providers = out->providers ?: json_object();
        json_object_set(out->providers, name, holding);
    }
    if (json_object_size(listed) == 0)
        json_object_del(out->document, "providers");
}

/* All but `bytes` and `policy` are the child's; those two are still the parent's. */
static bool inherit(const struct box *parent, struct compiled *out, struct error *err)
{
    const json_t *recipe = parent->recipe;
    if (!load(parent, out, err))
        return false;
    out->inputs = json_incref(json_object_get(recipe, "inputs"));
    out->home_files = json_incref(json_object_get(recipe, "home_files"));
    out->gitconfig = json_to_bytes(json_object_get(recipe, "gitconfig"));
    (void)!json_to_strv(json_object_get(recipe, "env"), &out->env); /* the node wrote both */
    (void)!json_to_strv(json_object_get(recipe, "policy_files"), &out->policy_files);
    inherit_providers(recipe, out);
    return true;
}

/* A child has no port of the host's, takes no calls, and shares no agent's home or login. */
static bool compile_child(const struct client *client, const json_t *request, struct compiled *out,
                          struct error *err)
{
    const struct box *parent = find_parent(client, err);
    if (!parent || !inherit(parent, out, err) ||
        !launch_find_newcomers(client->node, &out->policy->files, request, &out->policy_files, err))
        return false;
    json_object_set_new(out->document, "publish", json_array());
    json_object_del(out->document, "services");
    json_object_del(out->document, "inbound_policy");
    json_object_del(out->document, "agent");
    int64_t whole = (int64_t)out->policy->wall_time_ms;
    int64_t spent = MAX(clock_ms(CLOCK_REALTIME) - json_get_integer(parent->record, "started"), 0);
    if (whole)
        narrow_wall_time(out->document, (uint64_t)MAX(whole - spent, 1));
    return replace_document(out, json_incref(out->document), err);
}

/* `out` is what any other ward would get. If that works on a copy of the project, its writes wait
 * for a person as they do under review, and a courier must not be a way round that. */
static bool make_courier(struct node *node, const json_t *request, struct compiled *out,
                         struct error *err)
{
    bool may_write = !out->policy->review && placement_shares_files(out->inputs);
    if (out->policy->placement) {
        scoped_json json_t *here = json_copy((json_t *)request);
        json_object_set_new(here, "driver", json_string(NATIVE_DRIVER));
        compiled_free(out);
        if (!placement_compile(node, here, out, err))
            return false;
    }
    strv_free(&out->env);
    json_decref(move_ptr(&out->providers));
    json_decref(move_ptr(&out->obstacle));
    json_decref(move_ptr(&out->home_files));
    free(move_ptr(&out->gitconfig));
    scoped_json json_t *document = json_deep_copy(out->document);
    return narrow_to_courier(document, out->policy, may_write, err) &&
           replace_document(out, move_ptr(&document), err);
}

static bool grant_wishes(const json_t *wishes, struct compiled *out, struct error *err)
{
    scoped_json json_t *document = json_deep_copy(out->document);
    return narrow_by_wishes(document, out->policy, wishes, err) &&
           replace_document(out, move_ptr(&document), err);
}

bool delegate_compile(const struct client *client, const json_t *request, struct compiled *ret,
                      struct error *err)
{
    struct node *node = client->node;
    const json_t *wishes = json_object_get(request, "wishes");
    return (client->who.inside ? compile_child(client, request, ret, err)
                               : placement_compile(node, request, ret, err)) &&
           (!wishes || grant_wishes(wishes, ret, err)) &&
           (!json_get_bool(request, "courier") || make_courier(node, request, ret, err));
}

/* Following */

static json_t *join_rules(const json_t *parent, const json_t *child)
{
    size_t i;
    json_t *ruling;
    scoped_json json_t *all = rulings_from_list(json_object_get(parent, "rules"));
    scoped_json json_t *wished = json_object();
    bool locked =
        json_object_get(json_object_get(parent, "locked"), section_names[SECTION_NETWORK]);
    json_array_foreach (json_object_get(child, "rules"), i, ruling) {
        const char *id = json_get_string(ruling, "id"), *layer = json_get_string(ruling, "layer");
        if (strcmp(layer, LAYER_MODEL) == 0)
            json_object_set(wished, id, ruling);
        if (strcmp(layer, LAYER_APPROVAL) == 0) {
            json_object_set_new(all, id, json_copy(ruling));
            ruling_bound(json_object_get(all, id), locked);
        }
    }
    rulings_narrow(all, wished, LAYER_MODEL);
    return json_object_size(all) > 0 ? rulings_to_list(all) : NULL;
}

static json_t *follow_document(const json_t *parent, const json_t *child)
{
    static const char *const live[] = { "network_policies", "network_middlewares", "providers",
                                        "node_api", "locked" };
    json_t *document = json_copy((json_t *)child);
    for (size_t i = 0; i < ARRAY_LEN(live); i++) {
        json_object_del(document, live[i]);
        json_object_set(document, live[i], json_object_get(parent, live[i]));
    }
    json_object_del(document, "rules");
    json_object_set_new(document, "rules", join_rules(parent, child));
    return document;
}

bool derive_follow(struct box *child, const struct box *parent, struct error *err)
{
    scoped(compiled_free) struct compiled old = { 0 }, next = { 0 };
    if (!load(child, &old, err) || !inherit(parent, &next, err) ||
        !replace_document(&next, follow_document(next.document, old.document), err))
        return false;
    if (strcmp(old.policy->digest, next.policy->digest) == 0)
        return true;
    scoped_json json_t *recipe = recipe_revise(child->recipe, child->record, &next, false);
    scoped_json json_t *more = json_pack(
        "{s:{s:s, s:s}, s:o}", "cause", "kind", "owner", "digest", record_digest(parent->record),
        "changes", changes_between(old.document, old.policy, next.document, next.policy));
    json_object_set_new(json_object_get(more, "changes"), "relaunch", json_false());
    struct version version = { next.policy, buf_view(&next.bytes), recipe,
                               record_number(child->record, "policy", "revision") + 1 };
    if (!version_commit(child->node, child->record, child, &version, more, err))
        return false;
    box_sync(child);
    return true;
}
