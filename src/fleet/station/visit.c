/* The station's end of its links. One is current. Another may still carry the streams of a node
 * that has gone, and is hung up on when they have closed. */
#include <openssl/crypto.h>
#include <stdio.h>

#include "base/clock.h"
#include "fleet/mesh/mesh.h"
#include "fleet/station/station.h"
#include "sandbox/messages.h"

/* Sending what is due */

bool visit_mirror(struct visit *visit, size_t max_backlog)
{
    if (!visit->station->loaded)
        return true;
    while (visit->carrier.mux->out.len <= max_backlog) {
        scoped_buf struct buf body = { 0 };
        uint16_t type = mirror_next(&visit->mirror, &body);
        if (!type)
            return true;
        carrier_say(&visit->carrier, type, buf_view(&body));
    }
    return false;
}

static void tell_end(struct visit *visit)
{
    struct error unheard;
    const struct error *failure = cargo_failure(visit->station);
    scoped_json json_t *end = json_parse(buf_view(&visit->station->end), &unheard);
    if (failure && !json_object_get(end, "error"))
        json_object_update_new(end, json_pack("{s:s, s:i, s:o}", "reason", "failed", "code",
                                              EXIT_CORDON, "error", json_from_error(failure)));
    scoped_buf struct buf text = { 0 };
    json_write(&text, end);
    carrier_say(&visit->carrier, LINK_FRAME + SUPERVISOR_ENDED, buf_view(&text));
    visit->told_end = true;
}

/* Gives whether the node has been sent all that there is so far. */
static bool catch_up(struct visit *visit)
{
    struct station *station = visit->station;
    if (station->supervisor)
        link_poll(station->supervisor);
    if (station->end.len > 0 ? !visit->told_end : station->supervisor_gone)
        supervision_look(station);
    if (!visit_mirror(visit, MUX_BUSY) || cargo_is_late(station))
        return false;
    if (station->end.len > 0 && !visit->told_end)
        tell_end(visit);
    return true;
}

/* So whoever reads a process's output, or its exit, finds that the node knows what came before. */
static void on_sending(void *owner)
{
    struct visit *visit = owner;
    if (visit->station->current)
        catch_up(visit->station->current);
}

static void retire(struct station *station)
{
    station->current = NULL;
    link_free(move_ptr(&station->supervisor));
    cargo_withdraw(station);
}

static void visit_free(struct visit *visit)
{
    LIST_REMOVE(visit, entry);
    if (visit->carrier.mux)
        carrier_close(&visit->carrier);
    link_free(visit->caller);
    free(visit);
}

static bool is_spent(const struct visit *visit)
{
    const struct mux *mux = visit->carrier.mux;
    if (!mux)
        return !visit->caller;
    if (mux->ended)
        return !channels_writing(mux);
    return visit->was_current && visit != visit->station->current && mux->out.len == 0 &&
           !carrier_is_busy(&visit->carrier);
}

void visits_advance(struct station *station)
{
    struct visit *current = station->current;
    cargo_advance(station);
    if (current && catch_up(current) && station->supervisor_gone && !station->supervisor &&
        !cargo_is_due(station) && !carrier_is_busy(&current->carrier) && !current->told_done) {
        carrier_say(&current->carrier, LINK_DONE, NO_BODY);
        current->told_done = true;
    }
    for (struct visit *visit = LIST_FIRST(&station->visits), *next; visit; visit = next) {
        next = LIST_NEXT(visit, entry);
        if (is_spent(visit))
            visit_free(visit);
    }
    if (station->leaving && (station->delivered || !station->loaded) &&
        LIST_EMPTY(&station->visits))
        event_base_loopbreak(station->loop);
}

/* Hearing the envoy */

static void make_current(struct visit *visit)
{
    retire(visit->station);
    visit->station->current = visit;
    visit->was_current = true;
    visit->mirror.files = visit->station->files;
}

/* It ends as one that a supervisor could not start. */
static void fail_launch(struct station *station, const struct error *err)
{
    scoped_json json_t *end =
        json_pack("{s:s, s:i, s:I, s:o}", "reason", "failed", "code", EXIT_CORDON, "time",
                  (json_int_t)clock_ms(CLOCK_REALTIME), "error", json_from_error(err));
    json_write(&station->end, end);
    station->supervisor_gone = true;
    fprintf(stderr, "cordon-station: %s\n", err->message);
}

static bool on_launch(struct visit *visit, const struct packet *packet)
{
    struct error err;
    if (visit->station->launched || packet->count < 1 || packet->count > 2)
        return false;
    make_current(visit);
    if (!supervision_launch(visit->station, packet, &err))
        fail_launch(visit->station, &err);
    return true;
}

/* A station that was never given a sandbox, or was given another node's, has nothing to deliver. */
static bool on_proof(struct visit *visit, struct cursor proof)
{
    struct station *station = visit->station;
    if (!visit->has_marks || visit->was_current || proof.len != PROOF_SIZE)
        return false;
    if (!station->loaded || CRYPTO_memcmp(proof.data, station->proof, PROOF_SIZE) != 0) {
        carrier_say(&visit->carrier, LINK_DONE, NO_BODY);
        visit->was_current = true;
        return true;
    }
    make_current(visit);
    supervision_rejoin(station);
    return true;
}

static bool on_frame(struct visit *visit, const struct packet *packet)
{
    scoped(frame_close) struct frame frame;
    bool sensible = carrier_receive(&visit->carrier, packet, &frame);
    if (sensible && frame.type == SUPERVISOR_PROVE)
        sensible = on_proof(visit, frame.body);
    else if (sensible && visit != visit->station->current)
        sensible = visit->was_current;
    else if (sensible && frame.type == ENVOY_MESH)
        sensible = mesh_hear(visit->station->mesh, frame.body);
    else if (sensible)
        sensible = supervision_relay(visit->station, &frame);
    explicit_bzero((char *)packet->body.data, packet->body.len);
    return sensible;
}

static bool on_packet(void *owner, const struct packet *packet)
{
    struct visit *visit = owner;
    struct station *station = visit->station;
    bool is_current = visit == station->current;
    if (!visit->greeted) {
        carrier_say(&visit->carrier, LINK_HELLO, (struct cursor)CURSOR_OF(LINK_GREETING));
        return visit->greeted =
                   packet->type == LINK_HELLO && cursor_is(packet->body, LINK_GREETING);
    }
    switch (packet->type) {
    case LINK_LAUNCH:
        return on_launch(visit, packet);
    case LINK_MARKS:
        return !visit->has_marks &&
               (visit->has_marks = mirror_take_marks(&visit->mirror, packet->body));
    case LINK_SETUP:
        return is_current && supervision_take_setup(station, packet->body);
    case LINK_PORTER:
        if (is_current)
            cargo_hear(station, packet->body);
        return true;
    case LINK_DONE:
        if (visit->told_done)
            station->leaving = station->delivered = true;
        __attribute__((fallthrough));
    case LINK_RESIGN:
        if (is_current)
            retire(station);
        visit->was_current = true;
        return true;
    default:
        return packet->type >= LINK_FRAME ? on_frame(visit, packet)
                                          : carrier_hear(&visit->carrier, packet);
    }
}

static void on_ended(void *owner, bool nonsense)
{
    struct visit *visit = owner;
    if (nonsense)
        fputs("cordon-station: a link broke the rules, or could not be served\n", stderr);
    if (visit == visit->station->current)
        retire(visit->station);
}

/* Not from here, since that may free the link whose event this is. */
static void on_turned(void *owner)
{
    event_active(((struct visit *)owner)->station->turn, EV_TIMEOUT, 0);
}

/* The caller */

static bool on_caller_frame(void *owner, struct frame *frame)
{
    static const struct mux_handlers handlers = { on_packet, on_ended, on_turned, on_sending };
    struct visit *visit = owner;
    if (frame->type != STATION_STREAM || visit->carrier.mux || frame->fds[1] < 0)
        return false;
    carrier_open(&visit->carrier, visit->station->loop, MUX_OUTPOST, &handlers, visit);
    carrier_connect(&visit->carrier, move_fd(&frame->fds[0]), move_fd(&frame->fds[1]));
    return true;
}

static void on_caller_closed(void *owner)
{
    struct visit *visit = owner;
    link_free(move_ptr(&visit->caller));
    if (visit->carrier.mux)
        mux_hang_up(visit->carrier.mux);
    on_ended(visit, false);
    on_turned(visit);
}

void visit_accept(void *owner, int fd)
{
    static const struct link_handlers handlers = { on_caller_frame, on_caller_closed };
    struct station *station = owner;
    struct visit *visit = xnew(struct visit);
    visit->station = station;
    visit->caller = link_new(station->loop, fd, &handlers, visit);
    LIST_INSERT_HEAD(&station->visits, visit, entry);
}
