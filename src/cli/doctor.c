#include "cli/doctor.h"

#include <signal.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/wire.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/driver.h"
#include "cli/report.h"
#include "image/skopeo.h"
#include "sandbox/prerequisites.h"

enum {
    RESULT_WIDTH = 9,
    NAME_WIDTH = 13,
    NARROW = 60, /* columns, below which the details go under the names */
};

enum check_id {
    SECCOMP,
    LANDLOCK,
    NAMESPACES,
    PROC,
    TRACING,
    IDMAP,
    PROGRAMS,
    SKOPEO,
    DIRECTORIES,
    LAUNCH,
    CPU,
    MEMORY,
    PIDS,
    CHECK_COUNT,
};

static const struct check {
    const char *name;
    check_fn *holds;
    const char *what;
    bool needs_namespaces, root_only;
    const char *without; /* for what is optional: what its absence costs */
    bool is_limit;       /* a machine can do without, so its absence is no finding */
} checks[CHECK_COUNT] = {
    [SECCOMP] = { "seccomp", prerequisite_seccomp, "a filter with a listener, as of Linux 5.19" },
    [LANDLOCK] = { "landlock", prerequisite_landlock, "ABI 2 or later" },
    [NAMESPACES] = { "namespaces", prerequisite_namespaces,
                     "a user namespace, and the others in it" },
    [PROC] = { "proc", prerequisite_proc, "a fresh /proc", .needs_namespaces = true },
    [TRACING] = { "tracing", prerequisite_tracing, "reading a child's memory",
                  .needs_namespaces = true },
    [IDMAP] = { "idmap", prerequisite_idmap, "an id-mapped mount of the working directory",
                .needs_namespaces = true, .root_only = true },
    [PROGRAMS] = { "programs", check_programs, "the helpers are beside cordon" },
    [SKOPEO] = { "skopeo", skopeo_check, "for images from a registry",
                 .without = "not installed; only --image from a registry needs it" },
    [DIRECTORIES] = { "directories", check_directories, "Cordon's own can be used" },
    [LAUNCH] = { "launch", check_launch, "`cordon run -- true`" },
    [CPU] = { "cpu", check_cpu, "--cpu can be enforced", .is_limit = true },
    [MEMORY] = { "memory", check_memory, "--memory can be enforced", .is_limit = true },
    [PIDS] = { "pids", check_pids, "--pids can be enforced", .is_limit = true },
};

struct finding {
    const char *skipped; /* the reason */
    bool failed;
    struct error err;
};

static void examine(struct finding *findings)
{
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        if (checks[i].root_only && geteuid() != 0)
            findings[i].skipped = "only root needs it";
        else if (checks[i].needs_namespaces && findings[NAMESPACES].failed)
            findings[i].skipped = "doctor has no namespace to try it in";
        else if (checks[i].is_limit && findings[LAUNCH].failed)
            findings[i].skipped = "doctor has no sandbox to try it in";
        else if (checks[i].without)
            findings[i].skipped = checks[i].holds(&findings[i].err) ? NULL : checks[i].without;
        else
            findings[i].failed = !checks[i].holds(&findings[i].err);
    }
    /* An AppArmor profile gives user namespaces to cordon-init, and not to this program. */
    if (!findings[LAUNCH].failed && strcmp(findings[NAMESPACES].err.code, "userns_restricted") == 0)
        findings[NAMESPACES].failed = false;
}

static json_t *describe(const struct check *check, const struct finding *finding)
{
    const char *result = finding->skipped   ? "skipped"
                         : !finding->failed ? "ok"
                         : check->is_limit  ? "absent"
                                            : "failed";
    return json_pack("{s:s, s:s, s:s, s:o*}", "name", check->name, "result", result, "detail",
                     finding->skipped ?: check->what, "error",
                     finding->failed ? json_from_error(&finding->err) : NULL);
}

static void add_line(const struct look *look, struct buf *out, const json_t *entry)
{
    const json_t *error = json_object_get(entry, "error");
    scoped_buf struct buf text = { 0 };
    if (json_get_string(error, "file"))
        buf_printf(&text, "%s: ", json_get_string(error, "file"));
    buf_add_text(&text, json_get_string(error, "message") ?: json_get_string(entry, "detail"));
    if (error) {
        buf_add_text(&text, " [");
        report_add_value(&text, json_object_get(error, "code"));
        buf_add_text(&text, "]");
    }

    bool beside = look->columns >= NARROW;
    int indent = beside ? RESULT_WIDTH + NAME_WIDTH : 2;
    report_add_state(look, out, json_get_string(entry, "result"), RESULT_WIDTH);
    buf_printf(out, "%-*s%s", beside ? NAME_WIDTH - 1 : 0, json_get_string(entry, "name"),
               beside ? " " : "\n  ");
    look_wrap(look, out, (size_t)indent, buf_view(&text));
    if (!error)
        return;
    scoped_free char *hint = xasprintf("hint: %s", json_get_string(error, "hint"));
    buf_printf(out, "%*s", indent, "");
    look_wrap(look, out, (size_t)indent, cursor_of(hint));
}

/* A machine can do without any of these, so none is a finding. */
static json_t *describe_driver(const json_t *driver)
{
    const char *name = json_get_string(driver, "name") ?: "";
    bool ready = json_member_is(driver, "state", "ready");
    struct error err;
    driver_obstacle(driver, &err);
    return json_pack("{s:o, s:s, s:o, s:o*}", "name", json_escaped(name), "result",
                     ready ? "ok" : "absent", "detail", json_string("a driver for --on"), "error",
                     ready ? NULL : json_from_error(&err));
}

static void add_drivers(json_t *entries)
{
    struct error unheard; /* `launch` has said what is wrong with the node */
    scoped_json json_t *drivers = call_json(&(struct call){ "GET", NULL, "/v1/drivers" }, &unheard);
    size_t i;
    const json_t *driver;
    json_array_foreach (drivers, i, driver)
        if (!json_member_is(driver, "name", "native"))
            json_array_append_new(entries, describe_driver(driver));
}

static int check_machine(bool json)
{
    struct finding findings[CHECK_COUNT] = { 0 };
    signal(SIGCHLD, SIG_DFL); /* were it ignored, there would be no status to wait for */
    examine(findings);

    int status = 0;
    scoped_json json_t *entries = json_array();
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        json_array_append_new(entries, describe(&checks[i], &findings[i]));
        if (findings[i].failed && !checks[i].is_limit)
            status = EXIT_FINDING;
    }
    add_drivers(entries);

    struct look look = look_of(STDOUT_FILENO);
    scoped_buf struct buf text = { 0 };
    for (size_t i = 0; i < json_array_size(entries); i++)
        add_line(&look, &text, json_array_get(entries, i));
    if (json)
        report_json(entries);
    else
        report_text(buf_view(&text));
    return status;
}

static int become_suite(bool json)
{
    scoped_free char *probe = file_sibling_program("cordon-probe");
    scoped_free char *self = realpath(HOST_OWN_PROGRAM, NULL);
    if (probe && self && json)
        execl(probe, probe, "suite", "--json", self, NULL);
    else if (probe && self)
        execl(probe, probe, "suite", self, NULL);
    struct error err;
    error_set_errno(&err, "helper_missing", "cannot run %s", probe ?: "cordon-probe");
    error_set_hint(&err, "keep cordon-probe in the same directory as cordon");
    return report_error(&err, json);
}

int command_doctor(const struct args *args)
{
    return (args->escape ? become_suite : check_machine)(args->json);
}
