/* cordon receipts, where nothing is to be proved. */
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/receipts.h"
#include "cli/report.h"
#include "cli/values.h"

static void add_lines(struct buf *out, const json_t *lines)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        buf_add_text(out, i > 0 ? "\n" : "");
        report_add_value(out, json_array_get(lines, i));
    }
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

static const struct field receipt_fields[] = {
    { "kind", "kind", NULL, report_add_value },
    { "time", "time", NULL, value_add_time },
    { "policy", "policy_digest", NULL, report_add_value },
    { "revision", "revision", NULL, report_add_value },
    { "replaces", "previous_digest", NULL, report_add_value },
    { "cause", "cause", NULL, value_add_members },
    { "widens", "changes", "widens", add_lines },
    { "narrows", "changes", "narrows", add_lines },
    { "failed", "failed", NULL, value_add_error },
    { "hold", "hold", NULL, value_add_hold },
    { "actor", "actor", NULL, report_add_value },
    { "command", "command", NULL, value_add_words },
    { "providers", "providers", NULL, value_add_attached },
    { "protections", "protections", NULL, value_add_members },
    { "reason", "reason", NULL, report_add_value },
    { "status", "code", NULL, report_add_value },
    { "error", "error", NULL, value_add_error },
    { "usage", "usage", NULL, add_usage },
    { "clean-up", "cleanup", NULL, add_cleanup },
    { "audit log", "audit", NULL, add_audit_head },
    { "signed", "signed", NULL, report_add_value },
};

static void add_receipts(struct buf *out, const json_t *receipts)
{
    size_t i;
    json_t *receipt;
    json_array_foreach (receipts, i, receipt) {
        bool is_signed = json_object_get(receipt, "signature");
        json_object_set_new(receipt, "signed", json_string(is_signed ? "yes" : "no"));
        buf_add_text(out, i > 0 ? "\n" : "");
        fields_add(out, receipt, receipt_fields, ARRAY_LEN(receipt_fields));
    }
}

int command_receipts(const struct args *args)
{
    if (args->verify || args->export || args->from || args->key || args->operands.len == 0)
        return receipts_prove(args);
    return fields_fetch(args->operands.items[0], "/receipts", args->json, add_receipts);
}
