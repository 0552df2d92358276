/* Init's conversation with its supervisor, with a channel in place of each descriptor. */
#include "base/loop.h"
#include "bridge/outpost/outpost.h"
#include "proxy/socket.h"

enum {
    LINGER_MS = 4000, /* less than a supervisor waits for what it has had killed */
};

void outpost_say(const struct outpost *outpost, enum init_frame type, struct cursor body)
{
    mux_send(outpost->mux, &(struct packet){ PACKET_INIT + type, .body = body });
}

void outpost_fail(struct outpost *outpost, const struct error *err)
{
    scoped_buf struct buf body = { 0 };
    buf_put_error(&body, err);
    streams_conclude_all(outpost);
    link_free(move_ptr(&outpost->init));
    outpost_say(outpost, INIT_FAILED, buf_view(&body));
}

static void report_last_exit(evutil_socket_t fd, short what, void *arg)
{
    struct outpost *outpost = arg;
    outpost_say(outpost, INIT_EXITED, buf_view(&outpost->last_exit));
    buf_free(&outpost->last_exit);
    loop_drop(&outpost->patience);
}

void relay_turned(struct outpost *outpost)
{
    streams_watch_terminals(outpost);
    if (outpost->patience && !channels_reading(outpost->mux))
        report_last_exit(-1, 0, outpost);
    if (outpost->init)
        link_pause(outpost->init, mux_jammed(outpost->mux));
}

/* A supervisor stays for what the workload sent just before it ended, but only for what it can see.
 * So that crosses before the news of the end. */
static bool on_end_of_process(struct outpost *outpost, struct frame *frame)
{
    uint32_t id;
    if (!cursor_u32(&(struct cursor){ frame->body.data, frame->body.len }, &id))
        return false;
    if (!streams_conclude(outpost, id))
        return true;
    if (id != MAIN_PROCESS || frame->type != INIT_EXITED) {
        outpost_say(outpost, frame->type, frame->body);
        return true;
    }
    shipping_return(outpost);
    buf_add(&outpost->last_exit, frame->body.data, frame->body.len);
    outpost->patience = loop_timer(outpost->loop, report_last_exit, outpost);
    loop_after(outpost->patience, LINGER_MS);
    return true;
}

static bool on_program(struct outpost *outpost, struct frame *frame)
{
    const char *path;
    if (!cursor_string(&frame->body, &path))
        return false;
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, pins_check(&outpost->pins, path, frame->fds[0]));
    buf_put_string(&body, path);
    outpost_say(outpost, INIT_PINNED, buf_view(&body));
    return true;
}

static void on_connection(struct outpost *outpost, struct frame *frame)
{
    struct packet packet = { PACKET_INIT + frame->type, .body = frame->body };
    if (frame->fds[0] >= 0) {
        socket_tune_for_loopback(frame->fds[0]);
        packet.channels[packet.count++] =
            channel_open(outpost->mux, CHANNEL_TCP, move_fd(&frame->fds[0]));
    }
    mux_send(outpost->mux, &packet);
}

static bool translate(struct outpost *outpost, struct frame *frame)
{
    struct cursor in = frame->body;
    struct error err;
    uint32_t id;
    switch (frame->type) {
    case INIT_WANT_TRUST: /* a supervisor that has its policy sends that unasked */
        return true;
    case INIT_FAILED:
        if (!cursor_error(&in, &err))
            return false;
        outpost_fail(outpost, &err);
        return true;
    case INIT_STARTED:
        return streams_started(outpost, frame);
    case INIT_NOT_STARTED:
    case INIT_EXITED:
        return on_end_of_process(outpost, frame);
    case INIT_PROGRAM:
        return on_program(outpost, frame);
    case INIT_JOINED:
    case INIT_DIALLED:
        on_connection(outpost, frame);
        return true;
    case INIT_READY:
        resolver_open(outpost, move_fd(&frame->fds[0]), move_fd(&frame->fds[1]));
        break;
    case INIT_STOPPED:
        if (cursor_u32(&in, &id))
            streams_stopped(outpost, id);
        break;
    default:
        break;
    }
    outpost_say(outpost, frame->type, frame->body);
    return true;
}

/* Terminals come first: the message may raise a question, which is shown to suit their modes. */
static bool on_frame(void *outpost, struct frame *frame)
{
    streams_watch_terminals(outpost);
    bool sensible = translate(outpost, frame);
    relay_turned(outpost);
    return sensible;
}

static void on_closed(void *outpost)
{
    struct error err;
    error_set(&err, "sandbox_failed", "the sandbox's init has gone");
    outpost_fail(outpost, &err);
}

void relay_open(struct outpost *outpost, int init)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    outpost->init = link_new(outpost->loop, init, &handlers, outpost);
}

bool relay_to_init(struct outpost *outpost, const struct packet *packet)
{
    enum init_frame type = packet->type - PACKET_INIT;
    if (!outpost->init)
        return true;
    if (type == INIT_SPAWN)
        return streams_spawn(outpost, packet);
    if (type == INIT_RESIZE)
        return streams_resize(outpost, packet->body);
    link_send(outpost->init, type, packet->body, NULL, 0);
    return true;
}
