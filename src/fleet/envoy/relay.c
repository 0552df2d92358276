/* What passes between the node and the station. Files stay here, and the rest goes through. */
#include <stdio.h>

#include "base/file.h"
#include "bridge/bridge.h"
#include "fleet/envoy/envoy.h"
#include "fleet/hearsay.h"
#include "proxy/socket.h"
#include "record/setup_state.h"

/* From the node */

void relay_begin_mirror(struct envoy *envoy, int *const files[4])
{
    scoped_buf struct buf marks = { 0 };
    envoy->copy.files =
        (struct mirror_files){ { move_fd(files[0]), move_fd(files[1]) }, move_fd(files[2]) };
    envoy->end_file = move_fd(files[3]);
    envoy->mirrors = true;
    mirror_put_marks(&envoy->copy, &marks);
    carrier_say(&envoy->carrier, LINK_MARKS, buf_view(&marks));
}

/* Each copy of a project is set up by itself, so none waits for another's lock. It is held only to
 * show that the command runs. */
static void keep_setup(struct envoy *envoy, int file)
{
    scoped_buf struct buf record = { 0 };
    envoy->setup_file = file;
    (void)!setup_state_lock(file);
    (void)!file_read_fd(file, WIRE_MAX_BODY, &record);
    carrier_say(&envoy->carrier, LINK_SETUP, buf_view(&record));
}

bool relay_from_node(void *owner, struct frame *frame)
{
    struct envoy *envoy = owner;
    int *fds = frame->fds;
    if (frame->type == SUPERVISOR_VIGIL) /* the file is here, and the next node looks at it */
        return true;
    if (frame->type == ENVOY_LOOPBACK) {
        envoy->loopback.len = 0;
        buf_add(&envoy->loopback, frame->body.data, frame->body.len);
        return true;
    }
    if (frame->type == SUPERVISOR_LOAD) {
        relay_begin_mirror(envoy, (int *[]){ &fds[LOAD_AUDIT], &fds[LOAD_AUDIT_SECOND],
                                             &fds[LOAD_OUTPUT], &fds[LOAD_END] });
        frame_close(frame);
    } else if (frame->type == SUPERVISOR_SETUP) {
        keep_setup(envoy, move_fd(&fds[0]));
    }
    uint32_t first_channel = carrier_send(&envoy->carrier, frame);
    if (frame->type == SUPERVISOR_RUN && !envoy->first_client)
        envoy->first_client = first_channel;
    explicit_bzero((char *)frame->body.data, frame->body.len);
    return true;
}

/* From the station */

/* The station keeps what could not be stored, for the next link. */
static bool store_mirrored(struct envoy *envoy, const struct packet *packet)
{
    enum mirror_outcome outcome =
        envoy->mirrors ? mirror_store(&envoy->copy, packet) : MIRROR_NONSENSE;
    if (outcome == MIRROR_FAILED) {
        fprintf(stderr, "cordon-envoy: cannot write to an audit log: %s\n", strerror(errno));
        mux_hang_up(envoy->carrier.mux);
    }
    return outcome != MIRROR_NONSENSE;
}

/* The node kills that process if the sandbox does not end when it is condemned. */
static void acknowledge(struct envoy *envoy, struct cursor body)
{
    struct error unheard;
    scoped_json json_t *said = json_parse(body, &unheard);
    json_object_set_new(said, "pid", json_integer(getpid()));
    doors_open(envoy);
    link_send_json(envoy->node, SUPERVISOR_LOADED, said, NULL, 0);
}

/* Without its node it would hear of no revision that takes a port away. */
static bool may_dial(const struct envoy *envoy, uint16_t port)
{
    struct cursor ports = envoy->node ? buf_view(&envoy->loopback) : NO_BODY;
    for (uint32_t allowed; cursor_u32(&ports, &allowed);)
        if (allowed == port || allowed == 0)
            return true;
    return false;
}

/* A refusal does not end the link, since a connection may cross a revision. */
static bool dial(const struct envoy *envoy, const struct packet *packet)
{
    struct in6_addr address;
    uint16_t port;
    return station_read_loopback(packet->body, &address, &port) &&
           channel_accept(envoy->carrier.mux, packet->channels[0], CHANNEL_TCP,
                          may_dial(envoy, port) ? socket_dial(&address, port) : -1);
}

/* One that has resigned has kept nothing since, so the station must wait for the next. */
static void on_done(struct envoy *envoy)
{
    struct error err;
    if (envoy->resigned)
        return;
    error_set(&err, "sandbox_failed", "the sandbox's supervisor has gone without a word");
    error_set_hint(&err, "the place's own log has what cordon-station wrote");
    envoy_report_failure(envoy, "lost", &err);
    carrier_say(&envoy->carrier, LINK_DONE, NO_BODY);
}

static bool on_frame(struct envoy *envoy, const struct packet *packet)
{
    uint16_t type = packet->type - LINK_FRAME;
    if (type == SUPERVISOR_LOOPBACK)
        return dial(envoy, packet);
    if (type == SUPERVISOR_ENDED)
        envoy_report_end(envoy, packet->body);
    else if (envoy->node && type == SUPERVISOR_LOADED)
        acknowledge(envoy, packet->body);
    else if (envoy->node)
        link_send(envoy->node, type, packet->body, NULL, 0);
    return true;
}

bool relay_from_station(struct envoy *envoy, const struct packet *packet)
{
    if (!station_may_say(packet))
        return false;
    switch (packet->type) {
    case LINK_AUDIT:
    case LINK_OUTPUT:
        return envoy->resigned || store_mirrored(envoy, packet);
    case LINK_SETUP:
        if (envoy->setup_file >= 0 && !mirror_store_setup(envoy->setup_file, packet->body))
            close_fd(&envoy->setup_file);
        return true;
    case LINK_CHANGES:
        return channel_accept(envoy->carrier.mux, packet->channels[0], CHANNEL_SINK,
                              move_fd(&envoy->changes));
    case LINK_ATTACHED:
        if (envoy->maker)
            link_send(envoy->maker, BRIDGE_ATTACHED, packet->body, NULL, 0);
        link_free(move_ptr(&envoy->maker));
        return true;
    case LINK_DONE:
        on_done(envoy);
        return true;
    default:
        return packet->type >= LINK_FRAME ? on_frame(envoy, packet)
                                          : carrier_hear(&envoy->carrier, packet);
    }
}
