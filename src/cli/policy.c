/* cordon policy ... */
#include <string.h>

#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/data.h"
#include "cli/report.h"
#include "cli/request.h"
#include "cli/table.h"

static json_t *compile(const struct args *args, bool only_check, struct error *err)
{
    scoped_json json_t *request = request_launch(args, err);
    if (!request || !request_add_process(request, &args->env, REQUEST_RUN, err))
        return NULL;
    if (only_check)
        json_object_set_new(request, "check", json_true());
    if (args->format)
        json_object_set_new(request, "format", json_escaped(args->format));
    return call_json(&(struct call){ "POST", .path = "/v1/policy/compile", request }, err);
}

/* Whether the fault is the policy's, and not that Cordon could not look at it. */
static bool is_finding(const struct error *err)
{
    return err->file[0] || text_after(err->code, "policy_") || text_after(err->code, "rule_");
}

int command_policy_check(const struct args *args)
{
    struct error err;
    scoped_json json_t *answer = compile(&(struct args){ .policies = args->operands }, true, &err);
    if (!answer) {
        report_error(&err, args->json);
        return is_finding(&err) ? EXIT_FINDING : EXIT_CORDON;
    }
    const json_t *notices = json_object_get(answer, "notices");
    if (args->json) {
        scoped_json json_t *report = json_pack("{s:b, s:O*}", "valid", true, "notices", notices);
        report_json(report);
        return 0;
    }
    report_notices(notices);
    scoped_buf struct buf line = { 0 };
    text_escape(&line, args->operands.items[0], strlen(args->operands.items[0]));
    buf_add_text(&line, ": valid\n");
    report_text(buf_view(&line));
    return 0;
}

/* With --json not even a newline is added, so that the output hashes to the digest. */
static int report_policy(struct cursor bytes, const char *digest, bool json)
{
    if (json) {
        report_text(bytes);
        return 0;
    }
    struct error err;
    scoped_json json_t *policy = json_parse(bytes, &err);
    if (!policy)
        return report_error(&err, false);
    report_json_indented(policy);
    scoped_buf struct buf line = { 0 };
    buf_printf(&line, "digest %s", digest ?: "unknown");
    report_notice(line.data);
    return 0;
}

int command_policy_compile(const struct args *args)
{
    struct error err;
    scoped_json json_t *answer = compile(args, false, &err);
    if (!answer)
        return report_error(&err, args->json);
    report_notices(json_object_get(answer, "notices"));
    const char *text = json_get_string(answer, "text") ?: "";
    if (args->format) {
        if (args->json)
            report_json(answer);
        else
            report_text(cursor_of(text));
        return 0;
    }
    return report_policy(cursor_of(text), json_get_string(answer, "digest"), args->json);
}

static const struct column layer_columns[] = {
    { "LAYER", .key = "layer" },
    { "ACCESS", .key = "access", .is_state = true },
    { "PATH", .key = "path", .fit = FIT_FOLD },
};

static const struct table layers = TABLE(layer_columns, "its policy has no paths");

int command_policy_show(const struct args *args)
{
    struct error err;
    const char *name = args->operands.items[0];
    if (args->layers)
        return table_fetch(&layers, name, "/layers", args->json);
    scoped_buf struct buf bytes = { 0 };
    if (!call_bytes(&(struct call){ "GET", name, "/policy" }, &bytes, &err))
        return report_error(&err, args->json);
    if (args->json)
        return report_policy(buf_view(&bytes), NULL, true);
    scoped_json json_t *sandbox = call_json(&(struct call){ "GET", name, "" }, &err);
    if (!sandbox)
        return report_error(&err, false);
    return report_policy(buf_view(&bytes),
                         json_get_string(json_object_get(sandbox, "policy"), "digest"), false);
}

int command_policy_schema(const struct args *args)
{
    report_text(cursor_of(builtin_find(cli_data, "policy.schema.json")->text));
    return 0;
}
