#include "cli/plan.h"

#include <sys/stat.h>

#include "base/host.h"
#include "cli/connect.h"
#include "cli/terminal.h"

static bool is_terminal(int fd, const struct stat *st)
{
    return S_ISCHR(st->st_mode) && !host_is_null_device(st) && isatty(fd);
}

static bool same_terminal(const struct stat *a, const struct stat *b)
{
    return a->st_rdev == b->st_rdev || host_is_own_terminal_device(a) ||
           host_is_own_terminal_device(b);
}

static enum input_kind classify_input(const struct stat *st)
{
    /* A named pipe is a file of the host's, and an end that can be written is a way out. */
    if (S_ISFIFO(st->st_mode) && host_is_nameless_pipe(STDIN_FILENO) && !node_remote())
        return INPUT_PASSED;
    if (S_ISREG(st->st_mode) || S_ISBLK(st->st_mode) || host_is_null_device(st))
        return INPUT_FILE;
    return is_terminal(STDIN_FILENO, st) ? INPUT_TERMINAL : INPUT_STREAM;
}

struct plan plan_standard_streams(void)
{
    struct stat in = { 0 }, out = { 0 }, err = { 0 };
    fstat(STDIN_FILENO, &in);
    fstat(STDOUT_FILENO, &out);
    fstat(STDERR_FILENO, &err);
    struct plan plan = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, classify_input(&in), -1 };

    bool same_file = out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    plan.out_is_terminal = is_terminal(plan.out, &out);
    plan.err_is_out = same_file && !plan.out_is_terminal;
    /* The sandbox has one terminal, so a second one of ours is reached through a pipe. */
    plan.err_is_terminal = !plan.err_is_out && is_terminal(plan.err, &err) &&
                           (!plan.out_is_terminal || same_terminal(&out, &err));

    if (plan.out_is_terminal)
        plan.terminal = plan.out;
    else if (plan.err_is_terminal)
        plan.terminal = plan.err;
    else if (plan.input == INPUT_TERMINAL)
        plan.terminal = plan.in;
    plan.interactive =
        plan.input == INPUT_TERMINAL && plan.out_is_terminal && terminal_in_foreground(plan.in);
    return plan;
}

static void set_stream(json_t *stdio, const char *stream, bool wanted, const char *how)
{
    if (wanted)
        json_object_set_new(stdio, stream, json_string(how));
}

json_t *plan_describe(const struct plan *plan)
{
    json_t *stdio = json_object();
    set_stream(stdio, "stdin", plan->input == INPUT_PASSED, "passed");
    set_stream(stdio, "stdin", plan->input == INPUT_TERMINAL, "terminal");
    set_stream(stdio, "stdout", plan->out_is_terminal, "terminal");
    set_stream(stdio, "stderr", plan->err_is_terminal, "terminal");
    set_stream(stdio, "stderr", plan->err_is_out, "stdout");
    if (plan->terminal >= 0)
        json_object_set_new(
            stdio, "terminal",
            terminal_describe(plan->terminal, plan->interactive, plan->input == INPUT_TERMINAL));
    return stdio;
}

json_t *plan_describe_detached(bool with_terminal)
{
    if (!with_terminal)
        return json_object();
    struct terminal_size size = terminal_size(STDIN_FILENO);
    return json_pack("{s:s, s:s, s:s, s:{s:i, s:i}}", "stdin", "terminal", "stdout", "terminal",
                     "stderr", "terminal", "terminal", "rows", size.rows, "columns", size.columns);
}
