/* cordon ps */
#include <sys/param.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/history.h"
#include "cli/report.h"
#include "cli/table.h"
#include "cli/values.h"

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
        value_add_end(out, end);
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
    value_add_seconds(out, json_object_get(json_object_get(sandbox, "usage"), "cpu_ms"));
}

static void add_memory_cell(struct buf *out, const json_t *sandbox)
{
    value_add_mebibytes(out, json_object_get(json_object_get(sandbox, "usage"), "memory_bytes"));
}

static void add_processes_cell(struct buf *out, const json_t *sandbox)
{
    report_add_value(out, json_object_get(json_object_get(sandbox, "usage"), "processes"));
}

static void add_command_cell(struct buf *out, const json_t *sandbox)
{
    value_add_words(out, json_object_get(sandbox, "command"));
}

#define SHOWN "name,state,end,hold,policy,started,usage,driver,command" /* what these read */

static const struct column columns[] = {
    { "NAME", .key = "name" },
    { "STATE", add_state_cell, .is_state = true },
    { "REVISION", add_revision_cell, .spare = 7 },
    { "STARTED", add_started_cell, .spare = 2 },
    { "CPU", add_cpu_cell, .spare = 5 },
    { "MEMORY", add_memory_cell, .spare = 4 },
    { "PROCS", add_processes_cell, .spare = 6 },
    { "DRIVER", .key = "driver", .spare = 3 },
    { "COMMAND", add_command_cell, .fit = FIT_CUT, .spare = 1 },
};

static void add_sandbox(const json_t *sandbox, void *sheet)
{
    sheet_add(sheet, sandbox);
}

int command_ps(const struct args *args)
{
    struct table table = TABLE(columns, args->all ? "there are no sandboxes"
                                                  : "no sandbox is running; -a lists stopped ones");
    if (!args->all)
        return table_fetch(&table, NULL, "/v1/sandboxes", args->json);
    struct error err;
    scoped(sheet_free) struct sheet sheet = { &table, args->json };
    if (!history_each(args->json ? NULL : SHOWN, add_sandbox, &sheet, &err))
        return report_error(&err, args->json);
    sheet_report(&sheet);
    return 0;
}
