/* What helps a person to write a project's policy: trusting it, and learning what it or an agent
 * lacks. */
#include "base/alloc.h"
#include "base/path.h"
#include "base/variables.h"
#include "compiler/agent_plan.h"
#include "compiler/builtin.h"
#include "compiler/learn/learn.h"
#include "compiler/trust.h"
#include "node/api.h"
#include "node/approvals_inbox.h"
#include "node/box_files.h"
#include "node/kept.h"

static bool trust(const struct call *call, struct error *err)
{
    struct node *node = call->node;
    json_t *answer = trust_project(call->request, &node->dirs, node->providers, err);
    return answer && call_reply(call, answer);
}

static bool learn_from(const struct call *call, struct lessons *lessons, struct error *err)
{
    scoped(kept_free) struct kept kept = { 0 };
    if (!kept_load(call->node, call->record, &kept, err) ||
        !lessons_begin(lessons, buf_view(&kept.bytes), json_object_get(kept.recipe, "inputs"), err))
        return false;
    const char *id;
    const json_t *approval, *approvals = inbox_all(call->node, err);
    json_object_foreach ((json_t *)approvals, id, approval)
        if (json_equal(json_object_get(approval, "sandbox_id"),
                       json_object_get(call->record, "id")))
            lessons_add_approval(lessons, approval);
    return approvals &&
           box_files_read_audit(call->node, call->record, lessons_add_event, lessons, err);
}

static bool learn(const struct call *call, struct error *err)
{
    scoped_strv struct strv names = { 0 };
    if (!json_to_strv(json_object_get(call->request, "sandboxes"), &names) || names.len == 0)
        return fail(err, "bad_request", "the request's `sandboxes` must list their names");
    strv_sort_unique(&names);
    struct lessons *lessons = lessons_new();
    bool learnt = true;
    for (size_t i = 0; learnt && i < names.len; i++) {
        struct call one = { call->client, call->node, .name = names.items[i] };
        learnt = call_find_sandbox(&one, false, err) && learn_from(&one, lessons, err);
        json_decref(one.record);
    }
    learnt = learnt && call_reply(call, lessons_report(lessons));
    lessons_free(lessons);
    return learnt;
}

static bool plan_agent(const struct call *call, struct error *err)
{
    json_t *answer = agent_plan(call->request, &call->node->dirs, err);
    return answer && call_reply(call, answer);
}

static json_t *list_names(const char *const *names)
{
    json_t *list = json_array();
    for (; *names; names++)
        json_array_append_new(list, json_string(*names));
    return list;
}

/* A command may be an agent, and have variables in its plan, if it is among `agents` or has a file
 * in `agents_directory`. So a client need not ask for the plan of every other. */
static bool get_variables(const struct call *call, struct error *err)
{
    json_t *agents = json_array();
    for (const struct builtin *agent = builtin_agents; agent->name; agent++)
        json_array_append_new(agents, json_string(agent->name));
    scoped_free char *directory = path_join(call->node->dirs.config, "agents");
    return call_reply(call,
                      json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "terminal",
                                list_names(terminal_variables), "process",
                                list_names(process_variables), "host", list_names(host_variables),
                                "registries", list_names(registry_variables), "agents", agents,
                                "agents_directory", json_from_bytes(directory)));
}

const struct api_route authoring_routes[] = {
    { "POST", "/v1/policy/trust", NO_SANDBOX, trust },
    { "POST", "/v1/policy/learn", NO_SANDBOX, learn },
    { "POST", "/v1/agents/plan", NO_SANDBOX, plan_agent },
    { "GET", "/v1/variables", NO_SANDBOX, get_variables },
    { 0 },
};
