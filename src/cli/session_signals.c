/* Signals, job control and the window's size, between the caller and the process. */
#include <poll.h>
#include <sys/param.h>

#include "base/host.h"
#include "base/stream.h"
#include "cli/session_state.h"
#include "cli/terminal.h"

enum {
    REDRAW_PAUSE_MS = 100,
};

static const int forwarded[] = {
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH,
};

sigset_t session_forwarded_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LEN(forwarded); i++)
        sigaddset(&set, forwarded[i]);
    return set;
}

void session_send_numbers(struct session *session, uint16_t type, const uint32_t *numbers,
                          size_t count)
{
    frame_put_header(&session->wire.out, type, count * sizeof *numbers, 0);
    for (size_t i = 0; i < count; i++)
        buf_put_u32(&session->wire.out, numbers[i]);
}

static void send_signal(struct session *session, int signo, bool to_group)
{
    session_send_numbers(session, STREAM_SIGNAL, (uint32_t[]){ (uint32_t)signo, to_group }, 2);
}

bool session_send_size(struct session *session)
{
    if (!session->has_terminal || session->plan->terminal < 0)
        return false;
    struct terminal_size size = terminal_size(session->plan->terminal);
    session_send_numbers(session, STREAM_RESIZE, (uint32_t[]){ size.rows, size.columns }, 2);
    return true;
}

/* We block signals and never handle them, so the dispositions are still the caller's. */
bool session_caller_shut_out(const struct session *session, int signo)
{
    struct sigaction action;
    return sigismember(&session->unheld, signo) ||
           (sigaction(signo, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
}

void session_forward_signal(struct session *session)
{
    bool from_terminal;
    int signo = host_take_signal(session->signals, &from_terminal);
    if (signo == 0)
        return;
    if (signo == SIGCONT) {
        terminal_reassert();
        session_send_size(session);
    }
    if (signo == SIGWINCH && session_send_size(session) && from_terminal)
        return; /* the sandbox's terminal sends its own */
    if (session_caller_shut_out(session, signo))
        return;
    if (signo == SIGHUP && session->kind == SESSION_ATTACH) {
        session->input.detached = true; /* the sandbox did not belong to the window that closed */
        return;
    }
    send_signal(session, signo, from_terminal);
    if (signo != SIGWINCH && signo != SIGCONT) {
        session->last_signal = signo;
        session->interrupted = signo == SIGINT && from_terminal;
    }
    if (signo == SIGTSTP || signo == SIGCONT)
        session->stop_asked = signo == SIGTSTP;
}

static sigset_t only(int signo)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signo);
    return set;
}

/* Stops as the process did, and wakes it when we are woken. */
void session_follow_stop(struct session *session)
{
    /* With no terminal there is no shell to wake us, and a workload that stopped itself could hold
     * its caller up past any time limit. */
    if (!session->stop_asked && session->plan->terminal < 0)
        return;
    /* A raw terminal kept Ctrl-Z from the rest of our job, which the shell waits for too. */
    bool whole_job = terminal_is_raw() && !session->stop_asked;
    output_flush(&session->outputs[TO_TERMINAL]);
    terminal_restore();

    sigset_t stop = only(SIGTSTP), resume = only(SIGCONT);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL); /* we are stopped here */
    sigprocmask(SIG_BLOCK, &stop, NULL);
    sigtimedwait(&resume, NULL, &(struct timespec){ 0 });

    session->stop_asked = false;
    session->last_signal = 0;
    input_claim_terminal(&session->input); /* before the process redraws */
    session_send_size(session);
    send_signal(session, SIGCONT, true);
}

/* A program draws its screen again when the size changes, but few do for SIGWINCH alone. */
void session_have_redrawn(struct session *session)
{
    struct terminal_size size = terminal_size(session->plan->terminal);
    session_send_numbers(session, STREAM_RESIZE,
                         (uint32_t[]){ size.rows, MAX(size.columns, 2) - 1 }, 2);
    wire_flush(&session->wire);
    poll(NULL, 0, REDRAW_PAUSE_MS);
    session_send_size(session);
}

void session_pass_on_interrupt(const struct session_end *end)
{
    if (!end->interrupted)
        return;
    sigset_t interrupt = only(SIGINT);
    kill(end->job_unaware ? 0 : getpid(), SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}
