#include "node/api.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "node/approvals_inbox.h"
#include "node/box.h"
#include "node/delegate/delegate.h"
#include "node/members.h"
#include "node/placement/consult.h"
#include "node/placement/tether.h"
#include "node/providers.h"
#include "node/removal.h"
#include "node/store.h"
#include "node/token.h"
#include "node/web/query.h"
#include "node/web/routes.h"

static const struct api_route *const tables[] = {
    sandbox_routes,  listing_routes,  revision_routes, authoring_routes, receipt_routes,
    identity_routes, approval_routes, token_routes,    review_routes,    setup_routes,
    driver_routes,   web_routes,      delegate_routes,
};

enum {
    REVIEWER = 1 << 0,
    AGENT = 1 << 1,
    INSIDE = 1 << 2,   /* an agent that is a sandbox, and only for that sandbox */
    APPROVER = 1 << 3, /* who is a reviewer too */
    DELEGATE = 1 << 4, /* see node/delegate/delegate.h */
    OWNER = 1 << 5,    /* a delegate, for a sandbox that it has made */
};

/* All that anyone but a person or an operator may call. */
static const struct {
    const char *method, *path;
    unsigned who;
} open_routes[] = {
    { "GET", "/v1/node", REVIEWER },
    { "GET", "/v1/identity/bundle", REVIEWER | AGENT | DELEGATE },
    { "GET", "/v1/providers", REVIEWER },
    { "GET", "/v1/sandboxes", REVIEWER },
    { "GET", "/v1/history", REVIEWER },
    { "GET", "/v1/sandboxes/*", REVIEWER | INSIDE | OWNER },
    { "GET", "/v1/sandboxes/*/wait", REVIEWER | OWNER },
    { "GET", "/v1/sandboxes/*/policy", REVIEWER | INSIDE | OWNER },
    { "GET", "/v1/sandboxes/*/receipts", REVIEWER | INSIDE | OWNER },
    { "GET", "/v1/sandboxes/*/audit", REVIEWER },
    { "GET", "/v1/sandboxes/*/logs", REVIEWER },
    { "GET", "/v1/sandboxes/*/refusals", REVIEWER | INSIDE | OWNER },
    { "GET", "/v1/sandboxes/*/approvals", REVIEWER | INSIDE | OWNER },
    { "POST", "/v1/sandboxes/*/explain", REVIEWER },
    { "POST", "/v1/sandboxes/*/proposals", AGENT | INSIDE | OWNER },
    { "POST", "/v1/sandboxes/*/exec", OWNER },
    { "POST", "/v1/sandboxes/*/copy", OWNER },
    { "POST", "/v1/sandboxes/*/stop", OWNER },
    { "DELETE", "/v1/sandboxes/*", OWNER },
    { "POST", "/v1/delegation/sandboxes", DELEGATE },
    { "GET", "/v1/delegation/sandboxes", DELEGATE },
    { "GET", "/v1/delegation/policy", DELEGATE },
    { "GET", "/v1/approvals", REVIEWER | AGENT | DELEGATE },
    { "GET", "/v1/approvals/*", REVIEWER | AGENT | DELEGATE },
    { "POST", "/v1/approvals/*/flag", REVIEWER | DELEGATE },
    { "POST", "/v1/approvals/*/escalate", REVIEWER },
    { "POST", "/v1/approvals/*/approve", APPROVER },
    { "POST", "/v1/approvals/*/reject", APPROVER },
    { "GET", "/v1/events", REVIEWER | AGENT | INSIDE },
    { "GET", "/v1/openapi.json", REVIEWER | AGENT | DELEGATE },
    { "GET", "/v1/audit", REVIEWER },
    { "GET", "/v1/calls", REVIEWER },
    { "GET", "/v1/doctor", REVIEWER | DELEGATE },
    { "GET", "/metrics", REVIEWER },
};

/* The starts of the paths that an operator may not call. */
static const char *const persons_own[] = { "/v1/tokens", "/v1/console", "/v1/listener",
                                           "/v1/node/stop", "/v1/delegations" };

bool call_reply(const struct call *call, json_t *body)
{
    client_reply(call->client, body);
    json_decref(body);
    return true;
}

bool call_says(const struct call *call, const char *word)
{
    scoped_free char *value = query_get(call, word);
    return value && query_admits(",true,1", value);
}

/* Any other call has an end recorded after a few seconds, without the driver's last word on it. */
static bool waits_for_ending(struct call *call, const struct api_route *route)
{
    if (strcmp(route->path, "/wait") != 0)
        return false;
    LIST_FOREACH (call->box, &call->node->ending, entry)
        if (strcasecmp(json_get_string(call->box->record, "name"), call->name) == 0)
            break;
    call->record = call->box ? json_incref(call->box->record) : NULL;
    return call->box != NULL;
}

bool call_find_sandbox(struct call *call, bool running, struct error *err)
{
    call->box = box_find(call->node, call->name);
    if (call->box) {
        call->record = json_incref(call->box->record);
        return !running || tether_check_link(call->box, err);
    }
    scoped_json json_t *found = store_find(call->node->store, STORE_SANDBOX, call->name, err);
    if (!found)
        return false;
    call->record = json_incref(json_array_get(found, 0));
    if (!json_get_string(call->record, "id") || removal_is_under_way(call->record)) {
        error_set(err, "not_found", "there is no sandbox named '%s'", call->name);
        return fail_hint(err, "`cordon ps -a` lists them");
    }
    if (running) {
        error_set(err, "not_running", "%s is not running", call->name);
        return fail_hint(err, "start it again with `cordon start %s`", call->name);
    }
    return true;
}

bool api_path_matches(const char *pattern, const char *path)
{
    size_t fixed = strcspn(pattern, "*");
    if (!pattern[fixed])
        return strcmp(pattern, path) == 0;
    return strncmp(pattern, path, fixed) == 0 &&
           strcmp(pattern + fixed + 1, strchrnul(path + fixed, '/')) == 0;
}

/* The segment after `prefix`, or NULL. */
static char *segment_after(const char *path, const char *prefix)
{
    const char *rest = text_after(path, prefix);
    return rest ? xstrndup(rest, strcspn(rest, "/")) : NULL;
}

static const struct api_route *find_route(const char *method, const char *path, bool of_sandbox)
{
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        for (const struct api_route *route = tables[i]; route->method; route++)
            if ((route->subject != NO_SANDBOX) == of_sandbox &&
                strcmp(route->method, method) == 0 && api_path_matches(route->path, path))
                return route;
    return NULL;
}

/* The rows that are for someone, in a call about `sandbox`, which may be NULL. */
static unsigned standing(const struct principal *who, const char *sandbox)
{
    static const unsigned bits[] = {
        [ROLE_REVIEWER] = REVIEWER, [ROLE_AGENT] = AGENT, [ROLE_APPROVER] = APPROVER | REVIEWER
    };
    if (!delegate_is(who))
        return who->role < ARRAY_LEN(bits) ? bits[who->role] : 0;
    if (!sandbox)
        return DELEGATE | (who->inside ? INSIDE : 0);
    if (who->inside && strcasecmp(sandbox, who->name) == 0)
        return INSIDE;
    return delegate_owns(who, sandbox) ? OWNER : 0;
}

static bool is_open(const struct principal *who, unsigned rows, const char *method,
                    const char *path)
{
    if (who->role == ROLE_OPERATOR) {
        for (size_t i = 0; i < ARRAY_LEN(persons_own); i++)
            if (text_after(path, persons_own[i]))
                return false;
        return true;
    }
    for (size_t i = 0; i < ARRAY_LEN(open_routes); i++)
        if ((open_routes[i].who & rows) && strcmp(open_routes[i].method, method) == 0 &&
            api_path_matches(open_routes[i].path, path))
            return true;
    return false;
}

static bool authorize(const struct client *client, const char *method, const char *path,
                      const char *sandbox, struct error *err)
{
    const struct principal *who = &client->who;
    if (who->role == ROLE_PERSON)
        return true;
    if (who->role == ROLE_UNKNOWN) {
        error_set(err, "token_invalid", "the token is not known, or has expired");
        return fail_hint(err, "correct CORDON_TOKEN, or have a person run `cordon token create`");
    }
    unsigned rows = standing(who, sandbox);
    if (delegate_is(who) && !rows) {
        error_set(err, "forbidden", "%s the sandboxes that it has made",
                  who->inside ? "a sandbox sees only itself, and" : "a model sees only");
        return fail_hint(err, "list_sandboxes, or GET /v1/delegation/sandboxes, names them");
    }
    if (is_open(who, rows, method, path))
        return true;
    error_set(err, "forbidden", "the role %s may not %.16s %.200s", role_name(who->role), method,
              path);
    return fail_hint(err, "docs/approvals.md lists what each role may do; the rest takes a person");
}

/* In the log of the sandbox that asked or was aimed at, and else in the node's. */
static void audit_refusal(struct client *client, const char *method, const char *path,
                          const char *sandbox)
{
    struct error unknown;
    scoped_free char *id = segment_after(path, "/v1/approvals/");
    scoped_free char *actor = client_actor(client);
    const json_t *approval = id ? inbox_find(client->node, id, &unknown) : NULL;
    scoped_free char *title = xasprintf("refused: %.16s %.200s", method, path);
    scoped_free char *verb = text_escaped(path_name(path));
    scoped_json json_t *note =
        json_pack("{s:s, s:s, s:o, s:b, s:s, s:s, s:O*}", "kind", id ? "approval" : "change",
                  "operation", verb, "title", json_escaped(title), "allowed", false, "rule", "role",
                  "actor", actor, "uid", json_object_get(approval, "id"));
    scoped_free char *name = xstrdup(client->who.inside ? client->who.name
                                     : sandbox          ? sandbox
                                                        : json_get_string(approval, "sandbox") ?: "");
    struct call call = { .node = client->node, .name = name };
    if (call_find_sandbox(&call, false, &unknown))
        box_note(client->node, call.record, note);
    else
        token_audit(client->node, note);
    json_decref(call.record);
}

bool api_serve(struct client *client, const char *method, const char *target, const json_t *request,
               struct error *err)
{
    const char *mark = strchrnul(target, '?');
    scoped_free char *path = xstrndup(target, (size_t)(mark - target));
    scoped_free char *name = segment_after(path, "/v1/sandboxes/");
    if (!authorize(client, method, path, name, err)) {
        audit_refusal(client, method, path, name);
        return false;
    }
    if (!members_check(path, request, err))
        return false;
    if (text_after(path, PROVIDERS_PATH))
        return providers_serve(client, method, text_after(path, PROVIDERS_PATH), request, err);
    const char *rest = name ? text_after(path, "/v1/sandboxes/") + strlen(name) : path;
    const struct api_route *route = find_route(method, rest, name);
    if (!route) {
        error_set(err, "not_found", "the node has no %s %s", method, path);
        return fail_hint(err, "if Cordon was upgraded, run `cordon node stop`; see docs/api.md");
    }
    const char *star = strchr(route->path, '*');
    scoped_free char *item = star ? segment_after(rest + (star - route->path), "") : NULL;
    struct call call = {
        .client = client,
        .node = client->node,
        .request = request,
        .query = *mark ? mark + 1 : "",
        .method = method,
        .target = target,
        .name = name ?: item,
    };
    bool served = (!name || waits_for_ending(&call, route) ||
                   (consult_ends(call.node, name, err) &&
                    call_find_sandbox(&call, route->subject == RUNNING_SANDBOX, err))) &&
                  delegate_admit(&call, route->path, err) && route->serve(&call, err);
    json_decref(call.record);
    return served || consult_park(&call, err);
}
