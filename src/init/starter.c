#include "init/starter.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/archive.h"
#include "base/path.h"
#include "base/text.h"
#include "init/confine.h"
#include "sandbox/lent.h"
#include "sandbox/spawn.h"

enum {
    WIRE_FD = 3,
};

uint32_t exit_status(int status)
{
    return WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

__attribute__((noreturn)) static void give_up(struct wire *wire, uint32_t status,
                                              const struct error *err)
{
    struct buf body = { 0 };
    buf_put_u32(&body, status);
    buf_put_error(&body, err);
    wire_queue(wire, STARTER_FAILED, buf_view(&body), NULL, 0);
    wire_drain(wire);
    _exit((int)status);
}

static void block_signals(bool all)
{
    sigset_t set;
    (all ? sigfillset : sigemptyset)(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
}

/* Passes signals down, and stops and exits as the command does. Init marks a signal for the whole
 * job with a value. */
__attribute__((noreturn)) static void lead_session(pid_t command, int terminal)
{
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        siginfo_t info;
        int status, signal = sigwaitinfo(&all, &info);
        if (signal == SIGCHLD) {
            if (waitpid(command, &status, WUNTRACED | WNOHANG) <= 0)
                continue;
            if (!WIFSTOPPED(status))
                _exit((int)exit_status(status));
            if (WSTOPSIG(status) != SIGSTOP)
                kill(getpid(), SIGSTOP);
        } else if (signal == SIGCONT) {
            kill(-command, signal);
        } else if (signal > 0) {
            pid_t job = info.si_code == SI_QUEUE && info.si_int ? tcgetpgrp(terminal) : 0;
            kill(job > 1 ? -job : command, signal);
        }
    }
}

/* The kernel ignores Ctrl-Z for a group whose parent is in another session, so the command cannot
 * lead the terminal's session itself. Returns in the command's process. */
static bool take_terminal(int terminal)
{
    block_signals(true);
    if (setsid() < 0 || ioctl(terminal, TIOCSCTTY, 0) < 0)
        return false;
    pid_t command = fork();
    if (command > 0) {
        for (int fd = 0; fd <= WIRE_FD; fd++)
            if (fd != terminal)
                close(fd);
        lead_session(command, terminal);
    }
    return command == 0 && setpgid(0, 0) == 0 && tcsetpgrp(terminal, getpid()) == 0;
}

static bool take_streams(struct frame *frame, const struct spawn_settings *settings)
{
    int terminal = -1;
    for (int stream = 0; stream < 3; stream++) {
        if (dup2(frame->fds[stream], stream) < 0)
            return false;
        if (settings->streams[stream] == STDIO_TERMINAL)
            terminal = stream;
    }
    frame_close(frame);
    return terminal >= 0 ? take_terminal(terminal) : setpgid(0, 0) == 0;
}

/* No process can raise a hard limit. The node has said so if that matters. */
static bool take_limits(const struct rlimit *wanted, const struct rlimit *present)
{
    for (int resource = 0; resource < SPAWN_RLIMITS; resource++, wanted++, present++) {
        rlim_t hard = MIN(wanted->rlim_max, present->rlim_max);
        struct rlimit limit = { MIN(wanted->rlim_cur, hard), hard };
        if (memcmp(&limit, present, sizeof limit) != 0 && setrlimit(resource, &limit) < 0)
            return false;
    }
    return true;
}

static bool pass_gate(int *gate, struct error *err)
{
    char word[sizeof *err];
    scoped_fd int fd = move_fd(gate);
    ssize_t len = read(fd, word, sizeof word);
    if (len == strlen(SPAWN_GO))
        return true;
    if (len <= 0 || !cursor_error(&(struct cursor){ word, (size_t)len }, err))
        error_set(err, "node_lost", "the node left before it had stored the receipt");
    return false;
}

static bool settle_in(struct frame *frame, const struct spawn *spawn, const struct rlimit *limits,
                      struct error *err)
{
    if (spawn->settings.gated && !pass_gate(&frame->fds[3], err))
        return false;
    if (!take_streams(frame, &spawn->settings) || !take_limits(spawn->settings.rlimits, limits))
        return fail_errno(err, "sandbox_failed", "cannot set up the process");
    if (chdir(spawn->workdir) < 0)
        return fail_errno(err, "sandbox_failed", "cannot enter %s in the sandbox", spawn->workdir);
    umask(spawn->settings.umask);
    clearenv();
    strv_foreach (variable, &spawn->env)
        putenv(variable);
    block_signals(false);
    return true;
}

/* It runs as any workload would, so `cp` can reach no more than the policy grants. */
__attribute__((noreturn)) static void copy(struct wire *wire, const struct spawn *spawn)
{
    wire_close(wire);
    prctl(PR_SET_DUMPABLE, 1); /* for the broker to read our calls */
    const char *given = spawn->argv.items[0], *in_home = path_below(given, "~");
    const char *path = in_home ? path_join(getenv("HOME") ?: "/", in_home) : given;
    struct error err;
    if (spawn->settings.task == SPAWN_PACK
            ? archive_pack_without(path, LENT_LOGIN, STDOUT_FILENO, &err)
            : archive_unpack(STDIN_FILENO, path, spawn->argv.items[1], &err))
        _exit(EXIT_SUCCESS);
    dprintf(STDERR_FILENO, "%s\n", err.message);
    _exit(EXIT_FAILURE);
}

__attribute__((noreturn)) static void execute(struct wire *wire, const struct spawn *spawn)
{
    const char *program = spawn->argv.items[0];
    execvp(program, spawn->argv.items);

    struct error err;
    bool missing = errno == ENOENT || errno == ENOTDIR;
    if (missing) {
        error_set(&err, "command_not_found", "%s: no such command in the sandbox", program);
        error_set_hint(&err, strchr(program, ' ') ? "give each word by itself, or use sh -c '...'"
                             : strchr(program, '=')
                                 ? "set a variable with --env NAME=VALUE"
                                 : "check its name and its #! line, or grant its directory with "
                                   "filesystem_policy.read_only");
    } else {
        error_set_errno(&err, "command_not_executable", "cannot execute %s", program);
        error_set_hint(&err, "check that it is a program, and that its mode lets you run it");
    }
    give_up(wire, missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, &err);
}

void starter_main(const struct init *init, int fd)
{
    struct error err;
    struct wire wire = { .fd = WIRE_FD };
    signal(SIGIO, SIG_DFL);
    if ((fd != WIRE_FD && dup3(fd, WIRE_FD, O_CLOEXEC) < 0) || close_range(WIRE_FD + 1, ~0U, 0) < 0)
        _exit(EXIT_CORDON);

    int listener = confine_workload(init, &err);
    if (listener < 0)
        give_up(&wire, EXIT_CORDON, &err);
    wire_queue(&wire, STARTER_CONFINED, NO_BODY, &listener, 1);

    struct rlimit limits[SPAWN_RLIMITS] = { 0 };
    for (int resource = 0; resource < SPAWN_RLIMITS; resource++)
        getrlimit(resource, &limits[resource]);

    struct frame frame;
    struct spawn spawn = { 0 };
    if (!wire_drain(&wire) || !wire_wait(&wire, &frame) || !cursor_spawn(&frame.body, &spawn))
        _exit(EXIT_CORDON);
    if (!settle_in(&frame, &spawn, limits, &err))
        give_up(&wire, EXIT_CORDON, &err);
    if (init->watch_execs)
        prctl(PR_SET_DUMPABLE, 1); /* for init to trace the exec */
    if (spawn.settings.task == SPAWN_COMMAND)
        execute(&wire, &spawn);
    copy(&wire, &spawn);
}
