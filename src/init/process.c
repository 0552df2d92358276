#include "init/process.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "init/broker.h"
#include "init/execs.h"
#include "init/freeze.h"
#include "init/limits.h"
#include "init/starter.h"
#include "init/tracing.h"

static void process_free(struct process *process)
{
    wire_close(&process->starter);
    streams_close(&process->streams);
    free(process);
}

static bool await_confinement(struct init *init, struct process *process, struct error *err)
{
    struct frame frame;
    uint32_t status;
    if (!wire_wait(&process->starter, &frame))
        return fail(err, "sandbox_failed", "a new process died before it was confined");
    if (frame.type != STARTER_CONFINED) {
        if (!cursor_u32(&frame.body, &status) || !cursor_error(&frame.body, err))
            error_set(err, "sandbox_failed", "a new process could not confine itself");
        return false;
    }
    broker_listen(init, frame.fds[0]);
    return true;
}

bool process_prepare(struct init *init, struct error *err)
{
    int pair[2];
    if (init->spare)
        return true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "sandbox_failed", "cannot make a socket pair");
    struct process *process = xnew(struct process);
    memset(&process->streams, -1, sizeof process->streams);
    process->starter.fd = pair[0];
    process->pid = fork();
    if (process->pid == 0)
        starter_main(init, pair[1]);
    close_fd(&pair[1]);

    if (process->pid < 0)
        error_set_errno(err, "sandbox_failed", "cannot start a process");
    else if (await_confinement(init, process, err))
        init->spare = move_ptr(&process);
    if (process)
        process_free(process);
    return init->spare != NULL;
}

void process_drop_spare(struct init *init)
{
    if (init->spare)
        process_free(move_ptr(&init->spare)); /* it exits when its wire closes */
}

static void report_not_started(struct init *init, uint32_t id, struct cursor why)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, id);
    buf_add(&body, why.data, why.len);
    init_tell(init, INIT_NOT_STARTED, buf_view(&body), -1);
}

static bool start(struct init *init, uint32_t id, struct cursor spawn, int fds[SPAWN_MAX_FDS],
                  struct error *err)
{
    struct spawn_settings settings;
    if (init->ending)
        return fail(err, "not_running", "the sandbox is ending");
    if (init->freeze)
        return fail(err, "held", "the sandbox is on hold");
    if (!cursor_copy(&(struct cursor){ spawn.data, spawn.len }, &settings, sizeof settings))
        return fail(err, "internal", "a malformed request to start a process");
    execs_on_spawn(init, spawn);
    if (!process_prepare(init, err) || !limits_admit(init, init->spare->pid, err))
        return false;
    struct process *process = init->spare;
    if (!streams_open(&settings, fds[settings.gated != 0], &process->streams)) {
        error_set_errno(err, "sandbox_failed", "cannot make the standard streams");
        process_drop_spare(init);
        return false;
    }
    int *inside = process->streams.inside;
    int given[] = { move_fd(&inside[0]), move_fd(&inside[1]), move_fd(&inside[2]),
                    settings.gated ? move_fd(&fds[0]) : -1 };
    wire_queue(&process->starter, STARTER_RUN, spawn, given, given[3] < 0 ? 3 : 4);
    wire_drain(&process->starter);

    process->id = id;
    init->home_watched |= id == SETUP_PROCESS;
    process->terminal = spawn_has_terminal(&settings);
    LIST_INSERT_HEAD(&init->processes, process, entry);
    init->spare = NULL;
    return true;
}

void process_spawn(struct init *init, uint32_t id, struct cursor spawn, int fds[SPAWN_MAX_FDS])
{
    struct error err;
    if (start(init, id, spawn, fds, &err))
        return;
    scoped_buf struct buf why = { 0 };
    buf_put_u32(&why, EXIT_CORDON);
    buf_put_error(&why, &err);
    report_not_started(init, id, buf_view(&why));
}

static void report_started(struct init *init, struct process *process)
{
    int fds[END_COUNT];
    size_t count = 0;
    uint32_t present = 0;
    for (size_t end = 0; end < END_COUNT; end++) {
        if (process->streams.outside[end] >= 0) {
            fds[count++] = move_fd(&process->streams.outside[end]);
            present |= 1U << end;
        }
    }
    wire_queue(&init->supervisor, INIT_STARTED, NUMBERS(process->id, present), fds, count);
}

void process_hear(struct init *init, struct process *process)
{
    struct frame frame;
    process->failed = wire_wait(&process->starter, &frame);
    if (process->failed)
        report_not_started(init, process->id, frame.body);
    else
        report_started(init, process);
    wire_close(&process->starter);
}

void process_signal(const struct init *init, uint32_t id, int signal, bool group)
{
    struct process *process;
    LIST_FOREACH (process, &init->processes, entry) {
        if (process->id != id)
            continue;
        if (process->terminal)
            sigqueue(process->pid, signal, (union sigval){ .sival_int = group });
        else if (!group || kill(-process->pid, signal) < 0)
            kill(process->pid, signal);
    }
}

static uint64_t to_ms(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static void report_usage(struct init *init)
{
    struct rusage used = { 0 };
    getrusage(RUSAGE_CHILDREN, &used);
    struct usage usage = { to_ms(used.ru_utime), to_ms(used.ru_stime),
                           (uint64_t)used.ru_maxrss * 1024 };
    limits_count(init, &usage);
    init_tell(init, INIT_USAGE, (struct cursor){ (char *)&usage, sizeof usage }, -1);
}

static void changed(struct init *init, struct process *process, int status)
{
    /* A process that was sent SIGSTOP is someone's to continue; the caller's shell is not told.
     * A session's leader stops only to say that its job has. */
    if (WIFSTOPPED(status)) {
        if (process->terminal ? !init->freeze : WSTOPSIG(status) != SIGSTOP)
            init_tell(init, INIT_STOPPED, NUMBERS(process->id), -1);
        return;
    }
    if (process->starter.fd >= 0) {
        shutdown(process->starter.fd, SHUT_RD); /* a child of its own may still hold the far end */
        process_hear(init, process);
    }
    if (process->id == MAIN_PROCESS && !process->failed) {
        init->ending = true;
        init->main_status = exit_status(status);
        kill(-1, SIGKILL);
    } else if (process->id == SETUP_PROCESS && !process->failed) {
        if (exit_status(status) != 0) /* which ends the sandbox */
            report_usage(init);
        init_tell(init, INIT_EXITED,
                  NUMBERS(SETUP_PROCESS, exit_status(status), !init->home_watched), -1);
        init->home_watched = false;
    } else if (!process->failed) {
        init_tell(init, INIT_EXITED, NUMBERS(process->id, exit_status(status)), -1);
    }
    LIST_REMOVE(process, entry);
    process_free(process);
}

/* Every process has been waited for, by init or by one that init has waited for. */
static void report_end(struct init *init)
{
    report_usage(init);
    init_tell(init, INIT_EXITED, NUMBERS(MAIN_PROCESS, init->main_status), -1);
}

void process_reap(struct init *init)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, __WALL | WUNTRACED | WNOHANG)) > 0) {
        freeze_on_change(init);
        if (WIFSTOPPED(status) && tracing_on_stop(init, pid, status))
            continue;
        if (!WIFSTOPPED(status))
            execs_on_death(init, pid);
        if (!WIFSTOPPED(status) && init->spare && init->spare->pid == pid)
            process_drop_spare(init);
        struct process *process;
        LIST_FOREACH (process, &init->processes, entry)
            if (process->pid == pid)
                break;
        if (process)
            changed(init, process, status);
    }
    /* Only now, so that nothing is still writing to the project when `run` returns. */
    if (init->ending && pid < 0 && errno == ECHILD)
        report_end(init);
}
