/* The commands that change a sandbox's policy. */
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"

static void add_changes(struct buf *out, const json_t *answer, const char *direction)
{
    const json_t *changes = json_object_get(answer, direction);
    for (size_t i = 0; i < json_array_size(changes); i++) {
        buf_printf(out, "%-9s", direction);
        report_add_value(out, json_array_get(changes, i));
        buf_add_text(out, "\n");
    }
}

static void report_revision(const json_t *answer, const struct args *args)
{
    if (args->json) {
        report_json(answer);
        return;
    }
    report_notices(json_object_get(answer, "notices"));
    scoped_buf struct buf text = { 0 };
    add_changes(&text, answer, "widens");
    add_changes(&text, answer, "narrows");
    report_add_value(&text, json_object_get(answer, "name"));
    buf_printf(&text, " %s revision %lld, ",
               !json_get_bool(answer, "changed") ? "is unchanged at"
               : args->dry_run                   ? "would be at"
                                                 : "is at",
               json_get_integer(answer, "revision"));
    report_add_value(&text, json_object_get(answer, "digest"));
    buf_add_text(&text, args->dry_run && json_get_bool(answer, "relaunch")
                            ? "; while it runs that takes --relaunch\n"
                            : "\n");
    report_text(buf_view(&text));
}

int command_policy_set(const struct args *args)
{
    struct error err;
    struct args file = { .policies = { args->operands.items + 1, 1 } };
    scoped_json json_t *launch = request_launch(&file, &err);
    if (!launch)
        return report_error(&err, args->json);
    scoped_json json_t *request =
        json_pack("{s:O, s:b, s:b}", "policies", json_object_get(launch, "policies"), "relaunch",
                  args->relaunch, "dry_run", args->dry_run);
    scoped_json json_t *answer =
        call_json(&(struct call){ "PUT", args->operands.items[0], "/policy", request }, &err);
    if (!answer)
        return report_error(&err, args->json);

    /* A start takes its limits and passed variables from its caller, so the node cannot make it. */
    const json_t *restart = json_object_get(answer, "restart");
    int status = !restart
                     ? 0
                     : command_start(&(struct args){ .operands = args->operands,
                                                     .json = args->json,
                                                     .quiet = true,
                                                     .tty = json_get_bool(restart, "terminal") });
    if (status == 0)
        report_revision(answer, args);
    else
        report_notice(
            "the new policy is stored and the sandbox is stopped; `cordon start` tries again");
    return status;
}

int command_allow(const struct args *args)
{
    struct error err;
    struct strv hosts = { args->operands.items + 1, args->operands.len - 1 };
    scoped_json json_t *request =
        json_pack("{s:o, s:b}", "hosts", json_from_strv(&hosts), "save", args->save);
    scoped_json json_t *answer =
        call_json(&(struct call){ "POST", args->operands.items[0], "/allow", request }, &err);
    if (!answer)
        return report_error(&err, args->json);
    report_revision(answer, args);
    return 0;
}
