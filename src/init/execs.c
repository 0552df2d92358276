#include "init/execs.h"

#include <fcntl.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "init/describe.h"
#include "init/eject.h"
#include "init/known.h"
#include "init/programs.h"
#include "init/tracing.h"
#include "sandbox/procfs.h"
#include "sandbox/spawn.h"

#define SIGNAL_BIT(signal) (INT64_C(1) << ((signal)-1))
#define HARMLESS_SIGNALS                                                                           \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |       \
     SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

#define TRACED "command rules cannot be enforced on a process that a debugger traces"
#define UNREADABLE "command rules cannot be enforced on a program that the sandbox may not inspect"
#define ALTERED "its arguments were changed while it was being judged"

enum {
    SIGNAL_CHECK_MS = 100,
};

/* One that the supervisor has yet to decide. */
struct exec {
    LIST_ENTRY(exec) entry;
    struct call call;
    uint32_t id;
    struct description description;
};

bool execs_set_programs(struct init *init, struct cursor body)
{
    scoped_strv struct strv words = { 0 };
    if (!cursor_strv(&body, &words) || !init->watch_execs)
        return false;
    init->known = init->known ?: xnew(struct known);
    known_set_words(init->known, &words);
    return true;
}

void execs_on_spawn(struct init *init, struct cursor spawn)
{
    scoped_spawn struct spawn wanted = { 0 };
    if (!init->known || !cursor_spawn(&spawn, &wanted))
        return;
    strv_foreach (variable, &wanted.env)
        if (text_after(variable, "PATH="))
            known_add_path(init->known, text_after(variable, "PATH="));
}

/* With a `fault`, init has refused it already, and the supervisor only records that. */
static void report(const struct call *call, uint32_t id, const struct command *command,
                   const char *fault)
{
    struct proc_stat process = { 0 };
    (void)!proc_stat_of(call->init->proc, call->thread, &process);
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, id);
    programs_put_actor(call, NULL, &body);
    buf_put_u32(&body, (uint32_t)process.started);
    buf_put_string(&body, fault);
    buf_put_string(&body, command->program);
    buf_put_string(&body, command->workdir ?: "");
    buf_put_strv(&body, command->argv);
    for (size_t i = 0; i < command->alias_count; i++) {
        buf_put_string(&body, command->aliases[i].name);
        buf_put_u32(&body, (uint32_t)command->aliases[i].first);
    }
    init_tell(call->init, INIT_EXEC, buf_view(&body), -1);
}

static void report_fault(const struct call *call, const char *program, const char *fault)
{
    struct strv argv = { (char *[]){ (char *)program, NULL }, 1 };
    report(call, 0, &(struct command){ program, &argv }, fault);
}

/* What is read here only words the refusal, and spares a search of PATH one for each directory. */
static long refuse_unseen(const struct call *call)
{
    char path[PATH_MAX];
    scoped_spot struct spot file = NO_SPOT;
    int error = locate_argument(call, 0, AT_SYMLINK_FOLLOW | AT_EMPTY_PATH, &file);
    if (!error && !spot_exists(&file))
        return -ENOENT;
    bool traced = thread_status(call->init, call->thread, "TracerPid", 10) > 0;
    report_fault(call, error || spot_path(call, &file, path) ? "a program" : path,
                 traced ? TRACED : UNREADABLE);
    return -EPERM;
}

long execs_begin(struct call *call)
{
    int error = tracing_seize(call->thread);
    if (error)
        return error == -EAGAIN ? CALL_RETRY : error == -EPERM ? refuse_unseen(call) : error;
    /* If the call fails there is no exec stop, so another is asked for, to let go at. Not before
     * the answer, which older kernels would then lose. */
    call_answer(call, CALL_CONTINUE);
    tracing_interrupt(call->thread);
    return CALL_ANSWERED;
}

static void refuse(const struct call *call, const char *program, const char *fault)
{
    scoped_free char *line = xasprintf("cordon: this command may not run: %s", fault);
    report_fault(call, program ?: "a program", fault);
    eject(call, line);
}

static bool concerns_a_rule(const struct known *known, const struct command *command)
{
    strv_foreach (word, &known->words)
        if (command_may_be(command, word))
            return true;
    return false;
}

static void let_go(struct exec *exec)
{
    tracing_let_go(exec->call.init, exec->call.thread, 0);
}

static void forget(struct exec *exec)
{
    LIST_REMOVE(exec, entry);
    description_free(&exec->description);
    free(exec);
}

void execs_judge(struct init *init, pid_t pid)
{
    struct exec *exec = xnew(struct exec);
    exec->call = (struct call){ init, -1, .thread = pid, .held = -1 };
    LIST_INSERT_HEAD(&init->execs, exec, entry);
    bool described = describe_exec(&exec->call, &exec->description);
    struct command command = description_command(&exec->description);
    if (described && concerns_a_rule(init->known, &command)) {
        exec->id = ++init->last_exec_id ?: ++init->last_exec_id;
        report(&exec->call, exec->id, &command, "");
        return;
    }
    if (!described)
        refuse(&exec->call, command.program, UNREADABLE);
    let_go(exec);
    forget(exec);
}

bool execs_verdict(struct init *init, uint32_t id, struct cursor body)
{
    const char *refusal;
    if (!cursor_string(&body, &refusal))
        return false;
    struct exec *exec;
    LIST_FOREACH (exec, &init->execs, entry)
        if (exec->id == id)
            break;
    if (!exec)
        return true;
    if (refusal[0])
        eject(&exec->call, refusal);
    else if (!description_still_holds(&exec->call, &exec->description))
        refuse(&exec->call, exec->description.program, ALTERED);
    let_go(exec);
    forget(exec);
    return true;
}

static void give_up(struct exec *exec)
{
    init_tell(exec->call.init, INIT_EXEC_GONE, NUMBERS(exec->id), -1);
    forget(exec);
}

void execs_on_death(struct init *init, pid_t pid)
{
    struct exec *exec;
    LIST_FOREACH (exec, &init->execs, entry)
        if (exec->call.thread == pid)
            break;
    if (exec)
        give_up(exec);
}

/* An exec leaves no handlers, so a signal that is neither blocked nor ignored does its default. */
static bool is_doomed(const struct init *init, pid_t pid)
{
    int64_t pending =
        thread_status(init, pid, "SigPnd", 16) | thread_status(init, pid, "ShdPnd", 16);
    return pending > 0 && (pending & ~HARMLESS_SIGNALS & ~thread_status(init, pid, "SigBlk", 16) &
                           ~thread_status(init, pid, "SigIgn", 16)) != 0;
}

/* A stopped tracee takes no signal, and its tracer hears of none, so init has to look. */
int execs_advance(struct init *init)
{
    if (LIST_EMPTY(&init->execs) || init->freeze)
        return -1;
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    if (now < init->execs_checked + SIGNAL_CHECK_MS)
        return (int)(init->execs_checked + SIGNAL_CHECK_MS - now);
    init->execs_checked = now;
    for (struct exec *exec = LIST_FIRST(&init->execs), *next; exec; exec = next) {
        next = LIST_NEXT(exec, entry);
        if (is_doomed(init, exec->call.thread)) {
            eject(&exec->call, "cordon: this command was interrupted before it was allowed");
            let_go(exec);
            give_up(exec);
        }
    }
    return SIGNAL_CHECK_MS;
}
