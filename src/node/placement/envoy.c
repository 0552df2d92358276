#include "node/placement/envoy.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/helper.h"
#include "bridge/order.h"
#include "node/placement/loopback.h"
#include "node/placement/roster.h"
#include "policy/inbound/inbound.h"

static bool listens_on_host(const struct policy *policy)
{
    size_t count;
    const struct service *services = inbound_services(policy->inbound, &count);
    for (size_t i = 0; i < count; i++)
        if (services[i].listen_port)
            return true;
    return false;
}

bool envoy_admit(const struct node *node, const struct policy *policy, struct error *err)
{
    if (!roster_check_trusted(node, policy->placement, err))
        return false;
    if (!listens_on_host(policy))
        return true;
    error_set(err, "driver_cannot_enforce",
              "a service of the policy has `listen`, which the driver %s cannot provide",
              policy->placement);
    return fail_hint(err, "leave out `listen`, or use another driver");
}

int envoy_start(const json_t *objects, int supervisor, int order, int *ret_ended, struct error *err)
{
    int wire[2] = { -1, -1 }, alive[2] = { -1, -1 };
    scoped_strv struct strv argv = { 0 };
    strv_add(&argv, "cordon-envoy");
    bool ready = order >= 0 && json_to_strv(json_object_get(objects, "envoy"), &argv) &&
                 socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, wire) == 0 &&
                 pipe2(alive, O_CLOEXEC) == 0;
    scoped_fd int ours = wire[0], theirs = wire[1], ended = alive[0], held = alive[1];
    if (!ready) {
        error_set_errno(err, "sandbox_failed", "cannot make the wires to an envoy");
        return -1;
    }
    int fds[] = { theirs, supervisor, held, order };
    if (helper_start(argv.items, fds, ARRAY_LEN(fds), false, err) < 0)
        return -1;
    *ret_ended = move_fd(&ended);
    return move_fd(&ours);
}

bool envoy_make_wire(int ret[2], struct error *err)
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ret) == 0 ||
           fail_errno(err, "node_failed", "cannot make a socket pair");
}

static json_t *envoy_arguments(const json_t *settings, const struct bridge_order *order)
{
    const struct policy *policy = order->site->policy;
    const char *store = bridge_review_store(order);
    json_t *words = json_array();
    for (size_t i = 0; i < policy->published_count; i++)
        json_array_append_new(words, json_sprintf("-p%u", policy->published[i].host_port));
    json_array_append_new(
        words, json_sprintf("%" JSON_INTEGER_FORMAT, json_get_integer(settings, "audit_budget")));
    json_array_append_new(words, json_from_bytes(order_project(order)));
    if (store)
        json_array_append_new(words, json_from_bytes(store));
    return words;
}

int envoy_launch(const json_t *settings, const struct bridge_order *order, int *ret_bridge,
                 int *ret_ended, json_t **ret_objects, struct error *err)
{
    int wire[2];
    if (!envoy_make_wire(wire, err))
        return -1;
    scoped_fd int ours = wire[0], theirs = wire[1], file = bridge_store_order(order);
    *ret_objects = json_pack("{s:b, s:b, s:o, s:o}", "supervises", true, "keeps_no_changes",
                             !bridge_review_store(order), "loopback", loopback_describe(settings),
                             "envoy", envoy_arguments(settings, order));
    *ret_bridge = envoy_start(*ret_objects, theirs, file, ret_ended, err);
    return *ret_bridge < 0 ? -1 : move_fd(&ours);
}
