/* The API that changes a sandbox: revisions and holds. */
#include <string.h>

#include "base/alloc.h"
#include "compiler/revise.h"
#include "node/api.h"
#include "node/delivery.h"
#include "node/hold.h"
#include "node/kept.h"
#include "node/placement/placement.h"
#include "node/revision.h"
#include "policy/endpoint.h"

enum {
    MAX_HOSTS = 256,
    MAX_REASON = 1024,
};

static bool bad_request(struct error *err, const char *what)
{
    error_set(err, "bad_request", "the request must have %s", what);
    return fail_hint(err, "see docs/api.md");
}

/* Revisions */

/* A revision that a client awaits. What it asked to have saved is saved even if it leaves. */
struct revising {
    struct node *node;
    struct client *client;
    json_t *to_save; /* grants, or NULL */
};

static void forget_revising(struct client *client)
{
    ((struct revising *)client->state)->client = NULL;
}

bool revision_save_grant(struct node *node, const char *name, const json_t *grant,
                         struct error *err)
{
    scoped_json json_t *record = NULL;
    scoped(kept_free) struct kept kept = { 0 };
    if (record_load(node, name, &record, err) && kept_load(node, record, &kept, err) &&
        project_save_grant(&node->dirs, json_object_get(kept.recipe, "inputs"), grant, err))
        return true;
    scoped_free char *why = xstrdup(err->message);
    snprintf(err->message, sizeof err->message, "that is allowed in %s, but not saved: %s", name,
             why);
    return false;
}

static void on_revised(void *owner, const struct error *failure, const json_t *answer)
{
    struct error err;
    scoped_free struct revising *revising = owner;
    scoped_json json_t *to_save = revising->to_save;
    for (size_t i = 0; !failure && i < json_array_size(to_save); i++)
        if (!revision_save_grant(revising->node, json_get_string(answer, "name"),
                                 json_array_get(to_save, i), &err))
            failure = &err;
    if (!revising->client)
        return;
    revising->client->forget = NULL;
    if (failure)
        client_refuse(revising->client, failure);
    else
        client_reply(revising->client, answer);
}

static bool revise(const struct call *call, const json_t *change, json_t *cause, json_t *to_save,
                   struct error *err)
{
    scoped_free struct revising *revising = xnew(struct revising);
    scoped_free char *actor = client_actor(call->client);
    json_object_set_new(cause, "actor", json_string(actor));
    if (!revision_make(call->node, call->record, change, cause, on_revised, revising, err))
        return false;
    *revising = (struct revising){ call->node, call->client, json_incref(to_save) };
    call->client->state = move_ptr(&revising);
    call->client->forget = forget_revising;
    return true;
}

static bool set_policy(const struct call *call, struct error *err)
{
    const json_t *policies = json_object_get(call->request, "policies");
    if (json_array_size(policies) == 0)
        return bad_request(err, "`policies`");
    scoped_json json_t *change = json_pack("{s:O, s:b, s:b}", "policies", policies, "relaunch",
                                           json_get_bool(call->request, "relaunch"), "dry_run",
                                           json_get_bool(call->request, "dry_run"));
    /* A sandbox that is to be made again takes its driver's baseline as that now is. */
    if (contract_of(call->record) != &local_contract && json_get_bool(change, "relaunch")) {
        const char *driver = json_get_string(call->record, "driver") ?: "";
        const json_t *capabilities = placement_capabilities(call->node, driver, err);
        if (json_object_set(change, "capabilities", (json_t *)capabilities) < 0)
            return false;
        json_object_set(change, "advert", (json_t *)placement_advert(call->node, driver, err));
    }
    scoped_json json_t *cause = json_pack("{s:s, s:[]}", "kind", "policy_set", "files");
    for (size_t i = 0; i < json_array_size(policies); i++)
        json_array_append(json_object_get(cause, "files"),
                          json_object_get(json_array_get(policies, i), "file"));
    return revise(call, change, cause, NULL, err);
}

/* HOST[:PORT], as --allow reads it. */
static bool add_grant(json_t *grants, const json_t *word, struct error *err)
{
    scoped_free char *text = json_to_bytes(word);
    scoped_json json_t *endpoints = json_array();
    if (!text)
        return bad_request(err, "text in `hosts`");
    if (!endpoint_read_flag("allow", text, true, endpoints, err))
        return false;
    const json_t *endpoint = json_array_get(endpoints, 0),
                 *ports = json_object_get(endpoint, "ports");
    json_array_append_new(grants,
                          json_pack("{s:s, s:{s:O, s:O*}}", "kind", "network", "subject", "host",
                                    json_object_get(endpoint, "host"), "port",
                                    json_array_size(ports) == 1 ? json_array_get(ports, 0) : NULL));
    return true;
}

static bool allow(const struct call *call, struct error *err)
{
    const json_t *hosts = json_object_get(call->request, "hosts");
    scoped_json json_t *grants = json_array();
    if (json_array_size(hosts) == 0 || json_array_size(hosts) > MAX_HOSTS)
        return bad_request(err, "1 to 256 `hosts`");
    for (size_t i = 0; i < json_array_size(hosts); i++)
        if (!add_grant(grants, json_array_get(hosts, i), err))
            return false;
    scoped_json json_t *change = json_pack("{s:O}", "grants", grants);
    scoped_json json_t *cause = json_pack("{s:s, s:O}", "kind", "allow", "grants", grants);
    return revise(call, change, cause, json_get_bool(call->request, "save") ? grants : NULL, err);
}

/* Holds */

static json_t *read_why(const struct call *call, struct error *err)
{
    const json_t *given = json_object_get(call->request, "reason");
    scoped_free char *reason = json_to_bytes(given);
    if (given && (!reason || strlen(reason) > MAX_REASON)) {
        error_set(err, "bad_request", "a reason must be text of at most %d bytes", MAX_REASON);
        error_set_hint(err, "give a shorter one");
        return NULL;
    }
    scoped_free char *actor = client_actor(call->client);
    return json_pack("{s:s, s:o*}", "actor", actor, "reason", reason ? json_escaped(reason) : NULL);
}

static bool set_hold(const struct call *call, bool held, struct error *err)
{
    scoped_json json_t *why = read_why(call, err);
    if (!why ||
        !(call->record ? hold_sandbox(call->node, call->record, call->box, held, why, err)
                       : hold_workspace(call->node, held, why, err)) ||
        !kept_sync(call->node, json_get_string(call->record, "id"), err))
        return false;
    scoped_json json_t *answer =
        json_incref(call->record) ?: json_pack("{s:O?}", "hold", call->node->hold);
    delivery_answer_when_in_sync(call->client, call->name, answer);
    return true;
}

static bool hold(const struct call *call, struct error *err)
{
    return set_hold(call, true, err);
}

static bool release(const struct call *call, struct error *err)
{
    return set_hold(call, false, err);
}

const struct api_route revision_routes[] = {
    { "PUT", "/policy", ANY_SANDBOX, set_policy },
    { "POST", "/allow", ANY_SANDBOX, allow },
    { "POST", "/hold", ANY_SANDBOX, hold },
    { "POST", "/release", ANY_SANDBOX, release },
    { "POST", "/v1/workspace/hold", NO_SANDBOX, hold },
    { "POST", "/v1/workspace/release", NO_SANDBOX, release },
    { 0 },
};
