/* What a stream says of its process's start and end, and the session that waits only for that. */
#include "base/file.h"
#include "base/stream.h"
#include "base/tty/progress.h"
#include "cli/report.h"
#include "cli/session_state.h"
#include "cli/terminal.h"

bool session_take_started(struct session_end *end, struct cursor body, struct error *err)
{
    json_decref(end->started);
    end->started = json_parse(body, err);
    report_notices(json_object_get(end->started, "notices"));
    return end->started != NULL;
}

bool session_take_exit(struct session_end *end, struct cursor body, struct error *err)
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

bool session_stream_lost(struct error *err)
{
    error_set(err, "stream_lost", "the connection to the sandbox ended before the command did");
    return fail_hint(err, "`cordon ps -a` shows what became of it");
}

static void show_setup(struct filter *filter, struct cursor output)
{
    scoped_buf struct buf passed = { 0 };
    if (terminal_needs_filter(STDERR_FILENO)) {
        filter_feed(filter, output, &passed);
        output = buf_view(&passed);
    }
    (void)!file_write_fd(STDERR_FILENO, output.data, output.len);
}

static bool wait_past_setup(struct wire *wire, struct frame *ret)
{
    scoped(filter_free) struct filter filter = { 0 };
    if (wire->in.len == 0)
        progress_await(wire->fd, NULL);
    progress_end();
    for (bool asked = false; wire_wait(wire, ret); asked |= ret->type == STREAM_PENDING) {
        if (ret->type == STREAM_STARTED || ret->type == STREAM_EXIT)
            return true;
        if (ret->type == STREAM_STDERR)
            show_setup(&filter, ret->body);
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
        session_stream_lost(err);
    else if (frame.type == STREAM_EXIT)
        session_take_exit(ret, frame.body, err);
    else if (session_take_started(ret, frame.body, err))
        *ret = (struct session_end){ .detached = true, .started = ret->started };
}

void session_end_free(struct session_end *end)
{
    json_decref(end->started);
    json_decref(end->exit);
}
