/* The API of the node itself, of policies and of sandboxes. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "compiler/compile.h"
#include "compiler/settings.h"
#include "node/api.h"
#include "node/box.h"
#include "node/delivery.h"
#include "node/explain.h"
#include "node/hold.h"
#include "node/images.h"
#include "node/kept.h"
#include "node/launch.h"
#include "node/placement/consult.h"
#include "node/placement/placement.h"
#include "node/placement/tether.h"
#include "node/providers.h"
#include "node/removal.h"
#include "node/request.h"
#include "node/review/routes.h"
#include "node/setup.h"
#include "node/store.h"
#include "node/tail.h"
#include "node/web/loopback.h"
#include "policy/openshell.h"

enum {
    DEFAULT_GRACE_MS = 10000,
};

/* The node */

static bool get_node(const struct call *call, struct error *err)
{
    const struct dirs *dirs = &call->node->dirs;
    boxes_poll(call->node);
    return call_reply(call,
                      json_pack("{s:i, s:s, s:I, s:o, s:o, s:o, s:O*, s:o*}", "pid", getpid(),
                                "version", CORDON_VERSION, "running", call->node->running_count,
                                "config", json_from_bytes(dirs->config), "state",
                                json_from_bytes(dirs->state), "run", json_from_bytes(dirs->run),
                                "hold", call->node->hold, "url", loopback_url()));
}

static bool stop_node(const struct call *call, struct error *err)
{
    node_leave(call->node);
    return call_reply(call, json_object());
}

/* Policies that nothing runs under */

static bool compile_for(const struct call *call, struct compiled *ret, struct error *err)
{
    struct node *node = call->node;
    if (!placement_compile(node, call->request, ret, err))
        return false;
    scoped_json json_t *settings = settings_load(&node->dirs, ret->policy->files.home, err);
    return settings != NULL; /* a launch would need them */
}

static bool convert(const char *format, struct compiled *compiled, struct buf *out,
                    struct error *err)
{
    if (strcasecmp(format, "openshell") != 0) {
        error_set(err, "usage", "there is no format '%.100s'", format);
        return fail_hint(err, "write --format openshell, or leave it out for Cordon's own");
    }
    scoped_json json_t *document = json_parse(buf_view(&compiled->bytes), err);
    return document && openshell_export(document, compiled->policy, out, &compiled->notices, err);
}

static bool compile(const struct call *call, struct error *err)
{
    const char *format = json_get_string(call->request, "format");
    scoped(compiled_free) struct compiled compiled = { 0 };
    scoped_buf struct buf converted = { 0 };
    if (!compile_for(call, &compiled, err) ||
        (format && !convert(format, &compiled, &converted, err)))
        return false;
    return call_reply(call,
                      json_pack("{s:s, s:s, s:o, s:O*}", "digest", compiled.policy->digest, "text",
                                converted.data ?: compiled.bytes.data, "notices",
                                json_from_strv(&compiled.notices), "obstacle", compiled.obstacle));
}

static bool explain(const struct call *call, struct error *err)
{
    scoped(compiled_free) struct compiled compiled = { 0 };
    if (!compile_for(call, &compiled, err))
        return false;
    json_t *answer = explain_question(call->node, compiled.policy,
                                      json_object_get(call->request, "question"), err);
    json_object_set_new(answer, "notices", json_from_strv(&compiled.notices));
    return answer && call_reply(call, answer);
}

/* A new sandbox */

static bool create(const struct call *call, struct error *err)
{
    return launch_new(call->client, call->request, err);
}

/* One sandbox */

static void reply_with_usage(struct client *client, const json_t *record)
{
    scoped_json json_t *records = json_pack("[o]", setup_fill_in(client->node, record, true));
    boxes_add_usage(client->node, records);
    client_reply(client, json_array_get(records, 0));
}

static bool reply_when(const struct call *call, bool for_ports)
{
    if (call->box)
        box_await(call->box, call->client, for_ports, reply_with_usage);
    else
        call_reply(call, setup_fill_in(call->node, call->record, true));
    return true;
}

static bool inspect(const struct call *call, struct error *err)
{
    return (!call->box || placement_measure(call->node, call->name, err)) && reply_when(call, true);
}

static bool await_end(const struct call *call, struct error *err)
{
    return reply_when(call, false);
}

static bool stop(const struct call *call, struct error *err)
{
    const json_t *given = json_object_get(call->request, "grace_ms");
    json_int_t grace = given ? json_integer_value(given) : DEFAULT_GRACE_MS;
    if (grace < 0 || grace > UINT32_MAX) {
        error_set(err, "bad_request", "the grace must be between 0 and %u ms", UINT32_MAX);
        return fail_hint(err, "give a shorter one");
    }
    if (call->box && !tether_check_link(call->box, err))
        return false;
    if (call->box)
        box_stop(call->box, "stopped", (uint32_t)grace);
    return reply_when(call, false);
}

static bool still_running(const struct call *call, struct error *err, const char *hint)
{
    error_set(err, "still_running", "%s is running", call->name);
    return fail_hint(err, "%s", hint);
}

static bool start(const struct call *call, struct error *err)
{
    return call->box ? still_running(call, err, "stop it first, or use `cordon attach`")
                     : launch_again(call->client, call->record, call->request, err);
}

static void remove_stopped(struct client *client, const json_t *record)
{
    struct error err;
    scoped_json json_t *answer = json_object();
    if (!review_check_empty(client->node, record, &err))
        json_object_set_new(answer, "notices",
                            json_pack("[s+]", err.message, "; they are discarded"));
    removal_serve(client, record, answer);
}

/* A place that has the supervisor runs on, with its secrets, until its driver has destroyed it. */
static void remove_forced(struct client *client, const json_t *record)
{
    struct error cause, err;
    const json_t *cleanup = json_object_get(json_object_get(record, "objects"), "cleanup");
    if (!tether_is(record) || !json_object_get(cleanup, "error"))
        return remove_stopped(client, record);
    json_to_error(json_object_get(cleanup, "error"), &cause);
    error_set(&err, "driver_failed", "the place of %s may still be running: %s",
              json_get_string(record, "name"), cause.message);
    error_set_hint(&err, "the node destroys it once the driver works; `cordon rm` removes only "
                         "the record");
    client_refuse(client, &err);
}

static bool remove_sandbox(const struct call *call, struct error *err)
{
    if (!call->box) {
        if (!call_says(call, "force") && !call_says(call, "discard") &&
            !review_check_empty(call->node, call->record, err))
            return false;
        remove_stopped(call->client, call->record);
        return true;
    }
    if (!call_says(call, "force"))
        return still_running(call, err, "stop it first, or use `cordon rm -f`");
    box_stop(call->box, "stopped", 0);
    tether_discard(call->box);
    box_await(call->box, call->client, false, remove_forced);
    return true;
}

/* Completes `spawn`, and runs it beside the workload. */
static bool run_beside(const struct call *call, struct spawn *spawn, struct error *err)
{
    scoped_strv struct strv notices = { 0 };
    if (!hold_check(call->node, call->record, err) ||
        !request_read_settings(call->client, call->request, &spawn->settings, err) ||
        !delivery_screen(call->node, call->request, json_object_get(call->record, "providers"),
                         &notices, err))
        return false;
    spawn->workdir = xstrdup(json_get_string(call->record, "workdir"));
    request_run(call->box->link, call->client, spawn, -1, 0, &notices);
    return true;
}

static bool exec(const struct call *call, struct error *err)
{
    scoped_spawn struct spawn spawn = { 0 };
    if (!request_read_list(call->request, "command", &spawn.argv, err) ||
        !images_read_env(json_get_string(call->record, "image"), call->request, &spawn.env, err) ||
        !request_read_list(call->request, "passed_env", &spawn.env, err))
        return false;
    return spawn.argv.len > 0 ? run_beside(call, &spawn, err)
                              : fail(err, "bad_request", "there is no command to run");
}

static bool copy(const struct call *call, struct error *err)
{
    const char *direction = json_get_string(call->request, "direction") ?: "";
    scoped_spawn struct spawn spawn = { 0 };
    scoped_free char *path = json_to_bytes(json_object_get(call->request, "path"));
    scoped_free char *name = json_to_bytes(json_object_get(call->request, "name"));
    bool inward = strcmp(direction, "in") == 0;
    if (!path || (inward ? !name : strcmp(direction, "out") != 0))
        return fail(err, "bad_request", "a copy needs a direction, a path and a name");
    spawn.settings.task = inward ? SPAWN_UNPACK : SPAWN_PACK;
    strv_add(&spawn.argv, path);
    if (inward)
        strv_add(&spawn.argv, name);
    return run_beside(call, &spawn, err);
}

static bool attach(const struct call *call, struct error *err)
{
    struct spawn_settings unused;
    if (!request_read_settings(call->client, call->request, &unused, err))
        return false;
    int fd = client_upgrade(call->client);
    link_send(call->box->link, SUPERVISOR_ATTACH, NO_BODY, &fd, 1);
    return true;
}

static bool get_policy(const struct call *call, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (!kept_read(call->node, call->record, &text, err))
        return false;
    client_reply_text(call->client, buf_view(&text));
    return true;
}

static bool explain_for(const struct call *call, struct error *err)
{
    scoped_json json_t *record = json_deep_copy(call->record);
    scoped(kept_free) struct kept kept = { 0 };
    struct policy *policy =
        kept_load(call->node, record, &kept, err) ? policy_load(buf_view(&kept.bytes), err) : NULL;
    if (policy)
        policy_name_layers(policy,
                           json_object_get(json_object_get(kept.recipe, "inputs"), "layers"));
    json_t *answer = policy ? explain_question(call->node, policy,
                                               json_object_get(call->request, "question"), err)
                            : NULL;
    policy_free(policy);
    return answer && call_reply(call, answer);
}

static bool get_audit(const struct call *call, struct error *err)
{
    return tail_begin(call->client, call->record, TAIL_AUDIT, call_says(call, "follow"), err);
}

static bool get_logs(const struct call *call, struct error *err)
{
    return tail_begin(call->client, call->record, TAIL_OUTPUT, call_says(call, "follow"), err);
}

const struct api_route sandbox_routes[] = {
    { "POST", "/v1/sandboxes", NO_SANDBOX, create },
    { "GET", "/v1/node", NO_SANDBOX, get_node },
    { "POST", "/v1/node/stop", NO_SANDBOX, stop_node },
    { "POST", "/v1/policy/compile", NO_SANDBOX, compile },
    { "POST", "/v1/policy/explain", NO_SANDBOX, explain },
    { "GET", "", ANY_SANDBOX, inspect },
    { "DELETE", "", ANY_SANDBOX, remove_sandbox },
    { "POST", "/start", ANY_SANDBOX, start },
    { "POST", "/stop", ANY_SANDBOX, stop },
    { "GET", "/wait", ANY_SANDBOX, await_end },
    { "POST", "/exec", RUNNING_SANDBOX, exec },
    { "POST", "/attach", RUNNING_SANDBOX, attach },
    { "POST", "/copy", RUNNING_SANDBOX, copy },
    { "GET", "/policy", ANY_SANDBOX, get_policy },
    { "POST", "/explain", ANY_SANDBOX, explain_for },
    { "GET", "/audit", ANY_SANDBOX, get_audit },
    { "GET", "/logs", ANY_SANDBOX, get_logs },
    { 0 },
};
