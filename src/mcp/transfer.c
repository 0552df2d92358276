/* The tools that copy between the project and a sandbox.
 *
 * On the host this program can read and write all that its user can, so it opens no path that a
 * model names. A courier does: a sandbox, made for one copy, that sees the project as any other
 * would. In a sandbox we are behind a wall ourselves, and copy as `cordon cp` does. */
#include "base/alloc.h"
#include "base/path.h"
#include "cli/copy.h"
#include "mcp/access.h"
#include "mcp/process.h"
#include "mcp/tools.h"

struct side {
    const char *sandbox, *path;
};

/* Elsewhere a courier has only files of its own, and what it wrote there would go with it. */
static bool check_in_project(const char *path, struct error *err)
{
    scoped_free char *project = getcwd(NULL, 0);
    scoped_free char *clean = project ? path_clean(project, path) : NULL;
    if (clean && path_within(clean, project))
        return true;
    error_set(err, "copy_failed", "%.500s is not in the project", path);
    return fail_hint(err, "give a `project_path` beneath the project's directory");
}

static bool start_side(struct process *process, struct side side, const char *name,
                       struct error *err)
{
    scoped_json json_t *request = json_pack("{s:s, s:s, s:s*}", "direction", name ? "in" : "out",
                                            "path", side.path, "name", name);
    return process_start(process, side.sandbox, "/copy", request, err);
}

/* When one side fails, so does the other, and the first is the one to tell. The receiver is never
 * killed, so that it can take back a part of a file. */
static bool relay(struct side from, struct side to, struct error *err)
{
    scoped_free char *name = copy_top_name(from.path);
    scoped_process struct process receiver = { PROCESS_INIT, .input_goes_on = true };
    scoped_process struct process sender = { PROCESS_INIT, .sink = &receiver.input };
    bool sound = start_side(&receiver, to, name, err) && start_side(&sender, from, NULL, err);
    while (sound && !receiver.exit) {
        receiver.input_goes_on = !sender.exit;
        sound = (!sender.exit || process_check(&sender, "copy_failed", err)) &&
                process_step(&sender, &receiver, 0, err);
    }
    process_kill(&sender);
    process_end_input(&receiver);
    return sound && process_check(&receiver, "copy_failed", err);
}

static bool copy_by_courier(struct side ward, const char *project_path, bool inward,
                            struct error *err)
{
    struct error unheard; /* then it goes when the server does */
    scoped_json json_t *request = json_pack("{s:b}", "courier", true);
    process_defer_cancellation();
    scoped_json json_t *started =
        check_in_project(project_path, err) ? tools_launch(request, err) : NULL;
    if (!started)
        return false;
    struct side courier = { json_get_string(started, "name"), project_path };
    bool copied = inward ? relay(courier, ward, err) : relay(ward, courier, err);
    json_decref(access_json((struct call){ "DELETE", courier.sandbox, "?force" }, &unheard));
    return copied;
}

static json_t *transfer(const json_t *arguments, bool inward, struct error *err)
{
    struct side ward = { json_get_string(arguments, "sandbox"),
                         json_get_string(arguments, "sandbox_path") };
    const char *project_path = json_get_string(arguments, "project_path");
    bool copied = access_own_sandbox()
                      ? copy_between(access_call((struct call){ .sandbox = ward.sandbox }),
                                     ward.path, project_path, inward, err)
                      : copy_by_courier(ward, project_path, inward, err);
    return copied ? json_object() : NULL;
}

json_t *tool_copy_to_sandbox(const json_t *arguments, struct error *err)
{
    return transfer(arguments, true, err);
}

json_t *tool_copy_from_sandbox(const json_t *arguments, struct error *err)
{
    return transfer(arguments, false, err);
}
