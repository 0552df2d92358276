#include "init/freeze.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/entries.h"
#include "base/file.h"
#include "init/call.h"
#include "init/process.h"
#include "init/tracing.h"
#include "sandbox/procfs.h"

enum {
    /* A fork can end after a pass has listed the processes, and its parent be gone before that pass
     * gets to it. The next one lists the child. */
    QUIET_PASSES = 2,
    GENTLE_PASSES = 8,
    EAGER_PASSES = 200,
    EAGER_MS = 1,
    PATIENT_MS = 20,
    CHASE = 64, /* rounds of seizing the newest threads, before a pass */
};

struct kept {
    pid_t thread;
    int signal;
};

struct freeze {
    uint32_t id;
    bool announced;
    bool borrowed;          /* some thread is in a stop that is not init's, and needs watching */
    unsigned passes, quiet; /* since it was last still; and in a row that found all stopped */
    pid_t newest;           /* when the first of those began */
    int64_t due;            /* 0 while there is nothing to do */
    struct buf kept;        /* of struct kept */
    struct buf signalled;   /* the pid_t of each process that was sent SIGSTOP */
};

/* The number that the namespace gave out last, as the last field of loadavg (proc_loadavg(5)). */
static pid_t newest_thread(const struct init *init)
{
    scoped_buf struct buf text = { 0 };
    const char *field =
        file_read(init->proc, "loadavg", PATH_MAX, &text) ? strrchr(text.data, ' ') : NULL;
    return field ? (pid_t)strtol(field, NULL, 10) : 0;
}

/* A terminal's session leader is Cordon's own code, and only passes signals on. */
static bool is_ours(const struct init *init, pid_t pid)
{
    const struct process *process;
    LIST_FOREACH (process, &init->processes, entry)
        if (process->pid == pid)
            return process->terminal && process->starter.fd < 0;
    return pid <= 1 || (init->spare && init->spare->pid == pid);
}

static bool was_signalled(const struct freeze *freeze, pid_t pid)
{
    struct cursor all = buf_view(&freeze->signalled);
    for (pid_t listed; cursor_copy(&all, &listed, sizeof listed);)
        if (listed == pid)
            return true;
    return false;
}

/* A thread that has a tracer stops for any signal, and waits for that tracer, which is frozen too.
 * SIGURG does nothing else, but can be blocked. */
static bool stop_by_signal(struct freeze *freeze, pid_t pid, pid_t thread, char state, bool traced)
{
    freeze->borrowed = true;
    if (state == 't' || state == 'T')
        return true;
    if (traced && freeze->passes < GENTLE_PASSES) {
        tgkill(pid, thread, SIGURG);
        return false;
    }
    if (!was_signalled(freeze, pid))
        buf_add(&freeze->signalled, &pid, sizeof pid);
    tgkill(pid, thread, SIGSTOP);
    return state == 'D'; /* as in vfork(2): it meets the signal on its way out */
}

/* True if it needed nothing, and can run no more of its own code. */
static bool stop_thread(struct init *init, pid_t pid, pid_t thread)
{
    struct proc_stat now;
    if (!proc_stat_of(init->proc, thread, &now))
        return false;
    char state = now.state;
    if (state == 'Z' || state == 'X')
        return true;
    int64_t tracer = thread_status(init, thread, "TracerPid", 10);
    int error = tracing_seize(thread);
    if (error == -EPERM)
        return stop_by_signal(init->freeze, pid, thread, state, tracer > 0);
    if (!error)
        tracing_interrupt(thread);
    return !error && tracer == 1 && state != 'R';
}

/* Calls `stop` for each number in a directory of /proc. True if all of those were. */
static bool stop_each(struct init *init, const char *path, pid_t pid,
                      bool (*stop)(struct init *init, pid_t pid, pid_t listed))
{
    scoped_entries DIR *dir =
        entries_of(openat(init->proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!dir)
        return false;
    bool still = true;
    for (const struct dirent *entry; (entry = entries_next(dir));) {
        pid_t listed = (pid_t)strtol(entry->d_name, NULL, 10);
        still &= listed == 0 || stop(init, pid, listed);
    }
    return still;
}

static bool stop_process(struct init *init, pid_t unused, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", pid);
    return is_ours(init, pid) || stop_each(init, path, pid, stop_thread);
}

/* A process that forks and exits over and over is gone by the time that a pass comes to it. */
static void chase(struct init *init)
{
    pid_t newest, before = 0;
    for (int i = 0; i < CHASE && (newest = newest_thread(init)) != before; i++) {
        before = newest;
        for (pid_t thread = newest - 1; thread <= newest; thread++)
            if (!is_ours(init, thread) && tracing_seize(thread) == 0)
                tracing_interrupt(thread);
    }
}

static void make_pass(struct init *init, struct freeze *freeze)
{
    if (freeze->passes > GENTLE_PASSES)
        chase(init);
    if (freeze->quiet == 0)
        freeze->newest = newest_thread(init);
    freeze->borrowed = false;
    bool still = stop_each(init, ".", 0, stop_process) && freeze->newest == newest_thread(init);
    freeze->quiet = still ? freeze->quiet + 1 : 0;
    freeze->passes = freeze->quiet < QUIET_PASSES ? freeze->passes + 1 : 0;
}

int freeze_advance(struct init *init)
{
    struct freeze *freeze = init->freeze;
    if (!freeze || freeze->due == 0)
        return -1;
    int64_t early = freeze->due - clock_ms(CLOCK_MONOTONIC);
    if (early > 0)
        return (int)early;

    do
        make_pass(init, freeze);
    while (freeze->quiet > 0 && freeze->quiet < QUIET_PASSES);
    bool still = freeze->quiet > 0;
    if (still && !freeze->announced)
        init_tell(init, INIT_FROZEN, NUMBERS(freeze->id), -1);
    freeze->announced |= still;
    if (still && !freeze->borrowed) {
        freeze->due = 0;
        return -1;
    }
    int delay = still || freeze->passes > EAGER_PASSES ? PATIENT_MS : EAGER_MS;
    freeze->due = clock_ms(CLOCK_MONOTONIC) + delay;
    return delay;
}

void freeze_keep(struct init *init, pid_t thread, int signal)
{
    buf_add(&init->freeze->kept, &(struct kept){ thread, signal }, sizeof(struct kept));
}

void freeze_forget(struct init *init, pid_t thread)
{
    struct kept *all = init->freeze ? (void *)init->freeze->kept.data : NULL;
    for (size_t i = 0; all && i < init->freeze->kept.len / sizeof *all; i++)
        if (all[i].thread == thread)
            all[i].thread = 0;
}

void freeze_on_change(struct init *init)
{
    struct freeze *freeze = init->freeze;
    if (!freeze)
        return;
    freeze->quiet = 0;
    if (freeze->due == 0 || freeze->announced)
        freeze->due = clock_ms(CLOCK_MONOTONIC);
}

static void release(struct init *init)
{
    struct freeze *freeze = move_ptr(&init->freeze);
    struct cursor signalled = buf_view(&freeze->signalled), all = buf_view(&freeze->kept);
    for (pid_t pid; cursor_copy(&signalled, &pid, sizeof pid);)
        kill(pid, SIGCONT);
    for (struct kept kept; cursor_copy(&all, &kept, sizeof kept);)
        if (kept.thread)
            tracing_let_go(init, kept.thread, kept.signal);
    buf_free(&freeze->signalled);
    buf_free(&freeze->kept);
    free(freeze);
}

void freeze_set(struct init *init, uint32_t id, bool frozen)
{
    if (frozen) {
        init->freeze = init->freeze ?: xnew(struct freeze);
        init->freeze->id = id;
        init->freeze->announced = false;
        init->freeze->due = clock_ms(CLOCK_MONOTONIC);
        return;
    }
    if (init->freeze)
        release(init);
    init_tell(init, INIT_FROZEN, NUMBERS(id), -1);
}
