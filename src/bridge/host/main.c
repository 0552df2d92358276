/* The bridge's life: it is given a stream, sends the order, carries the conversation, and sees the
 * outpost off. Whatever goes wrong reaches the supervisor as init's failure. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/file.h"
#include "base/loop.h"
#include "bridge/bridge.h"
#include "bridge/hearsay.h"
#include "bridge/host/host.h"
#include "sandbox/privilege.h"

enum {
    GREETING_MS = 120000, /* a guest may still be booting */
    FAREWELL_MS = 10000,
    RETURN_MS = 120000, /* in place of that, while the project's changes are on their way */
    MAX_SUPERVISOR_BACKLOG = 64 << 10,
    MAX_ATTACHED = 16 << 10,
};

#define SEE_LOG "node.log, in Cordon's state directory, has what the driver and its place wrote"

void bridge_tell(const struct bridge *bridge, enum init_frame type, struct cursor body,
                 const int *fds, size_t count)
{
    if (bridge->supervisor)
        link_send(bridge->supervisor, type, body, fds, count);
    for (size_t i = 0; !bridge->supervisor && i < count; i++)
        close(fds[i]);
}

/* Ending */

static void hang_up(struct bridge *bridge)
{
    mux_hang_up(bridge->mux);
    loop_after(bridge->deadline, FAREWELL_MS);
}

static void fail_sandbox(struct bridge *bridge, const struct error *err)
{
    scoped_buf struct buf body = { 0 };
    buf_put_error(&body, err);
    processes_conclude(bridge);
    bridge_tell(bridge, INIT_FAILED, buf_view(&body), NULL, 0);
    hang_up(bridge);
}

static void blame_driver(struct bridge *bridge, const char *code, const char *message)
{
    struct error err;
    error_set(&err, code, "%s", message);
    error_set_hint(&err, SEE_LOG);
    fail_sandbox(bridge, &err);
}

/* After every event. What the outpost says is taken no faster than it and the supervisor read. */
static void on_turned(void *owner)
{
    struct bridge *bridge = owner;
    size_t backlog = bridge->supervisor ? link_backlog(bridge->supervisor) : 0;
    mux_pause(bridge->mux, backlog > MAX_SUPERVISOR_BACKLOG || mux_jammed(bridge->mux));
    if (!bridge->mux->ended || (bridge->changes_due && !bridge->overdue))
        return;
    close_fd(&bridge->alive);
    if (bridge->overdue || (backlog == 0 && !channels_writing(bridge->mux)))
        _exit(EXIT_SUCCESS);
}

static void on_stream_ended(void *owner, bool nonsense)
{
    struct bridge *bridge = owner;
    const char *what;
    if (!bridge->mux->greeted)
        what = nonsense ? "the driver's stream leads to no outpost of this version"
                        : "the driver's stream closed before an outpost spoke";
    else if (nonsense)
        what = "the outpost broke the rules of the stream";
    else if (bridge->changes_due && bridge->attached)
        what = "the sandbox's place has gone, with what was changed in the project";
    else
        what = "the sandbox's place has gone";
    blame_driver(bridge, "driver_failed", what);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct bridge *bridge = arg;
    bridge->overdue = bridge->mux->ended;
    if (bridge->leaving)
        hang_up(bridge);
    else if (!bridge->mux->greeted)
        blame_driver(bridge, "driver_timeout", "no outpost spoke on the driver's stream in time");
    on_turned(bridge);
}

/* The outpost answers once nothing is left, which is what the node waits for. */
static void on_lifeline_cut(evutil_socket_t fd, short what, void *arg)
{
    struct bridge *bridge = arg;
    bridge->leaving = true;
    mux_send(bridge->mux, &(struct packet){ PACKET_LEAVE });
    loop_after(bridge->deadline, bridge->changes_due ? RETURN_MS : FAREWELL_MS);
    if (!bridge->attached)
        hang_up(bridge);
    on_turned(bridge);
}

/* Whoever hears of the end then finds the changes in the store. */
void bridge_on_porter_done(struct bridge *bridge, const struct error *failure)
{
    if (failure)
        fail_sandbox(bridge, failure);
    else if (bridge->last_exit.len > 0)
        bridge_tell(bridge, INIT_EXITED, buf_view(&bridge->last_exit), NULL, 0);
    if (bridge->place_gone)
        hang_up(bridge);
    on_turned(bridge);
}

/* The outpost */

/* Only now is the supervisor heard, so nothing starts in a place that has another policy. */
static bool on_attached(struct bridge *bridge, const struct packet *packet)
{
    struct error err;
    if (bridge->attached || packet->body.len > MAX_ATTACHED)
        return false;
    scoped_json json_t *said = json_parse(packet->body, &err);
    if (!json_is_object(json_object_get(said, "protections")))
        return false;
    if (!json_member_is(said, "digest", bridge->digest)) {
        blame_driver(bridge, "policy_mismatch", "the outpost has built for another policy");
        return true;
    }
    bridge->attached = true;
    if (bridge->node)
        link_send_json(bridge->node, BRIDGE_ATTACHED, said, NULL, 0);
    if (bridge->supervisor)
        link_pause(bridge->supervisor, false);
    return true;
}

static bool on_init_packet(struct bridge *bridge, const struct packet *packet)
{
    enum init_frame type = packet->type - PACKET_INIT;
    if (!hearsay_is_well_formed(packet) || (!bridge->attached && type != INIT_FAILED))
        return false;
    switch (type) {
    case INIT_READY:
        return loopback_on_ready(bridge, packet);
    case INIT_JOINED:
    case INIT_DIALLED:
        return loopback_on_connection(bridge, packet);
    case INIT_STARTED:
    case INIT_NOT_STARTED:
    case INIT_STOPPED:
    case INIT_EXITED:
    case INIT_TERMINAL:
        return processes_hear(bridge, packet);
    case INIT_PORTS: /* the supervisor passes it on to the node */
        if (bridge->ports_asked-- == 0)
            return false;
        break;
    case INIT_FAILED:
        processes_conclude(bridge);
        break;
    default:
        break;
    }
    bridge_tell(bridge, type, packet->body, NULL, 0);
    return true;
}

static bool on_packet(void *owner, const struct packet *packet)
{
    struct bridge *bridge = owner;
    bool sensible = false;
    if (packet->type >= PACKET_INIT) {
        sensible = on_init_packet(bridge, packet);
    } else if (packet->type == PACKET_DNS || packet->type == PACKET_DNS_STREAM) {
        sensible = loopback_on_dns(bridge, packet);
    } else if (packet->type == PACKET_ATTACHED) {
        sensible = on_attached(bridge, packet);
    } else if (packet->type == PACKET_GONE && bridge->leaving) {
        sensible = bridge->place_gone = true;
        if (!bridge->changes_due)
            hang_up(bridge);
    }
    if (bridge->supervisor && link_backlog(bridge->supervisor) > MAX_SUPERVISOR_BACKLOG)
        mux_pause(bridge->mux, true);
    return sensible;
}

/* The supervisor and the node */

static bool on_supervisor_frame(void *owner, struct frame *frame)
{
    struct bridge *bridge = owner;
    if (frame->type == INIT_SPAWN)
        return processes_spawn(bridge, frame);
    bridge->ports_asked += frame->type == INIT_LIST_PORTS;
    mux_send(bridge->mux, &(struct packet){ PACKET_INIT + frame->type, .body = frame->body });
    return true;
}

static void on_supervisor_closed(void *owner)
{
    link_free(move_ptr(&((struct bridge *)owner)->supervisor));
    on_turned(owner);
}

static bool on_node_frame(void *owner, struct frame *frame)
{
    struct bridge *bridge = owner;
    struct error err;
    if (bridge->connected || bridge->mux->ended)
        return false;
    if (frame->type == BRIDGE_REFUSE && cursor_error(&frame->body, &err)) {
        fail_sandbox(bridge, &err);
        return false;
    }
    int out = frame->type == BRIDGE_STREAM ? fcntl(frame->fds[0], F_DUPFD_CLOEXEC, 0) : -1;
    if (out < 0)
        return false;
    bridge->connected = true;
    mux_connect(bridge->mux, move_fd(&frame->fds[0]), out);
    loop_after(bridge->deadline, GREETING_MS);
    return true;
}

static void on_node_closed(void *owner)
{
    struct bridge *bridge = owner;
    link_free(move_ptr(&bridge->node));
    if (!bridge->connected && !bridge->mux->ended)
        blame_driver(bridge, "node_lost", "the node left before the sandbox had a place");
    on_turned(bridge);
}

/* Beginning */

static bool send_order(struct bridge *bridge, char **argv, struct error *err)
{
    scoped_fd int file = BRIDGE_FD_ORDER;
    scoped_buf struct buf text = { 0 };
    if (!file_read_fd(file, WIRE_MAX_BODY, &text))
        return fail_errno(err, "sandbox_failed", "the bridge cannot read its order");
    scoped_json json_t *order = json_parse(buf_view(&text), err);
    if (!order)
        return false;
    snprintf(bridge->digest, sizeof bridge->digest, "%s", json_get_string(order, "digest"));
    struct packet packet = { PACKET_ORDER, .body = buf_view(&text) };
    if (argv[1] && !shipping_begin(bridge, argv[1], argv[2], &packet, err))
        return false;
    mux_send(bridge->mux, &packet);
    return true;
}

int main(int argc, char **argv)
{
    static const struct mux_handlers stream = { on_packet, on_stream_ended, on_turned };
    static const struct link_handlers node = { on_node_frame, on_node_closed };
    static const struct link_handlers supervisor = { on_supervisor_frame, on_supervisor_closed,
                                                     on_turned };
    struct bridge bridge = { .alive = BRIDGE_FD_ALIVE };
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    privilege_raise_limits();
    bridge.loop = event_base_new();
    if (!bridge.loop)
        return EXIT_FAILURE;
    bridge.deadline = loop_timer(bridge.loop, on_deadline, &bridge);
    bridge.mux = mux_new(bridge.loop, MUX_BRIDGE, &stream, &bridge);
    bridge.node = link_new(bridge.loop, BRIDGE_FD_NODE, &node, &bridge);
    bridge.supervisor = link_new(bridge.loop, BRIDGE_FD_SUPERVISOR, &supervisor, &bridge);
    link_pause(bridge.supervisor, true);
    event_add(loop_event(bridge.loop, BRIDGE_FD_LIFELINE, EV_READ, on_lifeline_cut, &bridge), NULL);

    struct error err;
    if (!send_order(&bridge, argv, &err) || !confine_bridge(&err))
        fail_sandbox(&bridge, &err);
    on_turned(&bridge);
    event_base_dispatch(bridge.loop);
    _exit(EXIT_FAILURE);
}
