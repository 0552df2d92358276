/* cordon policy trust, and cordon policy learn */
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"

static void add_lines(struct buf *out, const char *heading, const json_t *lines)
{
    if (json_array_size(lines) > 0)
        buf_printf(out, "%s\n", heading);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        buf_add_text(out, "  ");
        report_add_value(out, json_array_get(lines, i));
        buf_add_text(out, "\n");
    }
}

static void report_trust(const json_t *answer)
{
    scoped_buf struct buf text = { 0 };
    const json_t *widens = json_object_get(answer, "widens");
    report_add_value(&text, json_object_get(answer, "file"));
    if (!json_get_bool(answer, "trusted"))
        buf_add_text(&text, json_get_bool(answer, "changed") ? " is no longer trusted\n"
                                                             : " was not trusted\n");
    else
        buf_printf(&text, " is trusted until it changes%s\n",
                   json_array_size(widens) > 0 ? "" : "; it widens nothing");
    add_lines(&text, "That widens:", widens);
    add_lines(&text, "And narrows:", json_object_get(answer, "narrows"));
    report_text(buf_view(&text));
}

int command_policy_trust(const struct args *args)
{
    struct error err;
    scoped_json json_t *request = request_launch(&(struct args){ 0 }, &err);
    if (!request)
        return report_error(&err, args->json);
    if (args->operands.len > 0)
        json_object_set_new(request, "file", json_from_bytes(args->operands.items[0]));
    json_object_set_new(request, "revoke", json_boolean(args->revoke));
    scoped_json json_t *answer =
        call_json(&(struct call){ "POST", .path = "/v1/policy/trust", request }, &err);
    if (!answer)
        return report_error(&err, args->json);
    if (args->json)
        report_json(answer);
    else
        report_trust(answer);
    return 0;
}

int command_policy_learn(const struct args *args)
{
    struct error err;
    scoped_json json_t *request = json_pack("{s:o}", "sandboxes", json_from_strv(&args->operands));
    scoped_json json_t *answer =
        call_json(&(struct call){ "POST", .path = "/v1/policy/learn", request }, &err);
    if (!answer)
        return report_error(&err, args->json);
    const char *text = json_get_string(answer, "text") ?: "";
    if (args->json)
        report_json(answer);
    else
        report_text(cursor_of(text));
    return 0;
}
