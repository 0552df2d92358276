#include "cli/receipts.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/helper.h"
#include "cli/call.h"
#include "cli/report.h"
#include "record/export.h"

enum {
    MAX_REPORT = 1 << 20,
};

static const char *sandbox_in(const struct args *args)
{
    return args->operands.len > 0 ? args->operands.items[0] : NULL;
}

static bool check_usage(const struct args *args, struct error *err)
{
    const char *fault = NULL;
    if (!sandbox_in(args) && !args->from)
        fault = "receipts needs a sandbox's name, or --from FILE";
    else if (args->from && args->export)
        fault = "--from and --export do not go together";
    else if (args->key && (!args->key[0] || !(args->verify || args->from)))
        fault = "--key needs a key, and --verify";
    else if (args->export && strcmp(args->export, "-") == 0 && (args->verify || args->json))
        fault = "the export and a report cannot both go to standard output";
    if (!fault)
        return true;
    error_set(err, "usage", "%s", fault);
    return fail_hint(err, "see `cordon receipts --help`");
}

/* The verifier: see node/receipts_verify.c */

struct verifier {
    pid_t pid;
    int report;
};

static bool start_verifier(const struct args *args, int export, struct verifier *ret,
                           struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "internal", "cannot make a pipe");
    char *argv[] = { "cordond", "verify", (char *)(args->key ?: ""),
                     (char *)(sandbox_in(args) ?: ""), NULL };
    ret->report = ends[0];
    ret->pid = helper_start(argv, (int[]){ export, ends[1] }, 2, false, err);
    close(ends[1]);
    return ret->pid > 0;
}

/* `err` is set if it gives NULL. */
static json_t *await_report(struct verifier *verifier, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    scoped_fd int fd = verifier->report;
    scoped_json json_t *report =
        file_read_fd(fd, MAX_REPORT, &text) ? json_parse(buf_view(&text), err) : NULL;
    if (json_object_get(report, "error"))
        json_to_error(json_object_get(report, "error"), err);
    else if (!report)
        error_set(err, "internal", "cordond did not finish checking the receipts");
    if (report)
        waitpid(verifier->pid, NULL, 0);
    return json_object_get(report, "ok") ? move_ptr(&report) : NULL;
}

static json_t *verify_file(const struct args *args, struct error *err)
{
    struct verifier verifier;
    scoped_fd int export = strcmp(args->from, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                        : open(args->from, O_RDONLY | O_CLOEXEC);
    if (export < 0) {
        error_set_errno(err, "input_failed", "cannot read %s", args->from);
        error_set_hint(err, "give --from the file that --export wrote");
        return NULL;
    }
    return start_verifier(args, export, &verifier, err) ? await_report(&verifier, err) : NULL;
}

/* The file for --export. One that is there is replaced only by a whole export. */

struct destination {
    int fd;
    char *path, *temporary;
};

static void abandon(struct destination *destination)
{
    close_fd(&destination->fd);
    if (destination->temporary)
        unlink(destination->temporary);
    free(destination->temporary);
    free(destination->path);
}

static bool cannot_write(const char *path, struct error *err)
{
    error_set_errno(err, "output_failed", "cannot write the export to %s", path);
    return fail_hint(err, "choose a file in a directory that is writable and has room");
}

static bool open_destination(const char *path, struct destination *ret, struct error *err)
{
    struct stat st;
    ret->path = realpath(path, NULL) ?: xstrdup(path);
    if (strcmp(path, "-") == 0) {
        ret->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    } else if (stat(path, &st) == 0 && !S_ISREG(st.st_mode)) {
        ret->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        scoped_free char *temporary = xasprintf("%s.XXXXXX", ret->path);
        ret->fd = mkostemp(temporary, O_CLOEXEC);
        ret->temporary = ret->fd < 0 ? NULL : move_ptr(&temporary);
    }
    return ret->fd >= 0 || cannot_write(path, err);
}

static bool complete(struct destination *destination, struct error *err)
{
    if (!destination->temporary)
        return true;
    if (fsync(destination->fd) < 0 || rename(destination->temporary, destination->path) < 0)
        return cannot_write(destination->path, err);
    free(move_ptr(&destination->temporary));
    return true;
}

static bool check_last_line(struct cursor line, struct error *err)
{
    scoped_json json_t *last = json_parse(line, err);
    const json_t *trailer = json_object_get(last, EXPORT_TRAILER);
    if (json_get_string(trailer, "signature"))
        return true;
    if (json_object_get(trailer, "error")) {
        json_to_error(json_object_get(trailer, "error"), err);
        return false;
    }
    error_set(err, "node_lost", "the node left in the middle of its answer");
    return fail_hint(err, "try again");
}

/* Copies the node's export. The last line is held back until it has proved to be a signature. */
static bool pump(struct wire *wire, int verifier, struct destination *file, struct error *err)
{
    for (bool more = true; more;) {
        more = wire_fill(wire);
        const char *lf = wire->in.len > 1 ? memrchr(wire->in.data, '\n', wire->in.len - 1) : NULL;
        size_t len = lf ? (size_t)(lf + 1 - wire->in.data) : 0;
        if (!more &&
            !check_last_line((struct cursor){ wire->in.data + len, wire->in.len - len }, err))
            return false;
        len = more ? len : wire->in.len;
        if (file->fd >= 0 && !file_write_fd(file->fd, wire->in.data, len))
            return cannot_write(file->path, err);
        if (verifier >= 0 && !file_write_fd(verifier, wire->in.data, len))
            verifier = -1; /* its report will say why */
        buf_consume(&wire->in, len);
    }
    return complete(file, err);
}

/* Without --verify, the report only names the file. */
static json_t *fetch(const struct args *args, struct error *err)
{
    scoped_wire struct wire wire = { .fd = -1 };
    scoped(abandon) struct destination file = { -1 };
    if (!call_open(&(struct call){ "GET", sandbox_in(args), "/export" }, &wire, err) ||
        (args->export && !open_destination(args->export, &file, err)))
        return NULL;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!args->verify)
        return pump(&wire, -1, &file, err)
                   ? json_pack("{s:o}", "file", json_from_bytes(args->export))
                   : NULL;
    int ends[2];
    struct verifier verifier;
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set_errno(err, "internal", "cannot make a pipe");
        return NULL;
    }
    bool started = start_verifier(args, ends[0], &verifier, err);
    close(ends[0]);
    bool copied = started && pump(&wire, ends[1], &file, err);
    close(ends[1]);
    return copied ? await_report(&verifier, err) : NULL;
}

/* The report */

static void add_count(struct buf *out, const json_t *counts, const char *key, const char *what)
{
    if (json_get_integer(counts, key) > 0)
        buf_printf(out, "; %lld %s", json_get_integer(counts, key), what);
}

static const char *describe_signer(const char *signer)
{
    if (strcmp(signer, "this_node") == 0)
        return "this node's";
    return strcmp(signer, "given") == 0 ? "as given" : "NOT KNOWN here";
}

static void add_result(struct buf *out, const json_t *report)
{
    const json_t *receipts = json_object_get(report, "receipts");
    json_int_t findings = json_get_integer(report, "finding_count");
    if (findings > 0)
        buf_printf(out, "result       FAILED, with %lld finding%s\n", findings,
                   findings > 1 ? "s" : "");
    else if (json_get_integer(receipts, "unsigned") > 0)
        buf_add_text(out,
                     "result       no finding, but what an earlier release wrote is unsigned\n");
    else
        buf_add_text(out, "result       verified\n");
}

static void add_report(struct buf *out, const json_t *report)
{
    size_t i;
    const json_t *finding, *audit = json_object_get(report, "audit");
    const json_t *receipts = json_object_get(report, "receipts");
    buf_add_text(out, "sandbox      ");
    report_add_value(out, json_object_get(report, "sandbox"));
    buf_add_text(out, " (");
    report_add_value(out, json_object_get(report, "state"));
    buf_printf(out, ")\nkey          %s (%s)\n", json_get_string(report, "key") ?: "",
               describe_signer(json_get_string(report, "signer") ?: ""));
    buf_printf(out, "receipts     %lld signed", json_get_integer(receipts, "signed"));
    add_count(out, receipts, "unsigned", "unsigned");
    buf_printf(out, "\nevents       %lld", json_get_integer(audit, "events"));
    add_count(out, audit, "unchained", "unchained, from an earlier release");
    add_count(out, audit, "rotated_out", "older ones dropped by rotation");
    add_count(out, audit, "unconfirmed", "chained, but newer than what the node has confirmed");
    buf_add_text(out, "\n");
    json_array_foreach (json_object_get(report, "findings"), i, finding)
        buf_printf(out, "finding      %s [%s]\n", json_get_string(finding, "message") ?: "",
                   json_get_string(finding, "code") ?: "");
    add_result(out, report);
}

int receipts_prove(const struct args *args)
{
    struct error err;
    if (!check_usage(args, &err))
        return report_error(&err, args->json);
    scoped_json json_t *report = args->from ? verify_file(args, &err) : fetch(args, &err);
    if (!report)
        return report_error(&err, args->json);
    const json_t *ok = json_object_get(report, "ok");
    scoped_buf struct buf text = { 0 };
    if (args->json)
        report_json(report);
    else if (ok)
        add_report(&text, report);
    report_text(buf_view(&text));
    return json_is_false(ok) ? EXIT_FINDING : 0;
}
