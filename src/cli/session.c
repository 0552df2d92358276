#include "cli/session.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "base/stream.h"
#include "cli/alert.h"
#include "cli/input.h"
#include "cli/keys.h"
#include "cli/output.h"
#include "cli/panel.h"
#include "cli/report.h"
#include "cli/terminal.h"

enum {
    /* We stop reading frames while this much output waits for a slow reader. After a signal we read
     * further, because the news that it stopped or ended the process comes behind that output. */
    BACKLOG = 64 << 10,
    BACKLOG_AFTER_SIGNAL = 16 << 20,
    KILLED_PATIENCE_MS = 250,
    REDRAW_PAUSE_MS = 100,
};

static const int forwarded[] = {
    SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH,
};

/* Outputs are in the order of their frames, from STREAM_STDOUT on. */
enum {
    TO_STDOUT,
    TO_STDERR,
    TO_TERMINAL,
    OUTPUTS,
    ON_WIRE = OUTPUTS,
    ON_SIGNALS,
    ON_INPUT,
    ON_KEYS,
    WAITS,
};

struct session {
    const struct plan *plan;
    enum session_kind kind;
    struct wire wire;
    struct input input;
    struct output outputs[OUTPUTS];
    bool closed[OUTPUTS]; /* as far as the supervisor knows */
    struct alert alert;
    int signals;
    sigset_t unheld;
    int last_signal; /* that we forwarded */
    bool has_terminal, stop_asked, keys_wanted;
    bool interrupted; /* that signal was the terminal's Ctrl-C */
    struct session_end *end;
};

static void send_numbers(struct session *session, uint16_t type, const uint32_t *numbers,
                         size_t count)
{
    frame_put_header(&session->wire.out, type, count * sizeof *numbers, 0);
    for (size_t i = 0; i < count; i++)
        buf_put_u32(&session->wire.out, numbers[i]);
}

static void send_signal(struct session *session, int signo, bool to_group)
{
    send_numbers(session, STREAM_SIGNAL, (uint32_t[]){ (uint32_t)signo, to_group }, 2);
}

static bool send_size(struct session *session)
{
    if (!session->has_terminal || session->plan->terminal < 0)
        return false;
    struct terminal_size size = terminal_size(session->plan->terminal);
    send_numbers(session, STREAM_RESIZE, (uint32_t[]){ size.rows, size.columns }, 2);
    return true;
}

/* We block signals and never handle them, so the dispositions are still the caller's. */
static bool caller_shut_out(const struct session *session, int signo)
{
    struct sigaction action;
    return sigismember(&session->unheld, signo) ||
           (sigaction(signo, NULL, &action) == 0 && action.sa_handler == SIG_IGN);
}

static void forward_signal(struct session *session)
{
    struct signalfd_siginfo info;
    if (read(session->signals, &info, sizeof info) != sizeof info)
        return;
    int signo = (int)info.ssi_signo;
    bool from_terminal = info.ssi_code == SI_KERNEL;
    if (signo == SIGCONT) {
        terminal_reassert();
        send_size(session);
    }
    if (signo == SIGWINCH && send_size(session) && from_terminal)
        return; /* the sandbox's terminal sends its own */
    if (caller_shut_out(session, signo))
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
static void follow_stop(struct session *session)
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
    send_size(session);
    send_signal(session, SIGCONT, true);
}

static bool take_started(struct session_end *end, struct cursor body, struct error *err)
{
    json_decref(end->started);
    end->started = json_parse(body, err);
    report_notices(json_object_get(end->started, "notices"));
    return end->started != NULL;
}

static bool take_exit(struct session_end *end, struct cursor body, struct error *err)
{
    end->exit = json_parse(body, err);
    if (!end->exit)
        return false;
    const json_t *code = json_object_get(end->exit, "code");
    const json_t *error = json_object_get(end->exit, "error");
    end->status = json_is_integer(code) ? (int)json_integer_value(code) : EXIT_CORDON;
    end->failed = json_is_object(error);
    if (end->failed)
        json_to_error(error, err);
    return true;
}

static void begin_relay(struct session *session)
{
    const struct plan *plan = session->plan;
    session->has_terminal = json_get_bool(session->end->started, "terminal");
    session->input.to_terminal = session->has_terminal;
    session->input.interactive = plan->interactive && session->has_terminal;
    session->input.in_pipeline = !plan->out_is_terminal;
    /* Through a pipeline, the workload could draw over the panel. */
    session->input.has_panel = plan->interactive;
    input_claim_terminal(&session->input); /* before any output, which is processed already */
    if (session->kind == SESSION_ATTACH)
        send_size(session);
}

/* A program draws its screen again when the size changes, but few do for SIGWINCH alone. */
static void have_redrawn(struct session *session)
{
    struct terminal_size size = terminal_size(session->plan->terminal);
    send_numbers(session, STREAM_RESIZE, (uint32_t[]){ size.rows, MAX(size.columns, 2) - 1 }, 2);
    wire_flush(&session->wire);
    poll(NULL, 0, REDRAW_PAUSE_MS);
    send_size(session);
}

/* The workload's output waits in the wire meanwhile, and then the workload does. */
static void open_panel(struct session *session)
{
    const struct plan *plan = session->plan;
    wire_flush(&session->wire);
    alert_flush(&session->alert);
    bool was_raw = terminal_is_raw();
    terminal_make_raw(plan->in, false);
    panel_run(json_get_string(session->end->started, "name") ?: "",
              &(struct panel_terminal){ plan->in, plan->out, session->signals,
                                        &session->alert.screen, &session->input.keyboard });
    if (!was_raw)
        terminal_restore();
    if (session->alert.screen.alternate)
        have_redrawn(session);
    session->input.wants_panel = false;
}

static bool take_frame(struct session *session, struct frame *frame, struct error *err)
{
    uint32_t count;
    switch (frame->type) {
    case STREAM_STARTED:
        if (!take_started(session->end, frame->body, err))
            return false;
        begin_relay(session);
        return true;
    case STREAM_STDOUT:
    case STREAM_STDERR:
    case STREAM_TERMINAL:
        alert_pass(&session->alert, &session->outputs[frame->type - STREAM_STDOUT], frame->body);
        return true;
    case STREAM_PENDING:
        alert_hear(&session->alert, frame->body);
        return true;
    case STREAM_INPUT_ACK:
        if (cursor_u32(&frame->body, &count))
            session->input.unacknowledged -= MIN(count, session->input.unacknowledged);
        return true;
    case STREAM_STOPPED:
        follow_stop(session);
        return true;
    case STREAM_KEYS_WANTED:
        session->keys_wanted =
            session->plan->terminal >= 0 && session->plan->input != INPUT_TERMINAL;
        return true;
    case STREAM_EXIT:
        return take_exit(session->end, frame->body, err);
    default:
        return true; /* from a newer supervisor */
    }
}

static bool stream_lost(struct error *err)
{
    error_set(err, "stream_lost", "the connection to the sandbox ended before the command did");
    return fail_hint(err, "`cordon ps -a` shows what became of it");
}

static bool take_frames(struct session *session, struct error *err)
{
    for (struct frame frame; !session->end->exit && wire_next(&session->wire, &frame);) {
        bool taken = take_frame(session, &frame, err);
        frame_close(&frame);
        if (!taken)
            return false;
    }
    return session->end->exit || !session->wire.broken || stream_lost(err);
}

static size_t backlog(const struct session *session)
{
    size_t total = 0;
    for (size_t i = 0; i < OUTPUTS; i++)
        total += session->outputs[i].backlog.len;
    return total;
}

/* Closing the process's pipe in turn gives it the SIGPIPE that it would have had. */
static void send_closed_outputs(struct session *session)
{
    for (uint32_t i = TO_STDOUT; i <= TO_STDERR; i++) {
        if (session->outputs[i].fd >= 0 || session->closed[i])
            continue;
        session->closed[i] = true;
        if (session->kind == SESSION_OWN)
            send_numbers(session, STREAM_CLOSE_OUTPUT, (uint32_t[]){ STREAM_STDOUT + i }, 1);
        else if (i == TO_STDOUT)
            session->input.detached = true; /* an onlooker's leaving must not end the process */
    }
}

static void wait_and_relay(struct session *session)
{
    struct pollfd waits[WAITS];
    int timeout_ms = -1;
    int input = session->end->started ? input_prepare(&session->input, &timeout_ms) : -1;
    if (session->end->started)
        send_closed_outputs(session);
    wire_flush(&session->wire);
    if (session->input.detached)
        return;

    bool room = backlog(session) < (session->last_signal ? BACKLOG_AFTER_SIGNAL : BACKLOG);
    short events = (short)((room ? POLLIN : 0) | (session->wire.out.len > 0 ? POLLOUT : 0));
    waits[ON_WIRE] = (struct pollfd){ events ? session->wire.fd : -1, events };
    waits[ON_SIGNALS] = (struct pollfd){ session->signals, POLLIN };
    waits[ON_INPUT] = (struct pollfd){ input, POLLIN };
    waits[ON_KEYS] =
        (struct pollfd){ session->keys_wanted ? keys_prepare(session->plan->terminal) : -1,
                         POLLIN };
    /* With no events, poll still tells of a reader's leaving. */
    for (size_t i = 0; i < OUTPUTS; i++)
        waits[i] = (struct pollfd){ session->outputs[i].fd,
                                    session->outputs[i].backlog.len > 0 ? POLLOUT : 0 };
    if (poll(waits, WAITS, timeout_ms) < 0) {
        session->wire.broken = errno != EINTR;
        return;
    }

    for (size_t i = 0; i < OUTPUTS; i++) {
        if (waits[i].revents & ~POLLOUT)
            output_abandon(&session->outputs[i]);
        else if (waits[i].revents)
            output_flush(&session->outputs[i]);
    }
    if (waits[ON_SIGNALS].revents)
        forward_signal(session); /* first and alone: it may say that the terminal is not ours */
    else if (waits[ON_KEYS].revents)
        session->keys_wanted = keys_relay(session->plan->terminal, &session->wire);
    else if (waits[ON_INPUT].revents)
        input_relay(&session->input, waits[ON_INPUT].revents != POLLIN);
    if (room && (waits[ON_WIRE].revents & ~POLLOUT))
        wire_fill(&session->wire);
}

static bool relay(struct session *session, struct error *err)
{
    while (take_frames(session, err)) {
        if (session->end->exit)
            return true;
        if (session->input.detached) {
            wire_queue(&session->wire, STREAM_DETACH, NO_BODY, NULL, 0);
            wire_drain(&session->wire);
            *session->end =
                (struct session_end){ .detached = true, .started = session->end->started };
            return true;
        }
        alert_speak(&session->alert);
        if (session->input.wants_panel)
            open_panel(session);
        wait_and_relay(session);
    }
    return false;
}

/* What is left is ours alone to write, so a signal may end us again. And a process that was killed
 * would not have waited for its reader. */
static void drain_outputs(struct session *session)
{
    bool killed = session->last_signal && session->end->status == 128 + session->last_signal;
    output_drain(&session->outputs[TO_TERMINAL], killed ? KILLED_PATIENCE_MS : -1);
    terminal_restore();
    if (backlog(session) > 0) {
        sigaddset(&session->unheld, SIGPIPE);
        sigaddset(&session->unheld, SIGXFSZ);
        sigaddset(&session->unheld, SIGCONT);
        sigdelset(&session->unheld, SIGRTMIN);
        sigprocmask(SIG_SETMASK, &session->unheld, NULL);
    }
    for (size_t i = TO_STDOUT; i <= TO_STDERR; i++)
        output_drain(&session->outputs[i], killed ? KILLED_PATIENCE_MS : -1);
}

/* The process was told that these reads and writes went well, so it falls to us to say otherwise.
 */
static bool check_streams(const struct session *session, struct error *err)
{
    int output = session->outputs[TO_STDOUT].failure ?: session->outputs[TO_STDERR].failure;
    if (output)
        error_set(err, "output_failed", "cannot write the command's output: %s", strerror(output));
    else if (session->input.failure)
        error_set(err, "input_failed", "cannot read the command's input: %s",
                  strerror(session->input.failure));
    else
        return true;
    return fail_hint(err, "check where it is redirected");
}

static void finish(struct session *session, struct error *err)
{
    struct session_end *end = session->end;
    input_put_back(&session->input, (size_t)json_get_integer(end->exit, "unread"));
    if (end->status == 128 + SIGINT && !caller_shut_out(session, SIGINT)) {
        end->interrupted = session->interrupted || session->input.interrupted;
        end->job_unaware = session->input.interrupted;
    }
    drain_outputs(session);
    if (!end->failed && !check_streams(session, err)) {
        end->failed = true;
        end->status = end->status ?: EXIT_CORDON;
    }
}

static bool open_stream(struct session *session, struct call *call, struct error *err)
{
    sigset_t watched, held;
    sigemptyset(&watched);
    for (size_t i = 0; i < ARRAY_LEN(forwarded); i++)
        sigaddset(&watched, forwarded[i]);
    held = watched;
    sigaddset(&held, SIGPIPE); /* for these two, the write's error says it all */
    sigaddset(&held, SIGXFSZ);

    struct call upgrade = *call;
    upgrade.upgrade = true;
    upgrade.pass_stdin = session->plan->input == INPUT_PASSED;
    upgrade.hold = &held;
    upgrade.unheld = &session->unheld;
    if (!call_open(&upgrade, &session->wire, err))
        return false;
    session->signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    if (session->signals < 0)
        return fail_errno(err, "stream_lost", "cannot watch for signals");
    if (upgrade.pass_stdin)
        close(STDIN_FILENO); /* or the writer would not notice when the process closes it */
    return true;
}

void session_run(struct call call, const struct plan *plan, enum session_kind kind,
                 struct session_end *ret, struct error *err)
{
    bool attaching = kind == SESSION_ATTACH;
    int terminal = attaching || plan->terminal < 0 ? plan->out : plan->terminal;
    struct session session = {
        .plan = plan,
        .kind = kind,
        .wire = { .fd = -1 },
        .input = { &session.wire, plan->in, plan->input,
                   .can_detach = attaching && plan->input == INPUT_TERMINAL },
        .outputs = { { plan->out }, { plan->err }, { terminal } },
        .signals = -1,
        .end = ret,
    };
    bool on_terminal = plan->out_is_terminal || (plan->err_is_terminal && !attaching);
    session.alert = (struct alert){ plan, session.outputs, OUTPUTS,
                                    &session.outputs[on_terminal ? TO_TERMINAL : TO_STDERR] };
    *ret = (struct session_end){ .status = EXIT_CORDON, .failed = true };
    if (open_stream(&session, &call, err)) {
        ret->failed = !relay(&session, err) || ret->failed;
        finish(&session, err);
    }
    json_decref(session.alert.news);
    close_fd(&session.signals);
    wire_close(&session.wire);
}

static bool wait_past_setup(struct wire *wire, struct frame *ret)
{
    for (bool asked = false; wire_wait(wire, ret); asked |= ret->type == STREAM_PENDING) {
        if (ret->type == STREAM_STARTED || ret->type == STREAM_EXIT)
            return true;
        if (ret->type == STREAM_STDERR)
            (void)!file_write_fd(STDERR_FILENO, ret->body.data, ret->body.len);
        else if (ret->type == STREAM_PENDING && !asked)
            report_notice("setup has asked for something; see `cordon approvals`");
    }
    return false;
}

void session_start_detached(struct call call, struct session_end *ret, struct error *err)
{
    scoped_wire struct wire wire = { .fd = -1 };
    struct frame frame;
    *ret = (struct session_end){ .status = EXIT_CORDON, .failed = true };
    call.upgrade = true;
    if (!call_open(&call, &wire, err))
        return;
    if (!wait_past_setup(&wire, &frame))
        stream_lost(err);
    else if (frame.type == STREAM_EXIT)
        take_exit(ret, frame.body, err);
    else if (take_started(ret, frame.body, err))
        *ret = (struct session_end){ .detached = true, .started = ret->started };
}

void session_pass_on_interrupt(const struct session_end *end)
{
    if (!end->interrupted)
        return;
    sigset_t interrupt = only(SIGINT);
    kill(end->job_unaware ? 0 : getpid(), SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

void session_end_free(struct session_end *end)
{
    json_decref(end->started);
    json_decref(end->exit);
}
