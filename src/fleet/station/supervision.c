/* The supervisor and its bridge, started and spoken to as a node would. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/helper.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/rendezvous.h"
#include "bridge/bridge.h"
#include "bridge/porter.h"
#include "fleet/station/station.h"
#include "sandbox/messages.h"

#define CONTROL "control.sock"

enum {
    REMOVAL_GRACE_MS = 5000,
    MAX_BACKLOG_BEFORE_FRAME = 8 << 20,
};

/* The supervisor's frames */

static bool on_frame(void *owner, struct frame *frame)
{
    struct station *station = owner;
    if (frame->type == SUPERVISOR_ENDED && station->end.len == 0) {
        buf_add(&station->end, frame->body.data, frame->body.len);
        event_active(station->turn, EV_TIMEOUT, 0);
    } else if (frame->type != SUPERVISOR_ENDED && station->current) {
        visit_mirror(station->current, MAX_BACKLOG_BEFORE_FRAME);
        carrier_send(&station->current->carrier, frame);
    }
    return true;
}

static void on_closed(void *station)
{
    link_free(move_ptr(&((struct station *)station)->supervisor));
}

static void join(struct station *station, int fd)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    station->supervisor = link_new(station->loop, fd, &handlers, station);
}

void supervision_rejoin(struct station *station)
{
    scoped_free char *path = path_join(station->path, CONTROL);
    int fd = rendezvous_call(path, 0);
    if (fd < 0)
        return;
    join(station, fd);
    link_send_secret(station->supervisor, SUPERVISOR_PROVE,
                     (struct cursor){ (char *)station->proof, PROOF_SIZE });
}

void supervision_stop(struct station *station)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, REMOVAL_GRACE_MS);
    buf_put_string(&body, "removed");
    if (!station->supervisor && station->loaded)
        supervision_rejoin(station);
    if (station->supervisor)
        link_send(station->supervisor, SUPERVISOR_STOP, buf_view(&body), NULL, 0);
}

/* Its files */

static void read_anew(int file, struct buf *ret)
{
    if (file >= 0 && lseek(file, 0, SEEK_SET) == 0)
        (void)!file_read_fd(file, WIRE_MAX_BODY, ret);
}

void supervision_look(struct station *station)
{
    struct error unfinished;
    scoped_buf struct buf end = { 0 }, setup = { 0 };
    if (station->end.len == 0 && !station->supervisor)
        read_anew(station->end_file, &end);
    scoped_json json_t *whole = end.len > 0 ? json_parse(buf_view(&end), &unfinished) : NULL;
    if (whole)
        buf_add(&station->end, end.data, end.len);

    if (station->current)
        read_anew(station->setup_file, &setup);
    if (setup.len == 0 || cursor_equal(buf_view(&setup), buf_view(&station->setup)))
        return;
    station->setup.len = 0;
    buf_add(&station->setup, setup.data, setup.len);
    carrier_say(&station->current->carrier, LINK_SETUP, buf_view(&setup));
}

/* Makes a file to read here, and gives the supervisor's descriptor, with an offset of its own. */
static int share(const struct station *station, const char *name, int flags, int *ret_ours)
{
    *ret_ours = station_create(station, name, O_RDWR);
    return *ret_ours < 0 ? -1 : openat(station->dir, name, flags | O_CLOEXEC);
}

bool supervision_take_setup(struct station *station, struct cursor record)
{
    if (station->setup_file >= 0)
        return false;
    buf_add(&station->setup, record.data, record.len);
    return true;
}

static bool add_setup_file(struct station *station, struct frame *frame)
{
    frame->fds[0] = share(station, "setup", O_RDWR, &station->setup_file);
    return frame->fds[0] >= 0 &&
           file_write_fd(station->setup_file, station->setup.data, station->setup.len);
}

static bool add_files(struct station *station, struct frame *frame)
{
    struct mirror_files *ours = &station->files;
    struct visit *visit = station->current;
    scoped_free char *control = path_join(station->path, CONTROL);
    if (station->loaded || !visit->has_marks || frame->body.len < PROOF_SIZE)
        return false;
    memcpy(station->proof, frame->body.data + frame->body.len - PROOF_SIZE, PROOF_SIZE);
    int *fds = frame->fds;
    fds[LOAD_AUDIT] = share(station, "audit.jsonl", O_RDWR | O_APPEND, &ours->audit[0]);
    fds[LOAD_AUDIT_SECOND] = share(station, "audit.2.jsonl", O_RDWR | O_APPEND, &ours->audit[1]);
    fds[LOAD_OUTPUT] = share(station, "output", O_RDWR, &ours->output);
    fds[LOAD_END] = share(station, "end.json", O_WRONLY, &station->end_file);
    fds[LOAD_CONTROL] = rendezvous_listen(control, 0600);
    for (size_t i = 0; i < LOAD_FDS; i++)
        if (fds[i] < 0)
            return false;
    visit->mirror.files = *ours;
    return station->loaded = mirror_seed(&visit->mirror);
}

static bool relay_note(struct station *station, struct cursor body)
{
    uint32_t series, number;
    if (!cursor_u32(&body, &series) || !cursor_u32(&body, &number))
        return false;
    if (station->supervisor && (series != station->note_series || number > station->last_note)) {
        link_send(station->supervisor, SUPERVISOR_AUDIT, body, NULL, 0);
        station->note_series = series;
        station->last_note = number;
    }
    return true;
}

bool supervision_relay(struct station *station, struct frame *frame)
{
    if (frame->type == ENVOY_NOTE)
        return relay_note(station, frame->body);
    if ((frame->type == SUPERVISOR_LOAD && !add_files(station, frame)) ||
        (frame->type == SUPERVISOR_SETUP && !add_setup_file(station, frame)))
        return false;
    if (station->supervisor)
        carrier_deliver(station->supervisor, frame);
    return true;
}

/* The bridge */

static bool on_bridge_frame(void *owner, struct frame *frame)
{
    const struct station *station = owner;
    if (frame->type == BRIDGE_ATTACHED && station->current)
        carrier_say(&station->current->carrier, LINK_ATTACHED, frame->body);
    return true;
}

static void on_bridge_closed(void *station)
{
    link_free(move_ptr(&((struct station *)station)->bridge));
}

/* Starting both */

static void on_supervisor_gone(evutil_socket_t fd, short what, void *arg)
{
    struct station *station = arg;
    close(fd);
    station->supervisor_gone = true;
    visits_advance(station);
}

/* It is forked from a template, which leaves at once. Both hold `alive`. */
static bool start_supervisor(struct station *station, struct place *place, struct error *err)
{
    int node[2], template[2], alive[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, node) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, template) < 0 ||
        pipe2(alive, O_CLOEXEC) < 0)
        return fail_errno(err, "sandbox_failed", "cannot make the wires to a supervisor");
    scoped(wire_close) struct wire wire = { .fd = template[0] };
    scoped_fd int theirs = template[1], held = alive[1];
    int fds[FORK_FDS] = {
        [FORK_NODE] = node[1], [FORK_INIT] = place->link, [FORK_LIFELINE] = place->lifeline
    };
    wire_queue(&wire, TEMPLATE_FORK, NO_BODY, fds, FORK_FDS);
    if (helper_start((char *[]){ "cordon-supervisor", NULL }, (int[]){ theirs, held }, 2, false,
                     err) < 0)
        return false;
    wire_drain(&wire);
    event_base_once(station->loop, alive[0], EV_READ, on_supervisor_gone, station, NULL);
    join(station, node[0]);
    link_send(station->supervisor, SUPERVISOR_LOOPBACK, NO_BODY, NULL, 0);
    return true;
}

bool supervision_launch(struct station *station, const struct packet *packet, struct error *err)
{
    static const struct link_handlers handlers = { on_bridge_frame, on_bridge_closed };
    struct place place;
    scoped_fd int ended = -1;
    int porter[1 + CARGO_COUNT];
    station->launched = true;
    size_t count = cargo_open(station, packet, porter);
    if (count == 0)
        return fail_errno(err, "sandbox_failed", "the station cannot take the project");
    int bridge = bridge_start_far(packet->body, porter, count, &place, &ended, err);
    while (count > 0)
        close_fd(&porter[--count]);
    if (bridge < 0)
        return false;
    station->bridge = link_new(station->loop, bridge, &handlers, station);
    station_give_outpost(station);
    return start_supervisor(station, &place, err);
}
