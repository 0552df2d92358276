/* The commands that act on each of several sandboxes. One that fails does not hold up the rest. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/tty/progress.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/history.h"
#include "cli/report.h"

enum {
    DEFAULT_GRACE_MS = 10 * 1000,
    MAX_GRACE_MS = 24 * 60 * 60 * 1000,
};

static const struct {
    const char *suffix;
    uint64_t ms;
} time_units[] = {
    { "", 1000 }, { "ms", 1 }, { "s", 1000 }, { "m", 60000 }, { "h", 3600000 },
};

static bool parse_grace(const char *text, uint64_t *ret_ms, struct error *err)
{
    size_t len = strspn(text, "0123456789");
    scoped_free char *digits = xstrndup(text, len);
    for (size_t i = 0; i < ARRAY_LEN(time_units); i++) {
        uint64_t count;
        if (strcasecmp(text + len, time_units[i].suffix) == 0 &&
            text_to_number(digits, MAX_GRACE_MS / time_units[i].ms, &count)) {
            *ret_ms = count * time_units[i].ms;
            return true;
        }
    }
    error_set(err, "usage", "--grace: '%s' is not a time of at most 24h", text);
    return fail_hint(err, "write a whole number and a unit: 500ms, 10s, 2m or 1h");
}

static int status_of_workload(const json_t *sandbox)
{
    const json_t *code = json_object_get(json_object_get(sandbox, "end"), "code");
    return json_is_integer(code) ? (int)json_integer_value(code) : EXIT_CORDON;
}

/* Gives the first status that is not 0. `status_of` may be NULL. */
static int call_each(struct call call, const struct args *args, int (*status_of)(const json_t *))
{
    int first = 0;
    strv_foreach (name, &args->operands) {
        struct error err;
        call.sandbox = name;
        scoped_json json_t *answer = call_json(&call, &err);
        int status = 0;
        if (!answer)
            status = report_error(&err, args->json);
        else if (status_of)
            status = status_of(answer);
        if (answer && args->json) {
            if (!json_object_get(answer, "name"))
                json_object_set_new(answer, "name", json_string(name));
            report_json(answer);
        }
        first = first ?: status;
    }
    return first;
}

int command_wait(const struct args *args)
{
    return call_each((struct call){ "GET", .path = "/wait" }, args, status_of_workload);
}

static int tell_of_abandoned(const json_t *sandbox)
{
    const json_t *end = json_object_get(sandbox, "end"), *error = json_object_get(end, "error");
    scoped_json json_t *notices =
        json_pack("[O*, O*]", json_object_get(error, "message"), json_object_get(error, "hint"));
    if (json_member_is(end, "reason", "abandoned"))
        report_notices(notices);
    return 0;
}

int command_stop(const struct args *args)
{
    struct error err;
    uint64_t grace_ms = DEFAULT_GRACE_MS;
    if (args->grace && !parse_grace(args->grace, &grace_ms, &err))
        return report_error(&err, args->json);
    scoped_json json_t *request = json_pack("{s:I}", "grace_ms", (json_int_t)grace_ms);
    progress_begin("waiting for the command to end", PROGRESS_TIME, PROGRESS_PATIENCE_MS);
    int status =
        call_each((struct call){ "POST", .path = "/stop", request }, args, tell_of_abandoned);
    progress_end();
    return status;
}

static void note_if_stopped(const json_t *sandbox, void *names)
{
    if (json_is_object(json_object_get(sandbox, "end")))
        strv_add(names, json_get_string(sandbox, "name") ?: "");
}

static int tell_of_discarded(const json_t *answer)
{
    report_notices(json_object_get(answer, "notices"));
    return 0;
}

int command_rm(const struct args *args)
{
    struct error err;
    scoped_strv struct strv stopped = { 0 };
    if (args->stopped == (args->operands.len > 0)) {
        error_set(&err, "usage", "rm takes either names or --stopped");
        error_set_hint(&err, "see `cordon rm --help`");
        return report_error(&err, args->json);
    }
    if (args->stopped && !history_each("name,end", note_if_stopped, &stopped, &err))
        return report_error(&err, args->json);
    struct args chosen = { .json = args->json,
                           .operands = args->stopped ? stopped : args->operands };
    const char *query = !args->force ? "" : args->stopped ? "?discard" : "?force";
    return call_each((struct call){ "DELETE", .path = query }, &chosen, tell_of_discarded);
}

static int call_held(const char *verb, const struct args *args)
{
    struct error err;
    if (args->workspace == (args->operands.len > 0)) {
        error_set(&err, "usage", "%s takes either names or --workspace", verb);
        error_set_hint(&err, "see `cordon %s --help`", verb);
        return report_error(&err, args->json);
    }
    scoped_json json_t *request =
        json_pack("{s:o*}", "reason", args->reason ? json_from_bytes(args->reason) : NULL);
    scoped_free char *path = xasprintf("%s/%s", args->workspace ? "/v1/workspace" : "", verb);
    struct call call = { "POST", .path = path, request };
    if (!args->workspace)
        return call_each(call, args, NULL);
    scoped_json json_t *answer = call_json(&call, &err);
    if (answer && args->json)
        report_json(answer);
    return answer ? 0 : report_error(&err, args->json);
}

int command_hold(const struct args *args)
{
    return call_held("hold", args);
}

int command_release(const struct args *args)
{
    return call_held("release", args);
}
