/* cordon policy explain */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/request.h"

enum {
    MAX_BODY = 1 << 20,
};

/* The kernel names a program by its real path. One that is not here is taken as it is spelt. */
static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL) ?: xstrdup(name);
    scoped_free char *search = xstrdup(getenv("PATH") ?: "");
    for (char *rest = search, *dir; (dir = strsep(&rest, ":"));) {
        scoped_free char *path = path_join(dir[0] ? dir : ".", name);
        if (access(path, X_OK) == 0)
            return find_program(path);
    }
    return xstrdup(name);
}

/* As curl has it, @FILE is that file's contents, and @- standard input's. */
static bool add_text(json_t *question, const char *key, const char *given, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    if (given && given[0] == '@') {
        scoped_fd int fd = strcmp(given, "@-") == 0
                               ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(given + 1, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        if (fd < 0 || !file_read_fd(fd, MAX_BODY, &text)) {
            error_set_errno(err, "file_unreadable", "cannot read the %s in %s", key, given + 1);
            return fail_hint(err, "name a file of at most %d KiB", MAX_BODY >> 10);
        }
        given = text.data ?: "";
        if (strlen(given) != text.len) {
            error_set(err, "usage", "the %s holds a NUL byte", key);
            return fail_hint(err, "leave it out: rules read only JSON and GraphQL");
        }
    }
    if (given)
        json_object_set_new(question, key, json_from_bytes(given));
    return true;
}

static json_t *text_or_nothing(const char *text)
{
    return text ? json_from_bytes(text) : NULL;
}

static json_t *make_question(const struct args *args, const char *url, struct error *err)
{
    scoped_strv struct strv programs = { 0 };
    strv_foreach (program, &args->programs)
        strv_add_owned(&programs, find_program(program));
    if (args->command_line && programs.len == 0) {
        const char *line = args->command_line + strspn(args->command_line, " \t");
        scoped_free char *word = xstrndup(line, strcspn(line, " \t"));
        if (word[0] && !strpbrk(word, "'\"\\"))
            strv_add_owned(&programs, find_program(word));
    }
    scoped_json json_t *question = json_pack(
        "{s:o*, s:o*, s:o*, s:o*, s:o, s:o, s:o*, s:o*}", "url", text_or_nothing(url), "command",
        text_or_nothing(args->command_line), "tool", text_or_nothing(args->tool), "caller",
        args->caller ? json_escaped(args->caller) : NULL, "programs", json_from_strv(&programs),
        "headers", json_from_strv(&args->headers), "method",
        args->method ? json_escaped(args->method) : NULL, "address",
        args->address ? json_escaped(args->address) : NULL);
    return add_text(question, "body", args->body, err) &&
                   add_text(question, "message", args->message, err)
               ? move_ptr(&question)
               : NULL;
}

static json_t *ask(const struct args *args, struct error *err)
{
    size_t count = args->operands.len, urls = !args->command_line && !args->tool;
    if (count < urls || count > urls + 1 || (args->command_line && args->tool) ||
        (args->caller && !urls)) {
        error_set(err, "usage", "expected one thing to judge");
        error_set_hint(err, "give a URL, with or without --caller; or --command; or --tool");
        return NULL;
    }
    const char *sandbox = count > urls ? args->operands.items[0] : NULL;
    const char *url = urls ? args->operands.items[count - 1] : NULL;
    if (sandbox &&
        (args->policies.len || args->allow.len || args->providers.len || args->publish.len ||
         args->expose.len || args->profile || args->timeout || args->driver)) {
        error_set(err, "usage", "a sandbox has its policy already");
        error_set_hint(err, "give either its name or the options of `run`");
        return NULL;
    }
    scoped_json json_t *request = sandbox ? json_object() : request_launch(args, err);
    if (!request || (!sandbox && !request_add_process(request, &args->env, REQUEST_RUN, err)) ||
        json_object_set_new(request, "question", make_question(args, url, err)) < 0)
        return NULL;
    return call_json(
        &(struct call){ "POST", sandbox, sandbox ? "/explain" : "/v1/policy/explain", request },
        err);
}

/* A list is given without its brackets, and an empty one not at all. */
static void add_line(struct buf *out, const char *label, const json_t *value)
{
    if (!value || json_is_null(value) || json_is_false(value) ||
        (json_is_array(value) && json_array_size(value) == 0))
        return;
    buf_printf(out, "%-11s", label);
    if (strcmp(label, "verdict") == 0) {
        struct look look = look_of(STDOUT_FILENO);
        scoped_buf struct buf verdict = { 0 };
        report_add_value(&verdict, value);
        report_add_state(&look, out, verdict.data, 0);
    } else if (!json_is_array(value)) {
        report_add_value(out, value);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        buf_add_text(out, i ? ", " : "");
        report_add_value(out, json_array_get(value, i));
    }
    buf_add_text(out, "\n");
}

static void report_answer(const json_t *answer)
{
    static const char *const asked[] = { "caller",    "service", "host",   "port",     "address",
                                         "programs",  "method",  "target", "protocol", "operation",
                                         "arguments", "program", "argv",   "tool" };
    static const char *const told[] = { "verdict", "rule",   "layer",     "locked",    "matcher",
                                        "code",    "reason", "inspected", "providers", "redacted" };
    const json_t *input = json_object_get(answer, "input"), *operation;
    scoped_buf struct buf out = { 0 };
    size_t i;
    for (i = 0; i < ARRAY_LEN(asked); i++)
        add_line(&out, asked[i], json_object_get(input, asked[i]));
    json_array_foreach (json_object_get(input, "operations"), i, operation) {
        const char *target = json_get_string(operation, "target") ?: "";
        scoped_json json_t *line = json_sprintf(
            "%s%s%s", json_get_string(operation, "operation") ?: "", target[0] ? " " : "", target);
        add_line(&out, "operation", line);
        add_line(&out, "  fields", json_object_get(operation, "fields"));
    }
    buf_add_text(&out, "\n");
    for (i = 0; i < ARRAY_LEN(told); i++)
        add_line(&out, told[i], json_object_get(answer, told[i]));
    report_text(buf_view(&out));
}

int command_policy_explain(const struct args *args)
{
    struct error err;
    scoped_json json_t *answer = ask(args, &err);
    if (!answer)
        return report_error(&err, args->json);
    report_notices(json_object_get(answer, "notices"));
    if (args->json)
        report_json(answer);
    else
        report_answer(answer);
    bool denied = strcmp(json_get_string(answer, "verdict") ?: "deny", "deny") == 0;
    return denied || json_get_bool(answer, "ask") ? EXIT_FINDING : 0;
}
