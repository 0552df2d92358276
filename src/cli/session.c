#include "cli/session.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/host.h"
#include "base/stream.h"
#include "base/tty/progress.h"
#include "cli/keys.h"
#include "cli/panel.h"
#include "cli/report.h"
#include "cli/session_state.h"
#include "cli/terminal.h"

enum {
    /* We stop reading frames while this much output waits for a slow reader. After a signal we read
     * further, because the news that it stopped or ended the process comes behind that output. */
    BACKLOG = 64 << 10,
    BACKLOG_AFTER_SIGNAL = 16 << 20,
    KILLED_PATIENCE_MS = 250,
};

static void begin_relay(struct session *session)
{
    const struct plan *plan = session->plan;
    session->has_terminal = json_get_bool(session->end->started, "terminal");
    session->input.to_terminal = session->has_terminal;
    session->input.interactive = plan->interactive && session->has_terminal;
    session->input.in_pipeline = !plan->out_is_terminal;
    /* Through a pipeline, the workload could draw over the panel. */
    session->input.has_panel = plan->interactive;
    if (session->kind == SESSION_ATTACH)
        session_send_size(session);        /* before what was typed ahead */
    input_claim_terminal(&session->input); /* before any output, which is processed already */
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
        session_have_redrawn(session);
    session->input.wants_panel = false;
}

/* All that is for one terminal goes through one output, or a sequence could be made of two. */
static void pass_output(struct session *session, size_t to, struct cursor bytes)
{
    const struct plan *plan = session->plan;
    if (session->alert.own_output == &session->outputs[TO_TERMINAL] &&
        (to == TO_STDOUT ? plan->out_is_terminal : plan->err_is_terminal))
        to = TO_TERMINAL;
    scoped_buf struct buf passed = { 0 };
    if (session->filtered[to]) {
        filter_feed(&session->filters[to], bytes, &passed);
        bytes = buf_view(&passed);
    }
    if (bytes.len > 0)
        alert_pass(&session->alert, &session->outputs[to], bytes);
}

static bool take_frame(struct session *session, struct frame *frame, struct error *err)
{
    uint32_t count;
    if (session->kind != SESSION_COPY)
        progress_end(); /* from here on the terminal is the workload's */
    else if (frame->type == STREAM_STDOUT)
        progress_add(frame->body.len);
    switch (frame->type) {
    case STREAM_STARTED:
        if (!session_take_started(session->end, frame->body, err))
            return false;
        begin_relay(session);
        return true;
    case STREAM_STDOUT:
    case STREAM_STDERR:
    case STREAM_TERMINAL:
        pass_output(session, frame->type - STREAM_STDOUT, frame->body);
        return true;
    case STREAM_PENDING:
        alert_hear(&session->alert, frame->body);
        return true;
    case STREAM_INPUT_ACK:
        if (cursor_u32(&frame->body, &count)) {
            session->input.unacknowledged -= MIN(count, session->input.unacknowledged);
            progress_add(count);
        }
        return true;
    case STREAM_STOPPED:
        session_follow_stop(session);
        return true;
    case STREAM_KEYS_WANTED:
        session->keys_wanted =
            session->plan->terminal >= 0 && session->plan->input != INPUT_TERMINAL;
        return true;
    case STREAM_EXIT:
        return session_take_exit(session->end, frame->body, err);
    default:
        return true; /* from a newer supervisor */
    }
}

static bool take_frames(struct session *session, struct error *err)
{
    for (struct frame frame; !session->end->exit && wire_next(&session->wire, &frame);) {
        bool taken = take_frame(session, &frame, err);
        frame_close(&frame);
        if (!taken)
            return false;
    }
    return session->end->exit || !session->wire.broken || session_stream_lost(err);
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
        if (session->kind != SESSION_ATTACH)
            session_send_numbers(session, STREAM_CLOSE_OUTPUT, (uint32_t[]){ STREAM_STDOUT + i },
                                 1);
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
    progress_draw();
    if (poll(waits, WAITS, timeout_ms < 0 ? progress_timeout() : timeout_ms) < 0) {
        session->wire.broken = errno != EINTR;
        return;
    }

    for (size_t i = 0; i < OUTPUTS; i++) {
        if (waits[i].revents & ~POLLOUT)
            output_abandon(&session->outputs[i]);
        else if (waits[i].revents)
            output_flush(&session->outputs[i]);
    }
    if (waits[ON_SIGNALS].revents) /* first and alone: it may say that the terminal is not ours */
        session_forward_signal(session);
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

/* The process was told that these reads and writes went well, so we must say otherwise. */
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
    if (end->status == 128 + SIGINT && !session_caller_shut_out(session, SIGINT)) {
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
    sigset_t watched = session_forwarded_signals(), held = watched;
    sigaddset(&held, SIGPIPE); /* for these two, the write's error says it all */
    sigaddset(&held, SIGXFSZ);

    struct call upgrade = *call;
    upgrade.upgrade = true;
    upgrade.pass_stdin = session->plan->input == INPUT_PASSED;
    upgrade.hold = &held;
    upgrade.unheld = &session->unheld;
    if (!call_open(&upgrade, &session->wire, err))
        return false;
    session->signals = host_signals(&watched);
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
    for (size_t i = 0; i < OUTPUTS; i++)
        session.filtered[i] = terminal_needs_filter(session.outputs[i].fd);
    *ret = (struct session_end){ .status = EXIT_CORDON, .failed = true };
    if (open_stream(&session, &call, err)) {
        ret->failed = !relay(&session, err) || ret->failed;
        finish(&session, err);
    }
    progress_end();
    for (size_t i = 0; i < OUTPUTS; i++)
        filter_free(&session.filters[i]);
    json_decref(session.alert.news);
    close_fd(&session.signals);
    wire_close(&session.wire);
}
