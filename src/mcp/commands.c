/* The tools that run a command. A file is read and written by one too, so it passes the sandbox's
 * wall and rules as any command does. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/report.h"
#include "mcp/process.h"
#include "mcp/tools.h"

#define WRITE_SCRIPT "mkdir -p \"${1%/*}/\" && cat > \"$1\""

enum {
    FILE_PAGE = 64 << 10,
    FILE_PATIENCE_MS = 30000,
    LONGEST_CHARACTER = 4,
};

/* Takes over `argv`. */
static bool start(struct process *process, const json_t *arguments, json_t *argv, const char *input,
                  struct error *err)
{
    const json_t *text = input ? json_object_get(arguments, input) : NULL;
    scoped_json json_t *request =
        json_pack("{s:o, s:O*}", "command", argv, "env", json_object_get(arguments, "env"));
    buf_add(&process->input, json_string_value(text), json_string_length(text));
    return process_start(process, json_get_string(arguments, "sandbox"), "/exec", request, err);
}

static bool await_exit(struct process *process, int64_t patience_ms, struct error *err)
{
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + patience_ms;
    while (!process->exit && (!process->sink || process->sink->len <= FILE_PAGE))
        if (!process_step(process, NULL, deadline, err))
            return false;
    return true;
}

/* Commands */

static bool check_command(const json_t *arguments, struct error *err)
{
    size_t i;
    const json_t *entry, *argv = json_object_get(arguments, "argv");
    if (!json_object_get(arguments, "command") == (json_array_size(argv) == 0)) {
        error_set(err, "bad_request", "give exactly one of `command` and `argv`");
        return fail_hint(err, "`command` is a line for sh, and `argv` a list of words");
    }
    json_array_foreach (json_object_get(arguments, "env"), i, entry) {
        const char *text = json_string_value(entry);
        if (text[0] == '=' || !strchr(text, '=')) {
            error_set(err, "bad_request", "'%.100s' in `env` sets no variable", text);
            return fail_hint(err, "write NAME=VALUE");
        }
    }
    return true;
}

/* NULL if there were none, or if the sandbox has gone and cannot say. */
static json_t *refusals_since(const json_t *arguments, int64_t began)
{
    struct error unheard;
    scoped_json json_t *answer = tool_get_refusals(arguments, &unheard);
    json_t *refusals = json_object_get(answer, "refusals");
    report_drop_refusals_before(refusals, began);
    return json_array_size(refusals) > 0 ? json_incref(refusals) : NULL;
}

json_t *tool_run_command(const json_t *arguments, struct error *err)
{
    scoped_process struct process process = { PROCESS_INIT };
    const char *line = json_get_string(arguments, "command");
    int64_t began = clock_ms(CLOCK_REALTIME);
    if (!check_command(arguments, err) ||
        !start(&process, arguments,
               line ? json_pack("[s, s, s, s]", "sh", "-c", "--", line)
                    : json_incref(json_object_get(arguments, "argv")),
               "stdin", err))
        return NULL;
    bool ended = await_exit(&process, 1000 * json_get_integer(arguments, "timeout_seconds"), err);
    json_int_t pending = process.pending;
    process_kill(&process);
    bool sound = ended && process_check(&process, NULL, err);
    json_t *code = json_object_get(process.exit, "code");
    return json_pack("{s:O?, s:o, s:o, s:o*, s:o*, s:o*}", "exit_code", code, "stdout",
                     excerpt_text(&process.out), "stderr", excerpt_text(&process.err), "refusals",
                     sound && json_integer_value(code) == 0 ? NULL
                                                            : refusals_since(arguments, began),
                     "pending_approvals", pending > 0 ? json_integer(pending) : NULL, "error",
                     sound ? NULL : json_from_error(err));
}

/* Files */

/* So that it is taken for no option, nor for standard input. */
static json_t *path_operand(const json_t *arguments)
{
    const char *path = json_get_string(arguments, "path");
    return json_pack("s+", path[0] == '/' ? "" : "./", path);
}

json_t *tool_read_file(const json_t *arguments, struct error *err)
{
    scoped_buf struct buf bytes = { 0 };
    scoped_process struct process process = { PROCESS_INIT, .sink = &bytes };
    json_int_t offset = json_get_integer(arguments, "offset");
    json_t *argv = json_pack("[s, s, o, o]", "tail", "-c", json_sprintf("+%lld", offset + 1),
                             path_operand(arguments));
    if (!start(&process, arguments, argv, NULL, err) ||
        !await_exit(&process, FILE_PATIENCE_MS, err) ||
        !process_check(&process, "copy_failed", err))
        return NULL;
    struct cursor page = { bytes.data ?: "", MIN(bytes.len, FILE_PAGE) };
    size_t len = excerpt_sound_len(page);
    bool more = bytes.len > page.len;
    if (page.len - len >= (more ? LONGEST_CHARACTER : 1)) {
        error_set(err, "not_text", "%.500s is not UTF-8 at byte %lld",
                  json_get_string(arguments, "path"), offset + (json_int_t)len);
        error_set_hint(err, "use copy_from_sandbox, or run a command such as base64");
        return NULL;
    }
    return json_pack("{s:s%, s:o*}", "content", page.data, len, "next_offset",
                     more ? json_integer(offset + (json_int_t)len) : NULL);
}

json_t *tool_write_file(const json_t *arguments, struct error *err)
{
    scoped_process struct process process = { PROCESS_INIT };
    json_t *argv =
        json_pack("[s, s, s, s, o]", "sh", "-c", WRITE_SCRIPT, "sh", path_operand(arguments));
    if (!start(&process, arguments, argv, "content", err) ||
        !await_exit(&process, FILE_PATIENCE_MS, err) ||
        !process_check(&process, "copy_failed", err))
        return NULL;
    return json_pack("{s:I}", "bytes",
                     (json_int_t)json_string_length(json_object_get(arguments, "content")));
}
