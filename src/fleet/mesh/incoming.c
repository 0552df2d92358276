/* The callee's station: it finds out who calls, and is that caller to its supervisor. */
#include <openssl/err.h>

#include "fleet/mesh/state.h"
#include "proxy/socket.h"

/* The oldest stranger makes way, so that those who say nothing cannot shut out those who do. */
void incoming_accept(void *owner, int fd)
{
    struct mesh *mesh = owner;
    if (mesh->stranger_count == MESH_MAX_STRANGERS)
        crossing_free(TAILQ_FIRST(&mesh->strangers));
    SSL *ssl = verifier_accept(mesh->verifier);
    if (!ssl)
        return socket_reset(&fd);
    socket_keep_alive(fd);
    crossing_new(mesh, fd, ssl, true);
}

static void answer(struct crossing *crossing, struct cursor body)
{
    buf_put_u32(transport_output(crossing->far), (uint32_t)body.len);
    transport_write(crossing->far, body);
    crossing->answered = true;
}

static void refuse(struct crossing *crossing, const struct error *why)
{
    scoped_buf struct buf body = { 0 };
    refusal_write(&body, EACCES, why);
    answer(crossing, buf_view(&body));
    transport_close(crossing->far);
}

/* False for a refusal. It may also leave the caller to wait. */
static bool put_through(struct crossing *crossing, struct error *err)
{
    struct transport *far = crossing->far;
    struct cursor rest = far->input;
    uint32_t port;
    if (!cursor_u32(&rest, &port))
        return !far->timed_out || fail(err, "peer_refused", "no port was named");
    if (port > UINT16_MAX || !cursor_empty(&rest))
        return fail(err, "peer_refused", "this port is for Cordon's stations");
    if (!crossing->identity) {
        if (!crossing_verify(crossing, err))
            return false;
        transport_set_timeout(far, MESH_NAMING_SECONDS);
    }
    struct contact *caller = contact_find_caller(crossing->mesh, crossing->identity);
    if (!caller)
        return !far->timed_out ||
               fail(err, "peer_refused", "the node has not named %.600s to it as a caller",
                    crossing->identity);
    if (caller->count >= MESH_MAX_PER_CALLER || crossing->mesh->incoming_count > MESH_MAX_INCOMING)
        return fail(err, "proxy_busy", "too many connections");
    crossing_join(crossing, caller, ++caller->last_number);
    contact_tell(caller, PEER_CALL, crossing->number, far->input, -1);
    far->input = rest;
    far->paused = true;
    transport_set_timeout(far, 0);
    return true;
}

void incoming_greet(struct crossing *crossing)
{
    struct transport *far = crossing->far;
    struct error why;
    if (far->state != TRANSPORT_OPEN || (far->handshaking && far->timed_out)) {
        ERR_clear_error();
        transport_abort(far);
    } else if (!crossing->contact && !far->handshaking && !put_through(crossing, &why)) {
        refuse(crossing, &why);
    }
}

/* The supervisor's PEER_DROP follows a refusal, or the closing of a socket that tells the rest. */
bool incoming_hear(struct contact *caller, uint32_t number, struct frame *frame)
{
    struct crossing *crossing = crossing_find(caller, number);
    struct cursor outcome = frame->body;
    uint32_t error;
    int ends[2];
    if (!crossing || crossing->answered || crossing->far->closing)
        return true;
    if (frame->type != PEER_ANSWER || !cursor_u32(&outcome, &error) ||
        (error == 0 && !socket_pair(ends))) {
        crossing_free(crossing);
        return true;
    }
    answer(crossing, frame->body);
    if (error != 0) {
        transport_close(crossing->far);
        return true;
    }
    contact_tell(caller, PEER_CARRY, number, NO_BODY, ends[0]);
    crossing_carry(crossing, ends[1]);
    return true;
}
