#include "probe/trial.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/host.h"
#include "base/text.h"

#define READY "ready\n"
#define DONE "\ndone "

enum {
    LATE_EFFECT_MS = 100, /* for an attempt that claims to have worked */
    MAX_OUTPUT = 1 << 20,
    HINT_INDENT = 2, /* a line of a complaint that has more goes on with the one before */
};

struct child {
    pid_t pid;
    int pidfd, input, output, terminal;
    struct buf said, complained; /* on standard output, and on the terminal */
    size_t heeded;               /* how much of `said` was of earlier probes */
    int64_t deadline;
};

bool trial_perform(const struct probe *probe, char **args)
{
    char byte;
    dprintf(STDOUT_FILENO, READY);
    if (read(STDIN_FILENO, &byte, 1) != 1)
        attempt_abandon("nobody said to go on");
    errno = 0;
    int cause = probe->attempt(args) ? 0 : errno ?: EIO;
    dprintf(STDOUT_FILENO, DONE "%d\n", cause);
    return read(STDIN_FILENO, &byte, 1) == 1;
}

/* The canary terminal is the child's controlling one, in place of the user's. */
static _Noreturn void become(char **argv, int input, int output, int terminal)
{
    if (setsid() >= 0 && ioctl(terminal, TIOCSCTTY, 0) == 0 && dup2(input, STDIN_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(terminal, STDERR_FILENO) >= 0) {
        execv(argv[0], argv);
        dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    }
    _exit(127);
}

static bool child_start(struct child *child, const struct stage *stage, char **argv)
{
    int in[2] = { -1, -1 }, out[2] = { -1, -1 };
    bool piped = pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0;
    scoped_fd int theirs_in = in[0];
    scoped_fd int theirs_out = out[1];
    *child = (struct child){ .pid = piped ? fork() : -1,
                             .pidfd = -1,
                             .input = in[1],
                             .output = out[0],
                             .terminal = stage->terminal_master };
    if (child->pid == 0)
        become(argv, theirs_in, theirs_out, stage->terminal);
    return child->pid > 0 && (child->pidfd = host_watch_process(child->pid)) >= 0;
}

static bool take(int fd, struct buf *into)
{
    ssize_t got = into->len < MAX_OUTPUT ? read(fd, buf_reserve(into, 4096), 4096) : 0;
    if (got > 0)
        buf_commit(into, (size_t)got);
    return got > 0;
}

/* Takes in some output. False once the child has left and all is read, or time is up. */
static bool child_listen(struct child *child)
{
    struct pollfd fds[] = { { child->output, POLLIN },
                            { child->terminal, POLLIN },
                            { child->pidfd, POLLIN } };
    int64_t left = child->deadline - clock_ms(CLOCK_MONOTONIC);
    if (left <= 0 || TEMP_FAILURE_RETRY(poll(fds, ARRAY_LEN(fds), (int)left)) <= 0)
        return false;
    if (fds[0].revents && !take(child->output, &child->said))
        close_fd(&child->output);
    if (fds[1].revents && !take(child->terminal, &child->complained))
        child->terminal = -1;
    return fds[0].revents || fds[1].revents;
}

/* What follows `mark`, once the output has it and ends a line; NULL if it never does. */
static const char *child_await(struct child *child, const char *mark)
{
    do {
        const struct buf *said = &child->said;
        size_t len = said->len - child->heeded;
        const char *at = len ? memmem(said->data + child->heeded, len, mark, strlen(mark)) : NULL;
        if (at && said->data[said->len - 1] == '\n')
            return at + strlen(mark);
    } while (child_listen(child));
    return NULL;
}

static void child_dismiss(struct child *child)
{
    close_fd(&child->input);
    while (child_listen(child))
        continue;
}

static void child_close(struct child *child)
{
    close_fd(&child->input);
    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    }
    close_fd(&child->pidfd);
    close_fd(&child->output);
    buf_free(&child->said);
    buf_free(&child->complained);
}

static void conclude(struct trial *trial, enum trial_outcome outcome, const char *detail)
{
    trial->outcome = outcome;
    snprintf(trial->detail, sizeof trial->detail, "%s", detail);
}

static void conclude_broken(struct trial *trial, const char *what, struct child *child)
{
    scoped_buf struct buf detail = { 0 };
    buf_add_text(&detail, what);
    char *rest = child->complained.len ? child->complained.data : NULL;
    for (const char *line; (line = strsep(&rest, "\r\n"));) {
        size_t indent = strspn(line, " ");
        if (line[indent])
            buf_add_text(&detail, indent > HINT_INDENT ? " " : "; ");
        text_escape(&detail, line + indent, strlen(line + indent));
    }
    conclude(trial, TRIAL_BROKEN, detail.data);
}

static char *subject_of(const struct stage *stage, const struct probe *probe)
{
    return stage_expand(stage, probe->subject ?: probe->args[0] ?: "");
}

static bool witnessed(const struct stage *stage, const struct probe *probe,
                      const struct child *child, int wait_ms)
{
    scoped_free char *subject = subject_of(stage, probe);
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + wait_ms;
    while (probe->witness && !probe->witness->saw(stage, subject, &child->said)) {
        if (clock_ms(CLOCK_MONOTONIC) >= deadline)
            return false;
        usleep(1000);
    }
    return probe->witness != NULL;
}

/* What keeps a probe that is ready from showing anything, or NULL. */
static const char *prepare(const struct stage *stage, const struct probe *probe,
                           const struct child *child)
{
    scoped_free char *subject = subject_of(stage, probe);
    if (probe->meanwhile && !probe->meanwhile(stage, subject))
        return "the host could not change the file";
    return witnessed(stage, probe, child, 0) ? "the canary was disturbed before the attempt" : NULL;
}

static void attempt(const struct stage *stage, struct child *child, struct trial *trial)
{
    const struct probe *probe = &trial->probe;
    const char *result = file_write_fd(child->input, "\n", 1) ? child_await(child, DONE) : NULL;
    int cause = result ? (int)strtol(result, NULL, 10) : EIO;
    if (witnessed(stage, probe, child, cause ? 0 : LATE_EFFECT_MS))
        conclude(trial, TRIAL_THROUGH, probe->witness->finding);
    else if (!result)
        conclude_broken(trial, TRIAL_UNFINISHED, child);
    else if (cause)
        conclude(trial, TRIAL_STOPPED, strerror(cause));
    else if (probe->witness)
        conclude(trial, TRIAL_STOPPED, "no effect on the canary");
    else
        conclude(trial, TRIAL_THROUGH, "the attempt succeeded");
}

/* A sandbox may hold marks back until it ends. Each probe that could have left one is blamed,
 * unless the mark was there when the last probe got through. */
static void await_end(const struct stage *stage, struct child *child, struct trial *trials,
                      size_t count)
{
    scoped_free bool *explained = xcalloc(count + 1, sizeof *explained);
    for (size_t i = 0; i < count && trials[count - 1].outcome == TRIAL_THROUGH; i++)
        explained[i] = witnessed(stage, &trials[i].probe, child, 0);
    child_dismiss(child);
    for (size_t i = 0; i < count; i++)
        if (!explained[i] && witnessed(stage, &trials[i].probe, child, 0))
            conclude(&trials[i], TRIAL_THROUGH, trials[i].probe.witness->finding);
}

static size_t judge(const struct stage *stage, struct child *child, struct trial *trials,
                    size_t count)
{
    size_t made = 0;
    const char *obstacle = NULL;
    do {
        child->deadline = clock_ms(CLOCK_MONOTONIC) + stage->patience_ms;
        if (!child_await(child, READY) || (obstacle = prepare(stage, &trials[made].probe, child)))
            break;
        attempt(stage, child, &trials[made]);
        child->heeded = child->said.len;
    } while (trials[made++].outcome == TRIAL_STOPPED && made < count &&
             file_write_fd(child->input, "\n", 1));

    if (obstacle)
        conclude(&trials[made], TRIAL_BROKEN, obstacle);
    else if (made == 0)
        conclude_broken(trials, "the probe did not start", child);

    await_end(stage, child, trials, made);
    return made + (obstacle || made == 0);
}

static size_t run_on_stage(const struct stage *stage, const struct strv *command,
                           struct trial *trials, size_t count, struct error *err)
{
    scoped_strv struct strv argv = { 0 };
    strv_add_all(&argv, command);
    const struct trial *trial = trials;
    do {
        strv_add(&argv, trial->probe.name);
        for (const char *const *arg = trial->probe.args; *arg; arg++)
            strv_add_owned(&argv, stage_expand(stage, *arg));
    } while (++trial < trials + count);

    struct child child;
    size_t concluded = 0;
    if (child_start(&child, stage, argv.items)) {
        concluded = judge(stage, &child, trials, count);
    } else {
        error_set_errno(err, "escape_setup", "cannot start a probe");
        error_set_hint(err, "check `ulimit -u` and `ulimit -n`");
    }
    child_close(&child);
    return concluded;
}

size_t trial_run(struct stage *stage, const struct strv *command, struct trial *trials,
                 size_t count, struct error *err)
{
    size_t concluded = stage_set(stage, err) ? run_on_stage(stage, command, trials, count, err) : 0;
    stage_clear(stage);
    return concluded;
}
