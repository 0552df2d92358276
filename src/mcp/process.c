#include "mcp/process.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/host.h"
#include "base/stream.h"
#include "mcp/access.h"

enum {
    INPUT_FRAME = 64 << 10,
    SINK_ROOM = 256 << 10,
    LAST_PATIENCE_MS = 2000, /* one that a person has frozen does not end */
};

static int cancellation = -1;

void process_defer_cancellation(void)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    close_fd(&cancellation);
    cancellation = host_signals(&term);
    if (cancellation >= 0)
        sigprocmask(SIG_BLOCK, &term, NULL);
}

static void take_frame(struct process *process, struct frame *frame)
{
    struct error malformed;
    uint32_t count;
    if (frame->type == STREAM_STDOUT && process->sink) {
        buf_add(process->sink, frame->body.data, frame->body.len);
    } else if (frame->type == STREAM_STDOUT || frame->type == STREAM_STDERR) {
        excerpt_add(frame->type == STREAM_STDOUT ? &process->out : &process->err, frame->body);
    } else if (frame->type == STREAM_INPUT_ACK && cursor_u32(&frame->body, &count)) {
        process->unacknowledged -= MIN(count, process->unacknowledged);
    } else if (frame->type == STREAM_PENDING) {
        scoped_json json_t *news = json_parse(frame->body, &malformed);
        process->pending = json_get_integer(news, "pending");
    } else if (frame->type == STREAM_EXIT) {
        process->exit = json_parse(frame->body, &malformed);
    }
}

static bool take_frames(struct process *process, struct error *err)
{
    for (struct frame frame; !process->exit && wire_next(&process->wire, &frame);) {
        take_frame(process, &frame);
        frame_close(&frame);
    }
    if (process->exit || !process->wire.broken)
        return true;
    error_set(err, "stream_lost", "the sandbox's stream ended before its process did");
    return fail_hint(err, "list_sandboxes shows what became of it");
}

bool process_start(struct process *process, const char *sandbox, const char *action,
                   json_t *request, struct error *err)
{
    mode_t mask = umask(0);
    umask(mask);
    json_object_set_new(request, "umask", json_integer(mask));
    process_defer_cancellation();
    struct call call =
        access_call((struct call){ "POST", sandbox, action, request, .upgrade = true });
    if (call_open(&call, &process->wire, err))
        return take_frames(process, err);
    process->wire.broken = true;
    return false;
}

static void send_input(struct process *process)
{
    struct buf *input = &process->input;
    while (input->len > 0 && process->unacknowledged + INPUT_FRAME <= STREAM_INPUT_WINDOW) {
        struct cursor part = { input->data, MIN(input->len, INPUT_FRAME) };
        wire_queue(&process->wire, STREAM_INPUT, part, NULL, 0);
        process->unacknowledged += (uint32_t)part.len;
        buf_consume(input, part.len);
    }
    if (input->len == 0 && !process->input_goes_on && !process->input_ended) {
        wire_queue(&process->wire, STREAM_INPUT_END, NO_BODY, NULL, 0);
        process->input_ended = true;
    }
    wire_flush(&process->wire);
}

static struct pollfd next_wait(const struct process *process)
{
    if (!process || process->exit)
        return (struct pollfd){ -1 };
    bool room = !process->sink || process->sink->len < SINK_ROOM;
    short events = (short)((room ? POLLIN : 0) | (process->wire.out.len > 0 ? POLLOUT : 0));
    return (struct pollfd){ events ? process->wire.fd : -1, events };
}

static bool step(struct process *const pair[2], int cancelled, int64_t deadline, struct error *err)
{
    for (size_t i = 0; i < 2; i++)
        if (pair[i] && !pair[i]->exit)
            send_input(pair[i]);
    struct pollfd waits[] = { next_wait(pair[0]), next_wait(pair[1]), { cancelled, POLLIN } };
    int64_t left = deadline - clock_ms(CLOCK_MONOTONIC);
    if (deadline && left <= 0) {
        error_set(err, PROCESS_TIMED_OUT, "the sandbox has not finished in time");
        return fail_hint(err, "list_approvals shows whether it waits for a person");
    }
    if (poll(waits, ARRAY_LEN(waits), deadline ? (int)left : -1) < 0 && errno != EINTR)
        return fail_errno(err, "stream_lost", "cannot wait for the sandbox");
    if (waits[2].revents)
        return fail(err, "cancelled", "the call was cancelled");
    for (size_t i = 0; i < 2; i++) {
        if (!pair[i] || !(waits[i].revents & ~POLLOUT))
            continue;
        wire_fill(&pair[i]->wire);
        if (!take_frames(pair[i], err))
            return false;
    }
    return true;
}

bool process_step(struct process *process, struct process *other, int64_t deadline,
                  struct error *err)
{
    return step((struct process *[]){ process, other }, cancellation, deadline, err);
}

static bool is_running(const struct process *process)
{
    return process->wire.fd >= 0 && !process->wire.broken && !process->exit;
}

void process_end_input(struct process *process)
{
    struct error unheard;
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + LAST_PATIENCE_MS;
    buf_free(&process->input);
    process->input_goes_on = false;
    process->sink = NULL;
    while (is_running(process) &&
           step((struct process *[]){ process, NULL }, -1, deadline, &unheard))
        continue;
}

/* To hang up would only send SIGHUP, which a process can ignore. */
void process_kill(struct process *process)
{
    if (!is_running(process))
        return;
    frame_put_header(&process->wire.out, STREAM_SIGNAL, 2 * sizeof(uint32_t), 0);
    buf_put_u32(&process->wire.out, SIGKILL);
    buf_put_u32(&process->wire.out, true);
    process_end_input(process);
    process->wire.broken = true;
}

bool process_check(const struct process *process, const char *code, struct error *err)
{
    const json_t *fault = json_object_get(process->exit, "error");
    json_int_t status = json_get_integer(process->exit, "code");
    if (fault) {
        json_to_error(fault, err);
        return false;
    }
    if (!code || status == 0)
        return true;
    const char *said = process->err.head.data ?: "";
    if (said[0])
        error_set(err, code, "%.*s", (int)strcspn(said, "\n"), said);
    else
        error_set(err, code, "it ended with status %lld", status);
    return fail_hint(err, "check the path; get_policy shows what a sandbox may read and write");
}

void process_free(struct process *process)
{
    process_kill(process);
    wire_close(&process->wire);
    buf_free(&process->input);
    excerpt_free(&process->out);
    excerpt_free(&process->err);
    json_decref(process->exit);
}
