/* The tools that make, end and look at sandboxes. */
#include "cli/session.h"
#include "mcp/access.h"
#include "mcp/tools.h"

static json_t *ask_about(const json_t *arguments, const char *path, struct error *err)
{
    return access_json((struct call){ "GET", json_get_string(arguments, "sandbox"), path }, err);
}

/* The rest of a record is about the host, and would only fill a model's context. */
static json_t *summarize(const json_t *record)
{
    const json_t *policy = json_object_get(record, "policy"), *end = json_object_get(record, "end");
    return json_pack(
        "{s:O, s:O, s:O, s:O, s:O, s:O, s:O, s:O*, s:O*}", "name", json_object_get(record, "name"),
        "state", json_object_get(record, "state"), "digest", json_object_get(policy, "digest"),
        "revision", json_object_get(policy, "revision"), "identity",
        json_object_get(record, "identity"), "workdir", json_object_get(record, "workdir"),
        "driver", json_object_get(record, "driver"), "hold", json_object_get(record, "hold"), "end",
        json_is_object(end) ? end : NULL);
}

static json_t *launch_once(const json_t *request, struct error *err)
{
    scoped(session_end_free) struct session_end end;
    session_start_detached(
        access_call((struct call){ "POST", .path = "/v1/delegation/sandboxes", request }), &end,
        err);
    if (!end.detached && !end.failed) {
        error_set(err, "not_running", "the sandbox ended as it started, with status %d",
                  end.status);
        error_set_hint(err, "list_sandboxes shows why");
    }
    return end.detached ? move_ptr(&end.started) : NULL;
}

json_t *tools_launch(const json_t *request, struct error *err)
{
    return launch_once(request, err) ?: access_renew(err) ? launch_once(request, err) : NULL;
}

json_t *tool_create_sandbox(const json_t *arguments, struct error *err)
{
    scoped_json json_t *started = tools_launch(arguments, err);
    scoped_json json_t *record =
        started ? access_json((struct call){ "GET", json_get_string(started, "name"), "" }, err)
                : NULL;
    json_t *summary = record ? summarize(record) : NULL;
    json_object_set(summary, "notices", json_object_get(started, "notices"));
    return summary;
}

json_t *tool_list_sandboxes(const json_t *arguments, struct error *err)
{
    json_t *records = ask_about(arguments, "/v1/delegation/sandboxes", err);
    for (size_t i = 0; i < json_array_size(records); i++)
        json_array_set_new(records, i, summarize(json_array_get(records, i)));
    return tools_wrap("sandboxes", records);
}

json_t *tool_stop_sandbox(const json_t *arguments, struct error *err)
{
    scoped_json json_t *request = json_pack("{s:i}", "grace_ms", 0);
    scoped_json json_t *record = access_json(
        (struct call){ "POST", json_get_string(arguments, "sandbox"), "/stop", request }, err);
    return record ? summarize(record) : NULL;
}

/* Not by ?force, which would drop what waits for review without being asked to. */
json_t *tool_remove_sandbox(const json_t *arguments, struct error *err)
{
    scoped_json json_t *stopped = tool_stop_sandbox(arguments, err);
    if (!stopped)
        return NULL;
    const char *query = json_get_bool(arguments, "discard") ? "?discard" : "";
    json_t *answer =
        access_json((struct call){ "DELETE", json_get_string(arguments, "sandbox"), query }, err);
    if (!answer && strcmp(err->code, "changes_waiting") == 0)
        error_set_hint(err, "leave it for a person to apply them, or drop them with `discard`");
    return answer;
}

static json_t *get_ceiling(const json_t *arguments, struct error *err)
{
    json_t *answer = ask_about(arguments, "/v1/delegation/policy", err);
    json_object_set_new(answer, "policy",
                        json_loads(json_get_string(answer, "text") ?: "", 0, NULL));
    json_object_del(answer, "text");
    return answer;
}

/* The digest is asked for on both sides of the policy, since a revision may fall between. */
json_t *tool_get_policy(const json_t *arguments, struct error *err)
{
    if (!json_object_get(arguments, "sandbox"))
        return get_ceiling(arguments, err);
    scoped_json json_t *digest = NULL, *policy = NULL;
    for (;;) {
        scoped_json json_t *record = ask_about(arguments, "", err);
        json_t *now = json_object_get(json_object_get(record, "policy"), "digest");
        if (!record)
            return NULL;
        if (json_equal(digest, now))
            return json_pack("{s:O, s:O}", "digest", digest, "policy", policy);
        json_decref(digest);
        json_decref(policy);
        digest = json_incref(now);
        policy = ask_about(arguments, "/policy", err);
        if (!policy)
            return NULL;
    }
}

json_t *tool_get_receipts(const json_t *arguments, struct error *err)
{
    return tools_wrap("receipts", ask_about(arguments, "/receipts", err));
}

json_t *tool_get_refusals(const json_t *arguments, struct error *err)
{
    return tools_wrap("refusals", ask_about(arguments, "/refusals", err));
}

json_t *tool_doctor(const json_t *arguments, struct error *err)
{
    return tools_wrap("checks", ask_about(arguments, "/v1/doctor", err));
}
