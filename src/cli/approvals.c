/* Listing and deciding approvals. The node has made their text safe to show, and none is cut. */
#include "cli/approvals.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"

void approvals_add_time_left(struct buf *out, const json_t *expires)
{
    static const struct {
        json_int_t seconds;
        char unit;
    } units[] = { { 86400, 'd' }, { 3600, 'h' }, { 60, 'm' }, { 1, 's' } };
    json_int_t left = (json_integer_value(expires) - clock_ms(CLOCK_REALTIME) + 999) / 1000;
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(units) && left < 2 * units[i].seconds)
        i++;
    if (left > 0)
        buf_printf(out, "expires in %lld%c", left / units[i].seconds, units[i].unit);
    else
        buf_add_text(out, "expired");
}

static void add_member(struct buf *out, const char *before, const json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        return;
    buf_add_text(out, before);
    report_add_value(out, json_object_get(object, key));
}

static void add_heading(struct buf *out, const json_t *approval)
{
    add_member(out, "", approval, "id");
    add_member(out, "  ", approval, "sandbox");
    add_member(out, "  ", approval, "kind");
    add_member(out, "  ", approval, "summary");
}

static void add_state(struct buf *out, const json_t *approval)
{
    const json_t *decision = json_object_get(approval, "decision");
    struct look look = look_of(STDOUT_FILENO);
    scoped_buf struct buf state = { 0 };
    report_add_value(&state, json_object_get(approval, "state"));
    report_add_state(&look, out, state.data, 0);
    add_member(out, " for: ", decision, "scope");
    add_member(out, ", by ", decision, "by");
    add_member(out, ": ", decision, "answer");
    add_member(out, ": ", decision, "reason");
    if (json_object_get(approval, "settled"))
        return;
    buf_add_text(out, json_get_bool(approval, "escalated") ? ", ESCALATED" : "");
    add_member(out, ", waiting: ", approval, "waiting");
    buf_add_text(out, ", ");
    approvals_add_time_left(out, json_object_get(approval, "expires"));
    add_member(out, "; `cordon approve ", approval, "id");
    add_member(out, "` is --", approval, "default_scope");
}

static void show(const json_t *approval)
{
    const json_t *detail = json_object_get(approval, "detail");
    scoped_buf struct buf text = { 0 };
    add_heading(&text, approval);
    for (size_t i = 0; i < json_array_size(detail); i++) {
        buf_add_text(&text, "\n    ");
        report_add_value(&text, json_array_get(detail, i));
    }
    buf_add_text(&text, "\n    ");
    add_state(&text, approval);
    buf_add_text(&text, "\n");
    report_text(buf_view(&text));
}

static bool follow(const struct call *call, bool json, struct error *err)
{
    scoped_wire struct wire wire = { .fd = -1 };
    if (!call_open(call, &wire, err))
        return false;
    do {
        struct cursor in = buf_view(&wire.in);
        for (struct cursor line; cursor_until(&in, '\n', &line);) {
            scoped_json json_t *approval = json_parse(line, err);
            if (!approval)
                return false;
            (json ? report_json : show)(approval);
        }
        buf_consume(&wire.in, wire.in.len - in.len);
    } while (wire_fill(&wire));
    return true;
}

int command_approvals(const struct args *args)
{
    struct error err;
    const char *sandbox = args->operands.len > 0 ? args->operands.items[0] : NULL;
    scoped_free char *path = xasprintf("%s/approvals?%s&%s", sandbox ? "" : "/v1",
                                       args->all ? "all" : "", args->follow ? "follow" : "");
    struct call call = { "GET", sandbox, path };
    if (args->follow) {
        while (follow(&call, args->json, &err))
            report_notice("the node has left; what follows may repeat what was shown");
        return report_error(&err, args->json);
    }
    scoped_json json_t *approvals = call_json(&call, &err);
    if (!approvals)
        return report_error(&err, args->json);
    if (args->json)
        report_json(approvals);
    else if (json_array_size(approvals) == 0)
        report_notice(args->all ? "there are no approvals" : "nothing waits for a decision");
    for (size_t i = 0; !args->json && i < json_array_size(approvals); i++)
        show(json_array_get(approvals, i));
    return 0;
}

static json_t *post(const char *typed, const char *verb, const json_t *body, struct error *err)
{
    struct cursor trimmed = cursor_trimmed(cursor_of(typed));
    scoped_free char *id = xstrndup(trimmed.data, trimmed.len);
    for (char *at = id; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (!call_name_is_plain(id)) {
        error_set(err, "not_found", "there is no approval '%.64s'", id);
        error_set_hint(err, "`cordon approvals` lists them");
        return NULL;
    }
    scoped_free char *path = xasprintf("/v1/approvals/%s/%s", id, verb);
    return call_json(&(struct call){ "POST", NULL, path, body }, err);
}

/* Takes over `body`. One that fails does not keep the others from being done. */
static int post_each(const struct args *args, const char *verb, json_t *body)
{
    int status = 0;
    strv_foreach (id, &args->operands) {
        struct error err;
        scoped_json json_t *approval = post(id, verb, body, &err);
        if (approval)
            (args->json ? report_json : show)(approval);
        else
            status = report_error(&err, args->json);
    }
    json_decref(body);
    return status;
}

static json_t *body_with(const char *member, const char *text)
{
    return json_pack("{s:o*}", member, text ? json_from_bytes(text) : NULL);
}

int command_approve(const struct args *args)
{
    struct error err;
    if (args->once && (args->sandbox || args->save)) {
        error_set(&err, "usage", "--once contradicts --%s", args->save ? "save" : "sandbox");
        error_set_hint(&err, "give one of --once, --sandbox and --save");
        return report_error(&err, args->json);
    }
    const char *scope = args->save ? "project" : args->sandbox ? "sandbox" : "once";
    json_t *body = body_with("answer", args->answer);
    if (args->save || args->sandbox || args->once)
        json_object_set_new(body, "scope", json_string(scope));
    return post_each(args, "approve", body);
}

int command_reject(const struct args *args)
{
    return post_each(args, "reject", body_with("reason", args->reason));
}

int command_flag(const struct args *args)
{
    return post_each(args, "flag", body_with("reason", args->reason));
}

int command_escalate(const struct args *args)
{
    return post_each(args, "escalate", body_with("reason", args->reason));
}
