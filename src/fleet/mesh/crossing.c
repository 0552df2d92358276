/* A connection between two stations, and carrying the workloads' bytes over it. */
#include "fleet/mesh/state.h"
#include "proxy/socket.h"

static void cut(struct transport *transport)
{
    if (transport)
        transport_abort(transport);
    transport_free(transport);
}

static void leave_strangers(struct crossing *crossing)
{
    TAILQ_REMOVE(&crossing->mesh->strangers, crossing, entry);
    crossing->mesh->stranger_count--;
}

/* A callee's supervisor that has its socket learns of the end from that, after the last byte. */
void crossing_free(struct crossing *crossing)
{
    struct contact *contact = crossing->contact;
    cut(crossing->far);
    cut(crossing->near);
    crossing->mesh->incoming_count -= crossing->incoming;
    if (contact) {
        if (!crossing->incoming || !crossing->carried)
            contact_tell(contact, PEER_DROP, crossing->number, NO_BODY, -1);
        TAILQ_REMOVE(&contact->crossings, crossing, entry);
        contact->count--;
        contact_release(contact);
    } else {
        leave_strangers(crossing);
    }
    free(crossing->identity);
    free(crossing);
}

/* Carrying */

/* Anyone on the network can forge a FIN, and a station that is killed sends one. */
static bool is_broken(const struct transport *transport)
{
    bool truncated = transport->ssl && !(SSL_get_shutdown(transport->ssl) & SSL_RECEIVED_SHUTDOWN);
    return transport->state == TRANSPORT_BROKEN ||
           (transport->state == TRANSPORT_ENDED && (truncated || transport->write_failed));
}

static void pass_on(struct transport *from, struct transport *to)
{
    if (to->paused && !transport_congested(from)) {
        to->paused = false;
        transport_wake(to);
    }
    from->paused = from->state == TRANSPORT_OPEN && transport_congested(to);
    if (!from->paused && !cursor_empty(&from->input)) {
        transport_write(to, from->input);
        from->input = NO_BODY;
    }
    if (is_broken(from)) {
        transport_abort(from);
        transport_abort(to);
    } else if (from->state == TRANSPORT_ENDED && from->finishing) {
        transport_close(from);
        transport_close(to);
    } else if (from->state == TRANSPORT_ENDED && !to->finishing) {
        transport_finish(to);
    }
}

static void serve_far(void *owner)
{
    struct crossing *crossing = owner;
    if (crossing->carried)
        pass_on(crossing->far, crossing->near);
    else
        (crossing->incoming ? incoming_greet : outgoing_greet)(crossing);
}

static void serve_near(void *owner)
{
    const struct crossing *crossing = owner;
    pass_on(crossing->near, crossing->far);
}

static void on_far_closed(void *owner)
{
    struct crossing *crossing = owner;
    transport_free(move_ptr(&crossing->far));
    if (!crossing->near)
        crossing_free(crossing);
}

static void on_near_closed(void *owner)
{
    struct crossing *crossing = owner;
    transport_free(move_ptr(&crossing->near));
    if (!crossing->far)
        crossing_free(crossing);
}

void crossing_carry(struct crossing *crossing, int fd)
{
    static const struct transport_handler handler = { serve_near, on_near_closed };
    socket_tune_for_loopback(fd);
    crossing->near = transport_new(&crossing->mesh->turn, fd, &handler, crossing);
    crossing->carried = true;
    transport_wake(crossing->far);
}

/* Before that */

struct crossing *crossing_new(struct mesh *mesh, int fd, SSL *ssl, bool incoming)
{
    static const struct transport_handler handler = { serve_far, on_far_closed };
    struct crossing *crossing = xnew(struct crossing);
    *crossing = (struct crossing){ .mesh = mesh, .incoming = incoming };
    TAILQ_INSERT_TAIL(&mesh->strangers, crossing, entry);
    mesh->stranger_count++;
    mesh->incoming_count += incoming;
    crossing->far = transport_new(&mesh->turn, fd, &handler, crossing);
    transport_set_timeout(crossing->far, MESH_GREETING_SECONDS);
    transport_start_tls(crossing->far, ssl);
    return crossing;
}

void crossing_join(struct crossing *crossing, struct contact *contact, uint32_t number)
{
    leave_strangers(crossing);
    crossing->contact = contact;
    crossing->number = number;
    TAILQ_INSERT_HEAD(&contact->crossings, crossing, entry);
    contact->count++;
}

struct crossing *crossing_find(const struct contact *contact, uint32_t number)
{
    struct crossing *crossing = TAILQ_FIRST(&contact->crossings);
    while (crossing && crossing->number != number)
        crossing = TAILQ_NEXT(crossing, entry);
    return crossing;
}

bool crossing_verify(struct crossing *crossing, struct error *err)
{
    struct caller proved;
    enum caller_proof proof =
        verifier_check_peer(crossing->mesh->verifier, crossing->far->ssl, &proved, err);
    if (proof == CALLER_ABSENT)
        return fail(err, "identity_invalid", "no certificate was presented");
    if (proof == CALLER_VERIFIED)
        crossing->identity = proved.id;
    return proof == CALLER_VERIFIED;
}

void refusal_write(struct buf *out, int error, const struct error *why)
{
    buf_put_u32(out, (uint32_t)error);
    buf_put_string(out, why->code);
    buf_put_string(out, why->message);
}

enum answer answer_read(struct cursor *in, int *ret_error, struct error *why)
{
    struct cursor rest = *in, body;
    uint32_t len, error;
    const char *code, *message;
    if (!cursor_u32(&rest, &len) || (len <= MESH_MAX_ANSWER && !cursor_slice(&rest, len, &body)))
        return ANSWER_INCOMPLETE;
    if (len > MESH_MAX_ANSWER || !cursor_u32(&body, &error) ||
        (error != 0 && (!cursor_string(&body, &code) || !cursor_string(&body, &message))))
        return ANSWER_MALFORMED;
    if (error != 0) {
        *ret_error = error == EACCES ? EACCES : ECONNREFUSED;
        error_set(why, code, "%s", message);
        return ANSWER_REFUSED;
    }
    *in = rest;
    return ANSWER_ACCEPTED;
}
