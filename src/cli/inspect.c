/* The reports about sandboxes, laid out for people. With --json they are the node's own answers. */
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/receipts.h"
#include "cli/report.h"
#include "cli/table.h"

enum {
    LISTED_COMMAND = 60, /* characters */
};

static void add_time(struct buf *out, const json_t *value)
{
    struct tm local;
    time_t seconds = (time_t)(json_integer_value(value) / 1000);
    char text[64] = "-";
    if (seconds > 0 && localtime_r(&seconds, &local))
        strftime(text, sizeof text, "%F %T %z", &local);
    buf_add_text(out, text);
}

/* Quoted where the eye could not otherwise tell the words apart. */
static void add_words(struct buf *out, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        scoped_free char *word = json_to_bytes(json_array_get(words, i));
        const char *text = word ?: "";
        const char *quote = !text[0] || strpbrk(text, " \"'") ? "'" : "";
        buf_printf(out, "%s%s", i > 0 ? " " : "", quote);
        for (const char *at = text; *at;) {
            size_t len = strcspn(at, "'");
            text_escape(out, at, len);
            at += len;
            for (; *at == '\''; at++)
                buf_add_text(out, "'\\''");
        }
        buf_add_text(out, quote);
    }
}

static void add_end(struct buf *out, const json_t *end)
{
    report_add_value(out, json_object_get(end, "reason"));
    buf_add_text(out, ", status ");
    report_add_value(out, json_object_get(end, "code"));
}

static void add_attached(struct buf *out, const json_t *providers)
{
    const char *name, *separator = "";
    json_t *provider;
    json_object_foreach ((json_t *)providers, name, provider) {
        buf_printf(out, "%s%s (%s)", separator, name, json_get_string(provider, "state") ?: "-");
        separator = ", ";
    }
}

static void add_published(struct buf *out, const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++)
        buf_printf(out, "%s127.0.0.1:%lld -> %lld", i > 0 ? ", " : "",
                   json_get_integer(json_array_get(ports, i), "host_port"),
                   json_get_integer(json_array_get(ports, i), "port"));
}

static void add_members(struct buf *out, const json_t *object)
{
    if (!json_is_object(object)) {
        report_add_value(out, object);
        return;
    }
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        buf_add_text(out, separator);
        text_escape(out, key, strlen(key));
        buf_add_text(out, ": ");
        report_add_value(out, value);
        separator = "\n             ";
    }
}

static void add_lines(struct buf *out, const json_t *lines)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        buf_add_text(out, i > 0 ? "\n             " : "");
        report_add_value(out, json_array_get(lines, i));
    }
}

static void add_hold(struct buf *out, const json_t *hold)
{
    buf_add_text(out, "on the ");
    report_add_value(out, json_object_get(hold, "scope"));
    buf_add_text(out, ", since ");
    add_time(out, json_object_get(hold, "time"));
    if (json_get_string(hold, "reason")) {
        buf_add_text(out, ": ");
        report_add_value(out, json_object_get(hold, "reason"));
    }
}

static void add_error(struct buf *out, const json_t *error)
{
    report_add_value(out, json_object_get(error, "message") ?: error);
}

static void add_usage(struct buf *out, const json_t *usage)
{
    buf_printf(out, "%lld ms user, %lld ms system, %lld KiB at the peak",
               json_get_integer(usage, "cpu_user_ms"), json_get_integer(usage, "cpu_system_ms"),
               json_get_integer(usage, "peak_memory_bytes") / 1024);
    if (json_object_get(usage, "oom_kills"))
        buf_printf(out, "; %lld killed at the memory limit", json_get_integer(usage, "oom_kills"));
    if (json_object_get(usage, "refused_forks"))
        buf_printf(out, "; %lld not started at the pids limit",
                   json_get_integer(usage, "refused_forks"));
}

static void add_seconds(struct buf *out, const json_t *ms)
{
    buf_printf(out, ms ? "%.1fs" : "-", (double)json_integer_value(ms) / 1000);
}

static void add_mebibytes(struct buf *out, const json_t *bytes)
{
    buf_printf(out, bytes ? "%.1fMi" : "-", (double)json_integer_value(bytes) / (1 << 20));
}

static void add_cleanup(struct buf *out, const json_t *cleanup)
{
    if (json_get_bool(cleanup, "clean")) {
        buf_add_text(out, "no process, mount or cgroup is left");
        return;
    }
    buf_add_text(out, "not proved: ");
    report_add_value(out, cleanup);
}

static void add_audit_head(struct buf *out, const json_t *head)
{
    buf_printf(out, "event %lld, ", json_get_integer(head, "sequence"));
    report_add_value(out, json_object_get(head, "uid"));
}

struct field {
    const char *label;
    const char *key, *inner_key;
    void (*add)(struct buf *out, const json_t *value);
};

static void add_output(struct buf *out, const json_t *output)
{
    struct cursor in = { json_string_value(output), json_string_length(output) };
    for (struct cursor line; cursor_line(&in, &line);) {
        text_escape(out, line.data, line.len);
        if (!cursor_empty(&in))
            buf_printf(out, "\n%13s", "");
    }
}

static const struct field sandbox_fields[] = {
    { "name", "name", NULL, report_add_value },
    { "state", "state", NULL, report_add_value },
    { "end", "end", NULL, add_end },
    { "error", "end", "error", add_error },
    { "hold", "hold", NULL, add_hold },
    { "command", "command", NULL, add_words },
    { "workdir", "workdir", NULL, report_add_value },
    { "image", "image", NULL, report_add_value },
    { "passed env", "passed_env", NULL, add_words },
    { "setup", "setup", "outcome", report_add_value },
    { "setup said", "setup", "output", add_output },
    { "identity", "identity", NULL, report_add_value },
    { "driver", "driver", NULL, report_add_value },
    { "place", "place", NULL, add_members },
    { "supervisor", "supervisor_pid", NULL, report_add_value },
    { "started", "started", NULL, add_time },
    { "cpu time", "usage", "cpu_ms", add_seconds },
    { "memory", "usage", "memory_bytes", add_mebibytes },
    { "processes", "usage", "processes", report_add_value },
    { "threads", "usage", "threads", report_add_value },
    { "ended", "end", "time", add_time },
    { "policy", "policy", "digest", report_add_value },
    { "revision", "policy", "revision", report_add_value },
    { "providers", "providers", NULL, add_attached },
    { "policy file", "policy", "file", report_add_value },
    { "enforced", "enforced", "digest", report_add_value },
    { "at revision", "enforced", "revision", report_add_value },
    { "status", "enforced", "status", report_add_value },
    { "not loaded", "enforced", "error", add_error },
    { "listening", "ports", "listening", report_add_list },
    { "published", "ports", "published", add_published },
};

static const struct field receipt_fields[] = {
    { "kind", "kind", NULL, report_add_value },
    { "time", "time", NULL, add_time },
    { "policy", "policy_digest", NULL, report_add_value },
    { "revision", "revision", NULL, report_add_value },
    { "replaces", "previous_digest", NULL, report_add_value },
    { "cause", "cause", NULL, add_members },
    { "widens", "changes", "widens", add_lines },
    { "narrows", "changes", "narrows", add_lines },
    { "failed", "failed", NULL, add_error },
    { "hold", "hold", NULL, add_hold },
    { "actor", "actor", NULL, report_add_value },
    { "command", "command", NULL, add_words },
    { "providers", "providers", NULL, add_attached },
    { "protections", "protections", NULL, add_members },
    { "reason", "reason", NULL, report_add_value },
    { "status", "code", NULL, report_add_value },
    { "error", "error", NULL, add_error },
    { "usage", "usage", NULL, add_usage },
    { "clean-up", "cleanup", NULL, add_cleanup },
    { "audit log", "audit", NULL, add_audit_head },
};

/* Leaves out what is absent or empty. */
static void add_fields(struct buf *out, const json_t *object, const struct field *fields,
                       size_t count)
{
    for (const struct field *field = fields; field < fields + count; field++) {
        const json_t *value = json_object_get(object, field->key);
        if (field->inner_key)
            value = json_object_get(value, field->inner_key);
        if (!value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
            (json_is_string(value) && !json_string_length(value)))
            continue;
        buf_printf(out, "%-13s", field->label);
        field->add(out, value);
        buf_add_text(out, "\n");
    }
}

static void add_sandbox(struct buf *out, const json_t *sandbox)
{
    add_fields(out, sandbox, sandbox_fields, ARRAY_LEN(sandbox_fields));
}

static void add_receipts(struct buf *out, const json_t *receipts)
{
    for (size_t i = 0; i < json_array_size(receipts); i++) {
        buf_add_text(out, i > 0 ? "\n" : "");
        add_fields(out, json_array_get(receipts, i), receipt_fields, ARRAY_LEN(receipt_fields));
        bool is_signed = json_object_get(json_array_get(receipts, i), "signature");
        buf_printf(out, "%-13s%s\n", "signed", is_signed ? "yes" : "no");
    }
}

static void add_name_cell(struct buf *out, const json_t *sandbox)
{
    report_add_value(out, json_object_get(sandbox, "name"));
}

static void add_state_cell(struct buf *out, const json_t *sandbox)
{
    const json_t *end = json_object_get(sandbox, "end");
    bool held = json_is_object(json_object_get(sandbox, "hold"));
    if (held && !json_is_object(end))
        buf_add_text(out, "held");
    else
        report_add_value(out, json_object_get(sandbox, "state"));
    if (json_is_object(end)) {
        buf_add_text(out, " (");
        add_end(out, end);
        buf_add_text(out, held ? "), held" : ")");
    }
}

static void add_revision_cell(struct buf *out, const json_t *sandbox)
{
    report_add_value(out, json_object_get(json_object_get(sandbox, "policy"), "revision"));
}

static void add_started_cell(struct buf *out, const json_t *sandbox)
{
    static const struct {
        char suffix;
        int64_t seconds;
    } units[] = { { 'd', 86400 }, { 'h', 3600 }, { 'm', 60 }, { 's', 1 } };
    int64_t age = (clock_ms(CLOCK_REALTIME) - json_get_integer(sandbox, "started")) / 1000;
    size_t unit = 0;
    while (unit + 1 < ARRAY_LEN(units) && age < 2 * units[unit].seconds)
        unit++;
    buf_printf(out, "%lld%c ago", (long long)(MAX(age, 0) / units[unit].seconds),
               units[unit].suffix);
}

static void add_cpu_cell(struct buf *out, const json_t *sandbox)
{
    add_seconds(out, json_object_get(json_object_get(sandbox, "usage"), "cpu_ms"));
}

static void add_memory_cell(struct buf *out, const json_t *sandbox)
{
    add_mebibytes(out, json_object_get(json_object_get(sandbox, "usage"), "memory_bytes"));
}

static void add_processes_cell(struct buf *out, const json_t *sandbox)
{
    report_add_value(out, json_object_get(json_object_get(sandbox, "usage"), "processes"));
}

static void add_command_cell(struct buf *out, const json_t *sandbox)
{
    scoped_buf struct buf whole = { 0 };
    add_words(&whole, json_object_get(sandbox, "command"));
    size_t len = 0;
    uint32_t point;
    for (size_t shown = 0; shown < LISTED_COMMAND && len < whole.len; shown++)
        len += text_utf8_char(whole.data + len, whole.len - len, &point);
    buf_add(out, whole.data, len);
    buf_add_text(out, len < whole.len ? "..." : "");
}

static const struct column sandbox_columns[] = {
    { "NAME", add_name_cell },         { "STATE", add_state_cell },
    { "REVISION", add_revision_cell }, { "STARTED", add_started_cell },
    { "CPU", add_cpu_cell },           { "MEMORY", add_memory_cell },
    { "PROCS", add_processes_cell },   { "DRIVER", .key = "driver" },
    { "COMMAND", add_command_cell },
};

static void add_type_cell(struct buf *out, const json_t *provider)
{
    report_add_value(out, json_object_get(provider, "type"));
}

static void add_enabled_cell(struct buf *out, const json_t *provider)
{
    buf_add_text(out, json_get_bool(provider, "enabled") ? "enabled" : "disabled");
}

static void add_hosts_cell(struct buf *out, const json_t *provider)
{
    const json_t *hosts = json_object_get(provider, "hosts");
    report_add_list(out, hosts);
    buf_add_text(out, json_array_size(hosts) > 0 ? "" : "(the type's)");
}

static void add_variables_cell(struct buf *out, const json_t *provider)
{
    report_add_list(out, json_object_get(provider, "variables"));
}

static const struct column provider_columns[] = {
    { "NAME", add_name_cell },   { "TYPE", add_type_cell },           { "STATE", add_enabled_cell },
    { "HOSTS", add_hosts_cell }, { "VARIABLES", add_variables_cell },
};

static void add_sandboxes(struct buf *out, const json_t *sandboxes)
{
    table_add(out, sandboxes, sandbox_columns, ARRAY_LEN(sandbox_columns));
}

static void add_providers(struct buf *out, const json_t *providers)
{
    table_add(out, providers, provider_columns, ARRAY_LEN(provider_columns));
}

static int show(const char *sandbox, const char *path, const struct args *args,
                void (*lay_out)(struct buf *out, const json_t *answer))
{
    struct error err;
    scoped_json json_t *answer = call_json(&(struct call){ "GET", sandbox, path }, &err);
    if (!answer)
        return report_error(&err, args->json);
    if (args->json) {
        report_json(answer);
        return 0;
    }
    scoped_buf struct buf text = { 0 };
    lay_out(&text, answer);
    report_text(buf_view(&text));
    return 0;
}

int command_ps(const struct args *args)
{
    return show(NULL, args->all ? "/v1/sandboxes?all" : "/v1/sandboxes", args, add_sandboxes);
}

int command_inspect(const struct args *args)
{
    return show(args->operands.items[0], "", args, add_sandbox);
}

int command_receipts(const struct args *args)
{
    if (args->verify || args->export || args->from || args->key || args->operands.len == 0)
        return receipts_prove(args);
    return show(args->operands.items[0], "/receipts", args, add_receipts);
}

int command_provider_list(const struct args *args)
{
    return show(NULL, "/v1/providers", args, add_providers);
}
