/* The routes of delegation, and what more a call on a ward must pass. */
#include "base/alloc.h"
#include "node/approvals_inbox.h"
#include "node/delegate/delegate.h"
#include "node/delegate/derive.h"
#include "node/delegate/sessions.h"
#include "node/delegate/trail.h"
#include "node/delegate/wards.h"
#include "node/hold.h"
#include "node/launch.h"

/* A person's */

static bool check_launch_request(const struct call *call, struct error *err)
{
    if (json_object_get(call->request, "workdir") && json_object_get(call->request, "home"))
        return true;
    error_set(err, "bad_request", "a delegation needs a launch request");
    return fail_hint(err, "give at least `workdir` and `home`; see docs/sdk.md");
}

static bool open_session(const struct call *call, struct error *err)
{
    json_t *answer =
        check_launch_request(call, err) ? session_open(call->client, call->request, err) : NULL;
    return answer && call_reply(call, answer);
}

static bool renew_session(const struct call *call, struct error *err)
{
    scoped_free char *name = xasprintf(SESSION_PREFIX "%s", call->name);
    return check_launch_request(call, err) && session_renew(name, call->request, err) &&
           call_reply(call, json_pack("{s:s}", "id", call->name));
}

/* A delegate's */

static bool check_delegate(const struct call *call, struct error *err)
{
    if (delegate_is(&call->client->who))
        return true;
    error_set(err, "forbidden", "this route is for a delegate");
    return fail_hint(err, "send a token from POST /v1/delegations");
}

static bool check_members(const struct call *call, struct error *err)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)call->request, key, value) {
        if (strcmp(key, "policy") == 0 ||
            (strcmp(key, "courier") == 0 && !call->client->who.inside))
            continue;
        error_set(err, "would_widen", "a model does not choose a sandbox's `%.100s`", key);
        return fail_hint(err, "give only `policy`, which narrows");
    }
    return true;
}

static bool create(const struct call *call, struct error *err)
{
    struct node *node = call->node;
    struct principal who = call->client->who; /* a launch is the end of the client */
    if (!check_delegate(call, err) || !check_members(call, err) || !wards_check_room(&who, err))
        return false;
    scoped_json json_t *request = derive_request(call->client, err);
    if (!request)
        return false;
    bool courier = json_get_bool(call->request, "courier");
    if (courier)
        derive_courier(request);
    scoped_free char *name = random_word("", SESSION_ID_BYTES, WARD_SUFFIX);
    json_object_set_new(request, "name", json_string(name));
    json_object_set(request, "wishes", json_object_get(call->request, "policy"));
    if (!launch_new(call->client, request, err))
        return false;
    struct error unheard;
    scoped_json json_t *record = NULL;
    if (!courier && record_load(node, name, &record, &unheard) && record)
        trail_keep(node, &who, record);
    return true;
}

static bool list(const struct call *call, struct error *err)
{
    scoped_strv struct strv names = { 0 };
    scoped_json json_t *records = json_array();
    if (!check_delegate(call, err))
        return false;
    wards_list(&call->client->who, &names);
    strv_foreach (name, &names) {
        struct call one = { .node = call->node, .name = name };
        bool found = call_find_sandbox(&one, false, err);
        scoped_json json_t *record = one.record;
        if (!found && strcmp(err->code, "not_found") != 0)
            return false;
        if (json_object_get(record, "owner"))
            json_array_append(records, record);
    }
    return call_reply(call, move_ptr(&records));
}

static bool get_ceiling(const struct call *call, struct error *err)
{
    scoped(compiled_free) struct compiled compiled = { 0 };
    scoped_json json_t *request =
        check_delegate(call, err) ? derive_request(call->client, err) : NULL;
    return request && delegate_compile(call->client, request, &compiled, err) &&
           call_reply(call,
                      json_pack("{s:s, s:s, s:o}", "digest", compiled.policy->digest, "text",
                                compiled.bytes.data, "notices", json_from_strv(&compiled.notices)));
}

const struct api_route delegate_routes[] = {
    { "POST", "/v1/delegations", NO_SANDBOX, open_session },
    { "PUT", "/v1/delegations/*", NO_SANDBOX, renew_session },
    { "POST", "/v1/delegation/sandboxes", NO_SANDBOX, create },
    { "GET", "/v1/delegation/sandboxes", NO_SANDBOX, list },
    { "GET", "/v1/delegation/policy", NO_SANDBOX, get_ceiling },
    { 0 },
};

/* Other routes */

static bool forbid(struct error *err, const char *why, const char *hint)
{
    error_set(err, "forbidden", "%s", why);
    return fail_hint(err, "%s", hint);
}

/* Once, or it could leave a reviewer no room for a flag. */
static bool check_flag(const struct call *call, struct error *err)
{
    size_t i;
    const json_t *flag, *approval = inbox_find(call->node, call->name, err);
    if (!delegate_owns(&call->client->who, json_get_string(approval, "sandbox") ?: ""))
        return forbid(err, "a model flags only the approvals of the sandboxes that it has made",
                      "check the id");
    scoped_free char *actor = client_actor(call->client);
    json_array_foreach (json_object_get(approval, "flags"), i, flag)
        if (json_member_is(flag, "by", actor))
            return forbid(err, "a model flags an approval once", "leave it to a person now");
    return true;
}

bool delegate_admit(const struct call *call, const char *action, struct error *err)
{
    const struct principal *who = &call->client->who;
    const char *owner = json_get_string(call->record, "owner");
    if (delegate_is_child(call->record) && strcmp(call->method, "PUT") == 0) {
        error_set(err, "owned", "%s follows the policy of %s, which made it", call->name, owner);
        return fail_hint(err, "change that sandbox's policy");
    }
    if (owner && call->box && delegate_is_held_for_owner(call->record) &&
        strcmp(action, "/release") == 0) {
        error_set(err, "owned", "%s is held because %s is, which made it", call->name, owner);
        return fail_hint(err, "`cordon release %s` releases both", owner);
    }
    if (!delegate_is(who))
        return true;
    if (strcmp(action, "/v1/approvals/*/flag") == 0)
        return check_flag(call, err);
    if (!call->record || !delegate_owns(who, call->name))
        return true;
    if (!owner)
        return forbid(err, "a person's sandbox has that name now", "make another");
    if (ward_is_courier(call->name) && strcmp(action, "/exec") == 0)
        return forbid(err, "a courier only copies", "make a sandbox to run commands in");
    /* What a person has frozen is that person's to look at. */
    return strcmp(call->method, "GET") == 0 || !json_object_get(call->record, "hold") ||
           hold_check(call->node, call->record, err);
}
