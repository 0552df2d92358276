#include "init/tracing.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "init/call.h"
#include "init/execs.h"
#include "init/freeze.h"

enum {
    SEIZE_PATIENCE_US = 20000,
};

static sigjmp_buf gave_up;
static volatile sig_atomic_t seizing;

static void on_alarm(int signal)
{
    if (seizing)
        siglongjmp(gave_up, 1);
}

/* Seizing waits for an exec in the same process, which waits for init to reap the threads that it
 * has killed. The kernel restarts the call after any handler, so only a jump gets out of it. */
static int seize_or_give_up(pid_t thread)
{
    if (sigsetjmp(gave_up, false))
        return -EAGAIN;
    seizing = true;
    return (int)or_errno(ptrace(PTRACE_SEIZE, thread, 0L, (long)PTRACE_O_TRACEEXEC));
}

int tracing_seize(pid_t thread)
{
    static const struct sigaction alarm = { .sa_handler = on_alarm, .sa_flags = SA_NODEFER };
    static const struct itimerval patience = { { 0, SEIZE_PATIENCE_US }, { 0, SEIZE_PATIENCE_US } };
    sigaction(SIGALRM, &alarm, NULL);
    setitimer(ITIMER_REAL, &patience, NULL);
    int error = seize_or_give_up(thread);
    seizing = false;
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    signal(SIGALRM, SIG_DFL);
    /* That fails for all but those whom init has seized: PTRACE_TRACEME does not count. */
    return error == -EPERM && ptrace(PTRACE_INTERRUPT, thread, 0L, 0L) == 0 ? 0 : error;
}

void tracing_interrupt(pid_t thread)
{
    ptrace(PTRACE_INTERRUPT, thread, 0L, 0L);
}

bool tracing_on_stop(struct init *init, pid_t thread, int status)
{
    unsigned long unused;
    int event = status >> 16;
    if (ptrace(PTRACE_GETEVENTMSG, thread, 0L, &unused) < 0)
        return event != 0;
    /* A thread that execs takes over its leader's number. Until this wait, the kernel has refused
     * whatever was meant for that leader (looks_like_a_spurious_pid). */
    if (event == PTRACE_EVENT_EXEC)
        freeze_forget(init, thread);
    if (event == PTRACE_EVENT_EXEC && init->known)
        execs_judge(init, thread);
    else
        tracing_let_go(init, thread, event ? 0 : WSTOPSIG(status));
    return true;
}

void tracing_let_go(struct init *init, pid_t thread, int signal)
{
    /* One that job control had stopped goes back to that stop by itself. */
    if (init->freeze)
        freeze_keep(init, thread, signal);
    else
        ptrace(PTRACE_DETACH, thread, 0L, (long)signal);
}
