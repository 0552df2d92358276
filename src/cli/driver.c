#include "cli/driver.h"

#include "base/alloc.h"
#include "base/tty/progress.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/report.h"
#include "cli/table.h"

enum {
    MAX_LINE = 1 << 20,
    RESULT_WIDTH = 11,
    PROBE_WIDTH = 32,
};

void driver_obstacle(const json_t *driver, struct error *ret)
{
    const char *name = json_get_string(driver, "name") ?: "";
    if (json_is_object(json_object_get(driver, "error"))) {
        json_to_error(json_object_get(driver, "error"), ret);
        return;
    }
    bool changed = json_member_is(driver, "state", "changed");
    error_set(ret, "driver_not_admitted", "the driver %s %s", name,
              changed ? "has changed since it was admitted" : "is not admitted");
    error_set_hint(ret, "run `cordon driver admit %s`", name);
}

static void add_tally(struct buf *out, const json_t *admitted)
{
    buf_printf(out, "%lld contained, %lld escaped, %lld skipped",
               json_get_integer(admitted, "contained"), json_get_integer(admitted, "escaped"),
               json_get_integer(admitted, "skipped"));
}

static void add_detail_cell(struct buf *out, const json_t *driver)
{
    const json_t *admitted = json_object_get(driver, "admitted");
    if (!json_member_is(driver, "state", "ready")) {
        struct error err;
        driver_obstacle(driver, &err);
        scoped_json json_t *error = json_from_error(&err); /* escapes the texts */
        if (json_is_object(json_object_get(driver, "error")))
            buf_printf(out, "%s; ", json_get_string(error, "message"));
        buf_add_text(out, json_get_string(error, "hint"));
    } else if (json_is_object(admitted)) {
        add_tally(out, admitted);
    } else {
        buf_add_text(out, "-");
    }
}

int command_driver_list(const struct args *args)
{
    static const struct column columns[] = {
        { "NAME", .key = "name" },
        { "STATE", .key = "state", .is_state = true },
        { "OS", .key = "os", .spare = 2 },
        { "DETAIL", add_detail_cell, .fit = FIT_FOLD, .spare = 1 },
    };
    struct table table = TABLE(columns, "there are no drivers");
    return table_fetch(&table, NULL, "/v1/drivers", args->json);
}

static json_t *next_line(struct wire *wire, struct error *err)
{
    do {
        struct cursor in = buf_view(&wire->in), line;
        if (cursor_until(&in, '\n', &line)) {
            buf_consume(&wire->in, line.len + 1);
            return json_parse(line, err);
        }
        progress_await(wire->fd, NULL);
    } while (wire->in.len <= MAX_LINE && wire_fill(wire));
    error_set(err, "node_lost", "the node left in the middle of its answer");
    node_hint_log(err);
    return NULL;
}

static void report_probe(const json_t *probe)
{
    struct look look = look_of(STDOUT_FILENO);
    scoped_buf struct buf result = { 0 }, rest = { 0 }, line = { 0 };
    report_add_value(&result, json_object_get(probe, "result"));
    report_add_value(&rest, json_object_get(probe, "name"));
    buf_printf(&rest, "%*s ", (int)(rest.len < PROBE_WIDTH ? PROBE_WIDTH - rest.len : 0), "");
    report_add_value(&rest, json_object_get(probe, "detail"));
    report_add_state(&look, &line, result.data, RESULT_WIDTH);
    look_wrap(&look, &line, RESULT_WIDTH, buf_view(&rest));
    report_text(buf_view(&line));
}

static void report_admitted(const char *name, const json_t *admitted)
{
    scoped_buf struct buf line = { 0 };
    buf_printf(&line, "\n%s is admitted: ", name);
    add_tally(&line, admitted);
    buf_add_text(&line, "\n");
    report_text(buf_view(&line));
}

static bool admit(const char *name, bool json, struct error *err)
{
    if (!call_name_is_plain(name)) {
        error_set(err, "not_found", "there is no driver named '%.100s'", name);
        return fail_hint(err, "`cordon driver list` lists them");
    }
    scoped_wire struct wire wire = { .fd = -1 };
    scoped_json json_t *request = json_object();
    scoped_free char *path = xasprintf("/v1/drivers/%s/admit", name);
    if (!call_open(&(struct call){ "POST", NULL, path, request }, &wire, err))
        return false;
    for (;;) {
        scoped_json json_t *line = next_line(&wire, err);
        const json_t *admitted = json_object_get(line, "admitted");
        if (json_object_get(line, "error"))
            json_to_error(json_object_get(line, "error"), err);
        if (!line || json_object_get(line, "error"))
            return false;
        if (json_object_get(line, "probes"))
            progress_set(0, (uint64_t)json_get_integer(line, "probes"));
        else
            progress_add(1);
        if (json)
            report_json(line);
        else if (admitted)
            report_admitted(name, admitted);
        else if (!json_object_get(line, "probes"))
            report_probe(line);
        if (admitted)
            return true;
    }
}

int command_driver_admit(const struct args *args)
{
    struct error err;
    progress_begin("running the escape suite", PROGRESS_STEPS, PROGRESS_PATIENCE_MS);
    bool admitted = admit(args->operands.items[0], args->json, &err);
    progress_end();
    if (admitted)
        return 0;
    report_error(&err, args->json);
    return strcmp(err.code, "driver_not_admitted") == 0 ? EXIT_FINDING : EXIT_CORDON;
}
