/* The envoy's life. One that leaves without SUPERVISOR_ENDED has lost its link, and the node makes
 * another. One that outlives its node carries the streams that are open, until they close. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/stream.h"
#include "base/text.h"
#include "bridge/bridge.h"
#include "fleet/envoy/envoy.h"
#include "sandbox/messages.h"
#include "sandbox/privilege.h"

enum {
    MAX_NODE_BACKLOG = 64 << 10,
};

/* Ending */

/* The place is destroyed once the link has ended. Only a slow reader here can put that off. */
static void on_farewell_overdue(evutil_socket_t fd, short what, void *arg)
{
    struct envoy *envoy = arg;
    if (!channels_writing(envoy->carrier.mux))
        mux_hang_up(envoy->carrier.mux);
    envoy_on_turned(envoy);
}

void envoy_report_end(struct envoy *envoy, struct cursor end)
{
    scoped_fd int file = move_fd(&envoy->end_file);
    if (envoy->ended || envoy->resigned)
        return;
    envoy->ended = true;
    doors_close(envoy);
    loop_after(loop_event(envoy->loop, -1, EV_PERSIST, on_farewell_overdue, envoy),
               LINK_FAREWELL_MS);
    (void)!file_write_fd(file, end.data, end.len);
    if (envoy->node)
        link_send(envoy->node, SUPERVISOR_ENDED, end, NULL, 0);
}

/* The node sends it with the launch, whatever the driver does. */
static void await_first_client(struct envoy *envoy)
{
    while (envoy->node && !envoy->first_client &&
           poll(&(struct pollfd){ ENVOY_FD_SUPERVISOR, POLLIN }, 1, -1) > 0)
        link_poll(envoy->node);
}

/* No station has said a word to it. */
static void refuse_first_client(struct envoy *envoy, struct cursor outcome)
{
    scoped_buf struct buf words = { 0 };
    scoped_fd int client = channel_reclaim(envoy->carrier.mux, envoy->first_client, &words);
    buf_add_text(&words, STREAM_ACCEPTED);
    frame_put_header(&words, STREAM_EXIT, outcome.len, 0);
    buf_add(&words, outcome.data, outcome.len);
    (void)!file_write_fd(client, words.data, words.len);
}

void envoy_report_failure(struct envoy *envoy, const char *reason, const struct error *err)
{
    scoped_buf struct buf text = { 0 };
    scoped_json json_t *end =
        json_pack("{s:s, s:i, s:I, s:o}", "reason", reason, "code", EXIT_CORDON, "time",
                  (json_int_t)clock_ms(CLOCK_REALTIME), "error", json_from_error(err));
    json_write(&text, end);
    if (envoy->launches && !envoy->linked)
        await_first_client(envoy);
    envoy_report_end(envoy, buf_view(&text));
    if (!envoy->linked)
        refuse_first_client(envoy, buf_view(&text));
}

static void give_up(struct envoy *envoy, const struct error *err)
{
    envoy_report_failure(envoy, "failed", err);
    mux_hang_up(envoy->carrier.mux);
}

/* After every event. What the station says is taken no faster than it and the node read. */
void envoy_on_turned(void *owner)
{
    struct envoy *envoy = owner;
    struct mux *mux = envoy->carrier.mux;
    size_t backlog = envoy->node ? link_backlog(envoy->node) : 0;
    mux_pause(mux, backlog > MAX_NODE_BACKLOG || (envoy->linked && mux_jammed(mux)));
    if (!mux->ended || (backlog > 0 && envoy->ended))
        return;
    doors_close(envoy);
    link_free(move_ptr(&envoy->node));
    close_fd(&envoy->alive);
    if (!channels_writing(mux))
        _exit(EXIT_SUCCESS);
}

/* A sandbox that runs may be reached by the next stream. One that is being launched is lost. */
static void blame_driver(struct envoy *envoy, const char *code, const char *message)
{
    struct error err;
    error_set(&err, code, "%s", message);
    error_set_hint(&err, "node.log, in Cordon's state directory, has what the driver wrote");
    if (envoy->launches || envoy->linked)
        give_up(envoy, &err);
    else
        mux_hang_up(envoy->carrier.mux);
}

static void on_stream_ended(void *owner, bool nonsense)
{
    struct envoy *envoy = owner;
    if (!envoy->linked)
        blame_driver(envoy, "driver_failed",
                     nonsense ? "the driver's stream leads to no station of this version"
                              : "the driver's stream closed before a station spoke");
    else if (nonsense)
        blame_driver(envoy, "driver_failed", "the station broke the rules of the link");
}

/* The station */

static bool on_packet(void *owner, const struct packet *packet)
{
    struct envoy *envoy = owner;
    if (envoy->linked) {
        bool sensible = relay_from_station(envoy, packet);
        if (envoy->node && link_backlog(envoy->node) > MAX_NODE_BACKLOG)
            mux_pause(envoy->carrier.mux, true);
        return sensible;
    }
    envoy->linked = packet->type == LINK_HELLO && cursor_is(packet->body, LINK_GREETING);
    if (envoy->linked && envoy->node) {
        link_send(envoy->node, ENVOY_LINKED, NO_BODY, NULL, 0);
        link_pause(envoy->node, false);
    }
    return envoy->linked;
}

/* The node */

static void on_node_closed(void *owner)
{
    struct envoy *envoy = owner;
    link_free(move_ptr(&envoy->node));
    if (!envoy->ended) {
        envoy->resigned = true;
        doors_close(envoy);
        carrier_say(&envoy->carrier, LINK_RESIGN, NO_BODY);
        close_fd(&envoy->changes);
        close_fd(&envoy->alive);
    }
    envoy_on_turned(envoy);
}

static bool on_maker_frame(void *owner, struct frame *frame)
{
    struct envoy *envoy = owner;
    struct error err;
    int *fds = frame->fds;
    if (envoy->connected || envoy->carrier.mux->ended)
        return false;
    if (frame->type == BRIDGE_REFUSE && cursor_error(&frame->body, &err)) {
        give_up(envoy, &err);
        return false;
    }
    int out = frame->type == BRIDGE_STREAM ? fcntl(fds[RESUME_STREAM], F_DUPFD_CLOEXEC, 0) : -1;
    if (out < 0)
        return false;
    if (!envoy->launches)
        relay_begin_mirror(envoy, (int *[]){ &fds[RESUME_AUDIT], &fds[RESUME_AUDIT_SECOND],
                                             &fds[RESUME_OUTPUT], &fds[RESUME_END] });
    envoy->connected = true;
    carrier_connect(&envoy->carrier, move_fd(&fds[RESUME_STREAM]), out);
    return true;
}

static void on_maker_closed(void *owner)
{
    struct envoy *envoy = owner;
    link_free(move_ptr(&envoy->maker));
    if (!(envoy->launches ? envoy->connected : envoy->linked) && !envoy->carrier.mux->ended)
        blame_driver(envoy, "node_lost", "the node left before the sandbox had a place");
    envoy_on_turned(envoy);
}

/* Beginning */

static bool begin(struct envoy *envoy, char *project, char *store, struct error *err)
{
    scoped_fd int file = ENVOY_FD_ORDER;
    scoped_buf struct buf order = { 0 };
    if (!file_read_fd(file, WIRE_MAX_BODY, &order))
        return fail_errno(err, "sandbox_failed", "the envoy cannot read its order");
    envoy->launches = order.len > 0;
    struct packet launch = { LINK_LAUNCH, .body = buf_view(&order) };
    carrier_say(&envoy->carrier, LINK_HELLO, (struct cursor)CURSOR_OF(LINK_GREETING));
    /* The ports come last, since a later envoy must be able to take them without privilege. */
    if (!shipping_begin(envoy, project, store, envoy->launches ? &launch : NULL, err) ||
        !confine_envoy(err) || (envoy->launches && !doors_reserve(envoy, err)))
        return false;
    if (envoy->launches)
        mux_send(envoy->carrier.mux, &launch);
    return true;
}

int main(int argc, char **argv)
{
    static const struct mux_handlers stream = { on_packet, on_stream_ended, envoy_on_turned };
    static const struct link_handlers maker = { on_maker_frame, on_maker_closed };
    static const struct link_handlers node = { relay_from_node, on_node_closed, envoy_on_turned };
    static struct envoy envoy = {
        .alive = ENVOY_FD_ALIVE, .end_file = -1, .setup_file = -1, .changes = -1
    };
    uint64_t budget, port;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    privilege_raise_limits();
    for (; argc > 1 && text_to_number(text_after(argv[1], "-p") ?: "", UINT16_MAX, &port);
         argc--, argv++)
        doors_add(&envoy, (uint16_t)port);
    if (argc < 3 || !text_to_number(argv[1], INT64_MAX, &budget) ||
        !(envoy.loop = event_base_new()))
        return EXIT_FAILURE;
    envoy.copy.audit_budget = (off_t)budget;
    carrier_open(&envoy.carrier, envoy.loop, MUX_BRIDGE, &stream, &envoy);
    envoy.maker = link_new(envoy.loop, ENVOY_FD_NODE, &maker, &envoy);
    envoy.node = link_new(envoy.loop, ENVOY_FD_SUPERVISOR, &node, &envoy);
    link_pause(envoy.node,
               true); /* until a station is there: what waits can go to the next envoy */

    struct error err;
    if (!begin(&envoy, argv[2], argv[3], &err))
        give_up(&envoy, &err);
    envoy_on_turned(&envoy);
    event_base_dispatch(envoy.loop);
    _exit(EXIT_FAILURE);
}
