/* What cordon.internal serves. */
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "proxy/approval/portal_client.h"
#include "proxy/approval/weight.h"

enum {
    MAX_CALL_TARGET = 1024,
};

struct request {
    struct portal_client *client;
    const struct portal_config *config;
    const json_t *body;
    const char *item; /* what follows a route's path, if that ends with a slash */
    bool wait;
};

/* Takes over `body`, and is false if that is NULL. */
static bool reply(const struct request *request, json_t *body)
{
    if (!body)
        return false;
    portal_reply_json(request->client, 200, body);
    json_decref(body);
    return true;
}

static bool get_policy(const struct request *request, struct error *err)
{
    const char *text = *request->config->policy_text;
    portal_reply(request->client, 200, cursor_of(text));
    return true;
}

static bool get_refusals(const struct request *request, struct error *err)
{
    return reply(request, audit_refusals(request->config->gate.audit));
}

static bool list_proposals(const struct request *request, struct error *err)
{
    json_t *all = asks_list(request->config->gate.asks);
    for (size_t i = json_array_size(all); i > 0; i--)
        if (ask_kind_of(json_array_get(all, i - 1)) != ASK_NETWORK)
            json_array_remove(all, i - 1);
    return reply(request, all);
}

static void on_settled(void *owner, const struct ask_answer *answer)
{
    struct portal_client *client = owner;
    struct error err;
    client->watch = NULL;
    const json_t *approval =
        asks_find(client->portal->config.gate.asks, answer->approval ?: "", &err);
    if (approval)
        portal_reply_json(client, 200, approval);
    else
        portal_refuse(client, &err);
}

static bool reply_when_due(const struct request *request, const json_t *approval, unsigned status)
{
    bool pending = approval_is(approval, "pending");
    if (pending && request->wait)
        request->client->watch =
            asks_watch(request->config->gate.asks, json_get_string(approval, "id"), on_settled,
                       request->client);
    else
        portal_reply_json(request->client, pending ? status : 200, approval);
    return true;
}

static bool propose(const struct request *request, struct error *err)
{
    scoped_json json_t *approval =
        gate_propose(&request->config->gate, request->body, &request->client->actor, err);
    return approval && reply_when_due(request, approval, 202);
}

static bool get_proposal(const struct request *request, struct error *err)
{
    const json_t *approval = asks_find(request->config->gate.asks, request->item, err);
    return approval && reply_when_due(request, approval, 200);
}

static void on_verdict(void *owner, const json_t *verdict)
{
    struct portal_client *client = owner;
    client->inquiry = NULL;
    portal_reply_json(client, 200, verdict);
}

static bool ask_gate(const struct request *request, struct error *err)
{
    struct portal_client *client = request->client;
    request->config->hook_called(request->config->owner, false);
    return reply(request, gate_ask(&request->config->gate, request->body, &client->actor,
                                   on_verdict, client, &client->inquiry, err)) ||
           client->inquiry;
}

static bool greet(const struct request *request, struct error *err)
{
    request->config->hook_called(request->config->owner, json_get_bool(request->body, "standby"));
    return reply(request, json_object());
}

static bool get_index(const struct request *request, struct error *err);

static const struct route {
    const char *method, *path;
    bool (*serve)(const struct request *request, struct error *err);
    const char *help;
} routes[] = {
    { "GET", "/v1/policy", get_policy, "this sandbox's effective policy" },
    { "GET", "/v1/refusals", get_refusals, "what it was refused lately, and by which rule" },
    { "POST", "/v1/proposals", propose,
      "asks a person for {\"host\", \"port\", \"reason\"}; with ?wait, answers once decided" },
    { "GET", "/v1/proposals", list_proposals, "its proposals" },
    { "GET", "/v1/proposals/", get_proposal, "followed by an id, one of them; takes ?wait" },
    { "POST", "/v1/gate", ask_gate, "judges a tool call, command, patch or question" },
    { "POST", "/v1/hook", greet, "tells that an agent's hook is in force" },
    { "GET", "", get_index },
};

static bool get_index(const struct request *request, struct error *err)
{
    json_t *help = json_object();
    for (const struct route *route = routes; route->help; route++) {
        scoped_free char *name = xasprintf("%s %s", route->method, route->path);
        json_object_set_new(help, name, json_string(route->help));
    }
    const struct gate *gate = &request->config->gate;
    return reply(request, json_pack("{s:s, s:s, s:i, s:b, s:o}", "sandbox",
                                    request->config->sandbox, "digest", (*gate->policy)->digest,
                                    "revision", (int)audit_revision(gate->audit), "node_api",
                                    (*gate->policy)->node_api, "routes", help));
}

static bool is_in_time(struct portal *portal)
{
    int64_t second = clock_ms(CLOCK_MONOTONIC) / 1000;
    portal->calls_lately = second == portal->second ? portal->calls_lately + 1 : 1;
    portal->second = second;
    return portal->calls_lately <= PORTAL_CALLS_PER_SECOND;
}

/* With those that the node has yet to answer. */
static size_t streams_of(const struct portal *portal)
{
    size_t count = portal->conduits.count;
    const struct portal_client *client;
    LIST_FOREACH (client, &portal->clients, link)
        count += client->upgrades && client->call;
    return count;
}

/* The node is given none of the workload's bytes as they came, and no header at all. */
static bool call_node(struct portal_client *client, const char *target, const json_t *body,
                      struct error *err)
{
    struct portal *portal = client->portal;
    if (portal->calls == PORTAL_MAX_CALLS || !is_in_time(portal)) {
        error_set(err, "portal_busy", "a sandbox may call the node %d times a second, %d at once",
                  PORTAL_CALLS_PER_SECOND, PORTAL_MAX_CALLS);
        return fail_hint(err, "try again in a second");
    }
    if (client->upgrades && streams_of(portal) >= PORTAL_MAX_STREAMS) {
        error_set(err, "portal_busy", "a sandbox may have %d streams open", PORTAL_MAX_STREAMS);
        return fail_hint(err, "try again when a command has ended");
    }
    if (strlen(target) + strlen(client->method) > MAX_CALL_TARGET ||
        weigh_json(body) > PORTAL_MAX_CALL_BODY) {
        error_set(err, "request_too_large", "a call to the node may have %d KiB, and a path of %d",
                  PORTAL_MAX_CALL_BODY >> 10, MAX_CALL_TARGET >> 10);
        return fail_hint(err, "send less");
    }
    scoped_json json_t *call = json_pack("{s:I, s:s, s:o, s:O, s:b}", "call", ++portal->last_call,
                                         "method", client->method, "target", json_escaped(target),
                                         "body", body, "upgrade", client->upgrades);
    if (!portal->config.call_node(portal->config.owner, call, err))
        return false;
    client->call = portal->last_call;
    portal->calls++;
    loop_after(client->deadline, PORTAL_PATIENCE_MS);
    return true;
}

static bool refuse_unknown(const struct portal_client *client, const char *path, struct error *err)
{
    const struct portal_config *config = &client->portal->config;
    if (strcmp(client->method, "POST") != 0 ||
        !(text_after(path, "/v1/approvals/") || text_after(path, "/v1/proposals/"))) {
        error_set(err, "not_found", "cordon.internal has no %.16s %.200s", client->method, path);
        return fail_hint(err, "`GET /` lists its routes; the node's API needs --provider cordon");
    }
    scoped_free char *title = xasprintf("refused: POST %.200s", path);
    scoped_json json_t *note =
        json_pack("{s:s, s:s, s:o, s:b, s:s, s:o}", "kind", "approval", "operation",
                  strrchr(path, '/') + 1, "title", json_escaped(title), "allowed", false, "rule",
                  "role", "actor", json_sprintf("sandbox:%s", config->sandbox));
    audit_note(config->gate.audit, note);
    error_set(err, "forbidden", "nothing is decided from inside a sandbox");
    return fail_hint(err, "only a person approves, with `cordon approve`");
}

static bool asks_to_wait(char *query)
{
    for (const char *word; (word = strsep(&query, "&"));)
        if (strcmp(word, "wait") == 0 || strcmp(word, "wait=1") == 0 ||
            strcasecmp(word, "wait=true") == 0)
            return true;
    return false;
}

bool portal_route(struct portal_client *client, const json_t *body, struct error *err)
{
    const struct portal_config *config = &client->portal->config;
    const char *target = text_after(client->target, "http://cordon.internal") ?: client->target;
    scoped_free char *path = xstrdup(target);
    char *query = path;
    strsep(&query, "?");
    if (text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    struct request request = { client, config, body,
                               .wait = asks_to_wait(query) || json_get_bool(body, "wait") };
    for (const struct route *route = routes; route < routes + ARRAY_LEN(routes); route++) {
        request.item = text_after(path, route->path);
        if (request.item && strcmp(route->method, client->method) == 0 &&
            (!request.item[0] || text_ends_with(route->path, "/")))
            return route->serve(&request, err);
    }
    return (*config->gate.policy)->node_api ? call_node(client, target, body, err)
                                            : refuse_unknown(client, path, err);
}
