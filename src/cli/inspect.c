/* cordon inspect */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/report.h"
#include "cli/values.h"

static void add_published(struct buf *out, const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++)
        buf_printf(out, "%s127.0.0.1:%lld -> %lld", i > 0 ? ", " : "",
                   json_get_integer(json_array_get(ports, i), "host_port"),
                   json_get_integer(json_array_get(ports, i), "port"));
}

static void add_output(struct buf *out, const json_t *output)
{
    struct cursor in = json_view(output);
    for (struct cursor line; cursor_line(&in, &line);) {
        text_escape(out, line.data, line.len);
        if (!cursor_empty(&in))
            buf_add_text(out, "\n");
    }
}

static void add_place(struct buf *out, const json_t *place)
{
    scoped_json json_t *rest = json_deep_copy(place);
    json_object_del(rest, "protections"); /* they have a field of their own */
    value_add_members(out, rest);
}

static const struct field sandbox_fields[] = {
    { "name", "name", NULL, report_add_value },
    { "state", "state", NULL, report_add_value, .is_state = true },
    { "end", "end", NULL, value_add_end },
    { "error", "end", "error", value_add_error },
    { "hold", "hold", NULL, value_add_hold },
    { "command", "command", NULL, value_add_words },
    { "workdir", "workdir", NULL, report_add_value },
    { "image", "image", NULL, report_add_value },
    { "passed env", "passed_env", NULL, value_add_words },
    { "setup", "setup", "outcome", report_add_value },
    { "setup said", "setup", "output", add_output },
    { "identity", "identity", NULL, report_add_value },
    { "driver", "driver", NULL, report_add_value },
    { "place", "place", NULL, add_place },
    { "protections", "place", "protections", value_add_members },
    { "supervisor", "supervisor_pid", NULL, report_add_value },
    { "started", "started", NULL, value_add_time },
    { "cpu time", "usage", "cpu_ms", value_add_seconds },
    { "memory", "usage", "memory_bytes", value_add_mebibytes },
    { "processes", "usage", "processes", report_add_value },
    { "threads", "usage", "threads", report_add_value },
    { "ended", "end", "time", value_add_time },
    { "policy", "policy", "digest", report_add_value },
    { "revision", "policy", "revision", report_add_value },
    { "providers", "providers", NULL, value_add_attached },
    { "policy file", "policy", "file", report_add_value },
    { "enforced", "enforced", "digest", report_add_value },
    { "at revision", "enforced", "revision", report_add_value },
    { "status", "enforced", "status", report_add_value },
    { "not loaded", "enforced", "error", value_add_error },
    { "listening", "ports", "listening", report_add_list },
    { "published", "ports", "published", add_published },
};

static void add_sandbox(struct buf *out, const json_t *sandbox)
{
    fields_add(out, sandbox, sandbox_fields, ARRAY_LEN(sandbox_fields));
}

int command_inspect(const struct args *args)
{
    return fields_fetch(args->operands.items[0], "", args->json, add_sandbox);
}
