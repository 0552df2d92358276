/* cordon console: see docs/approvals.md. */
#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"

static json_t *open_console(const struct args *args, struct error *err)
{
    uint64_t port = 0;
    if (args->port && (!text_to_number(args->port, UINT16_MAX, &port) || port == 0)) {
        error_set(err, "usage", "'%.100s' is not a port", args->port);
        error_set_hint(err, "give a number from 1 to 65535, or leave --port out");
        return NULL;
    }
    scoped_json json_t *body =
        json_pack("{s:o*, s:o*}", "port", port ? json_integer((json_int_t)port) : NULL, "ttl",
                  args->ttl ? json_from_bytes(args->ttl) : NULL);
    return call_json(&(struct call){ "POST", NULL, "/v1/console", body }, err);
}

int command_console(const struct args *args)
{
    struct error err;
    scoped_json json_t *console = open_console(args, &err);
    if (!console)
        return report_error(&err, args->json);
    if (args->json) {
        report_json(console);
        return 0;
    }
    scoped_buf struct buf text = { 0 };
    buf_printf(&text, "%s\n", json_get_string(console, "url"));
    report_text(buf_view(&text));
    report_notice("open it within 5 minutes; it works once, and whoever opens it can approve");
    return 0;
}
