/* The commands that connect the caller to a process. */
#include <string.h>

#include "base/clock.h"
#include "base/tty/progress.h"
#include "cli/agent.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"
#include "cli/review.h"
#include "cli/session.h"
#include "cli/worktree.h"

enum {
    SLOW_START_MS = 2000,
};

static void show_if_slow(void)
{
    progress_begin("starting", PROGRESS_TIME, SLOW_START_MS);
}

/* A supervisor knows only that its place has gone. The node may learn why from the driver. */
static json_t *ask_what_ended(const struct session_end *end, struct error *err)
{
    struct error unheard;
    const char *name = json_get_string(end->started, "name");
    if (!end->failed || !name || strcmp(err->code, "driver_failed") != 0)
        return NULL;
    scoped_json json_t *sandbox =
        call_json(&(struct call){ "GET", name, "/wait", .never_start = true }, &unheard);
    json_t *recorded = json_object_get(sandbox, "end");
    if (!json_member_is(recorded, "reason", "memory"))
        return NULL;
    json_to_error(json_object_get(recorded, "error"), err);
    return json_incref(recorded);
}

static int conclude(const struct session_end *end, struct error *err, const struct args *args)
{
    scoped_json json_t *recorded = ask_what_ended(end, err);
    if (end->failed)
        report_error(err, args->json);
    const char *reason = json_get_string(recorded ?: end->exit, "reason") ?: "";
    if (strcmp(reason, "wall_time") == 0)
        report_notice("ended at its time limit");
    else if (strcmp(reason, "memory") == 0)
        report_notice("a process was killed at the memory limit; --memory raises it");
    else if (strcmp(reason, "pids") == 0)
        report_notice("a process or thread could not start at the pids limit; --pids raises it");
    else if (strcmp(reason, "relaunch") == 0)
        report_notice("ended for a new policy, and starts again in the background; "
                      "`cordon attach` connects");
    else if (strcmp(reason, "drift") == 0)
        report_notice("stopped: its policy was changed behind Cordon's back [drift]");
    if (json_get_string(end->exit, "notice"))
        report_notice(json_get_string(end->exit, "notice"));
    report_refusals(json_object_get(end->exit, "refusals"), json_get_string(end->started, "name"));
    if (end->exit && json_get_bool(end->started, "review"))
        review_announce(json_get_string(end->started, "name") ?: "");
    session_pass_on_interrupt(end);
    return end->status;
}

static void report_name(const json_t *started, bool json)
{
    const json_t *name = json_object_get(started, "name");
    if (json) {
        scoped_json json_t *report = json_pack("{s:O?}", "name", name);
        report_json(report);
        return;
    }
    scoped_buf struct buf line = { 0 };
    report_add_value(&line, name);
    buf_add_text(&line, "\n");
    report_text(buf_view(&line));
}

static int launch_detached(struct call call, json_t *request, const struct args *args)
{
    struct error err;
    scoped(session_end_free) struct session_end end;
    json_object_set_new(request, "detach", json_true());
    json_object_set_new(request, "stdio", plan_describe_detached(args->tty));
    show_if_slow();
    session_start_detached(call, &end, &err);
    progress_end();
    if (end.detached && !args->quiet)
        report_name(end.started, args->json);
    return conclude(&end, &err, args);
}

/* The stream tells only the sandbox's own command of refusals. */
static void explain_failed_exec(const char *sandbox, int64_t began)
{
    struct error unheard;
    scoped_json json_t *refusals =
        call_json(&(struct call){ "GET", sandbox, "/refusals", .never_start = true }, &unheard);
    report_drop_refusals_before(refusals, began);
    report_refusals(refusals, sandbox);
}

/* The caller is waiting, so nothing is tidied up that the kernel will sweep away. */
static _Noreturn void launch_attached(struct call call, json_t *request, const struct args *args)
{
    struct error err;
    struct session_end end;
    struct plan plan = plan_standard_streams();
    json_object_set_new(request, "stdio", plan_describe(&plan));
    if (plan.out_is_terminal && plan.err_is_terminal) /* or a pager may have the screen */
        show_if_slow();
    int64_t began = clock_ms(CLOCK_REALTIME);
    session_run(call, &plan, SESSION_OWN, &end, &err);
    if (strcmp(call.path, "/exec") == 0 && !end.failed && end.status != 0)
        explain_failed_exec(call.sandbox, began);
    _exit(conclude(&end, &err, args));
}

static int launch(const char *sandbox, const char *path, json_t *request, bool detach,
                  const struct args *args)
{
    struct call call = { "POST", sandbox, path, request,
                         .secret = json_object_get(request, "agent_env") };
    if (detach)
        return launch_detached(call, request, args);
    if (!args->tty)
        launch_attached(call, request, args);
    struct error err;
    error_set(&err, "usage", "--tty is for a detached sandbox");
    error_set_hint(&err, "leave it out: an attached command has a terminal wherever you have one");
    return report_error(&err, args->json);
}

int command_run(const struct args *args)
{
    struct error err;
    scoped_json json_t *request = request_launch_asking(args, &err);
    if (!request || !request_add_process(request, &args->env, REQUEST_RUN, &err) ||
        (args->worktree && !worktree_make(request, args->name, &err)))
        return report_error(&err, args->json);
    return launch(NULL, "/v1/sandboxes", request, args->detach, args);
}

int command_exec(const struct args *args)
{
    struct error err;
    scoped_json json_t *request = json_pack("{s:o}", "command", json_from_strv(&args->command));
    if (!request_add_process(request, &args->env, REQUEST_EXEC, &err))
        return report_error(&err, args->json);
    return launch(args->operands.items[0], "/exec", request, false, args);
}

int command_start(const struct args *args)
{
    struct error err;
    const char *name = args->operands.items[0];
    scoped_json json_t *sandbox = call_json(&(struct call){ "GET", name, "" }, &err);
    if (!sandbox)
        return report_error(&err, args->json);
    scoped_strv struct strv passed = { 0 };
    scoped_json json_t *request = json_pack("{s:o}", "host_env", request_host_env());
    if (!json_to_strv(json_object_get(sandbox, "passed_env"), &passed))
        strv_free(&passed);
    agent_lend_variables(request, json_object_get(sandbox, "agent_env"));
    if (!request_add_process(request, &passed, REQUEST_START, &err))
        return report_error(&err, args->json);
    return launch(name, "/start", request, !args->attach, args);
}

int command_attach(const struct args *args)
{
    struct error err;
    scoped(session_end_free) struct session_end end;
    scoped_json json_t *request = json_object();
    struct plan plan = plan_standard_streams();
    if (plan.input == INPUT_PASSED)
        plan.input = INPUT_STREAM; /* the process has its input already */
    session_run((struct call){ "POST", args->operands.items[0], "/attach", request }, &plan,
                SESSION_ATTACH, &end, &err);
    if (end.detached)
        report_notice("detached; the sandbox goes on");
    return conclude(&end, &err, args);
}
