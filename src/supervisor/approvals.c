/* Joins a sandbox's asks and cordon.internal to the node. A SUPERVISOR_APPROVAL frame is JSON:
 *
 *     to the node    {approval}                   a new one, or what has changed in one
 *                    {serial, result or error}    for an order that had a serial
 *                    {call, method, target, body} the workload's request to the node's API
 *     from the node  {do, serial, ...}            an order: see `orders`
 *                    {do: "relay", call}          with a socket that carries the answer to it */
#include <string.h>

#include "base/alloc.h"
#include "proxy/approval/gate.h"
#include "proxy/approval/portal.h"
#include "supervisor/hook.h"
#include "supervisor/session.h"
#include "supervisor/supervisor.h"

struct approvals {
    struct asks *asks;
    struct portal *portal; /* NULL before the first visit */
};

/* Takes over `message`. */
static void tell_node(const struct supervisor *sup, json_t *message)
{
    if (sup->node)
        link_send_json(sup->node, SUPERVISOR_APPROVAL, message, NULL, 0);
    json_decref(message);
}

static void on_changed(void *owner, const json_t *approval, bool news)
{
    struct supervisor *sup = owner;
    json_t *said = json_copy((json_t *)approval);
    if (!news || !approval_is(approval, "pending"))
        json_object_del(said, "subject");
    if (news || (sup->node && link_backlog(sup->node) == 0))
        tell_node(sup, json_pack("{s:O}", "approval", said));
    json_decref(said);
    if (!news)
        return;
    scoped_free char *summary = approval_summary(approval);
    scoped_json json_t *notice =
        json_pack("{s:O, s:s, s:O, s:O, s:s, s:i}", "id", json_object_get(approval, "id"),
                  "sandbox", sup->name, "kind", json_object_get(approval, "kind"), "state",
                  json_object_get(approval, "state"), "summary", summary, "pending",
                  (int)asks_pending(sup->approvals->asks));
    sessions_notify(sup, notice);
}

struct asks *approvals_asks(struct supervisor *sup)
{
    if (!sup->approvals) {
        sup->approvals = xnew(struct approvals);
        sup->approvals->asks = asks_new(&(struct asks_config){
            .loop = sup->loop,
            .audit = sup->audit,
            .sandbox = sup->name,
            .timeout_ms =
                json_get_integer(sup->settings, "approval_timeout_ms") ?: ASKS_DEFAULT_TIMEOUT_MS,
            .changed = on_changed,
            .owner = sup,
        });
    }
    return sup->approvals->asks;
}

static bool call_node(void *owner, const json_t *call, struct error *err)
{
    const struct supervisor *sup = owner;
    if (!sup->node || link_backlog(sup->node) > ASKS_MAX_BYTES) {
        error_set(err, "node_unavailable", "the node is not running, or is not listening");
        return fail_hint(err, "try again later; the routes that `GET /` lists work without it");
    }
    tell_node(sup, json_incref((json_t *)call));
    return true;
}

static bool is_watched(void *sup)
{
    return sessions_watched(sup);
}

void approvals_serve(struct supervisor *sup, int fd, const struct actor *actor)
{
    struct asks *asks = approvals_asks(sup);
    if (!sup->approvals->portal)
        sup->approvals->portal = portal_new(&(struct portal_config){
            .loop = sup->loop,
            .gate = { asks, sup->audit, &sup->policy, is_watched, sup },
            .sandbox = sup->name,
            .policy_text = &sup->policy_text,
            .call_node = call_node,
            .hook_called = hook_on_call,
            .owner = sup,
        });
    portal_serve(sup->approvals->portal, fd, actor);
}

static json_t *decide(struct supervisor *sup, const json_t *order, struct error *err)
{
    const json_t *approval = asks_decide(approvals_asks(sup), json_get_string(order, "id") ?: "",
                                         json_object_get(order, "decision"), err);
    return approval ? json_pack("{s:O}", "id", json_object_get(approval, "id")) : NULL;
}

static json_t *expect(struct supervisor *sup, const json_t *order, struct error *err)
{
    asks_expect(approvals_asks(sup), json_get_string(order, "id") ?: "",
                json_object_get(order, "decision"));
    return json_object();
}

static json_t *propose(struct supervisor *sup, const json_t *order, struct error *err)
{
    return gate_propose(&(struct gate){ approvals_asks(sup), sup->audit, &sup->policy },
                        json_object_get(order, "proposal"), NULL, err);
}

static json_t *refusals(struct supervisor *sup, const json_t *order, struct error *err)
{
    return audit_refusals(sup->audit);
}

static const struct {
    const char *name;
    json_t *(*obey)(struct supervisor *sup, const json_t *order, struct error *err);
} orders[] = {
    { "decide", decide },
    { "expect", expect },
    { "propose", propose },
    { "refusals", refusals },
};

bool approvals_on_frame(struct supervisor *sup, struct frame *frame)
{
    struct error err;
    scoped_json json_t *order = json_parse(frame->body, &err);
    const char *name = json_get_string(order, "do");
    if (!name)
        return false;
    if (strcmp(name, "relay") == 0 && sup->approvals && sup->approvals->portal)
        portal_relay(sup->approvals->portal, json_get_integer(order, "call"),
                     move_fd(&frame->fds[0]));
    json_t *result = NULL;
    error_set(&err, "not_running", "the supervisor cannot do that now");
    for (size_t i = 0; sup->audit && !sup->ended && i < ARRAY_LEN(orders); i++)
        if (strcmp(orders[i].name, name) == 0)
            result = orders[i].obey(sup, order, &err);
    if (json_object_get(order, "serial"))
        tell_node(sup, json_pack("{s:O, s:o}", "serial", json_object_get(order, "serial"),
                                 result ? "result" : "error", result ?: json_from_error(&err)));
    else
        json_decref(result);
    return true;
}

void approvals_greet(struct supervisor *sup)
{
    scoped_json json_t *all = sup->approvals ? asks_list(sup->approvals->asks) : NULL;
    for (size_t i = 0; i < json_array_size(all); i++)
        tell_node(sup, json_pack("{s:O}", "approval", json_array_get(all, i)));
}

void approvals_revise(struct supervisor *sup)
{
    if (sup->approvals)
        asks_revise(sup->approvals->asks, sup->policy);
}

void approvals_end(struct supervisor *sup)
{
    if (sup->approvals)
        asks_cancel(sup->approvals->asks);
}
