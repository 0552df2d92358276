/* The caller's station: it reaches the callee's, and is that callee to its supervisor. */
#include <openssl/err.h>

#include "fleet/mesh/state.h"
#include "policy/inbound/reading.h"
#include "proxy/socket.h"
#include "sandbox/messages.h"

static void refuse(const struct contact *callee, uint32_t number, int error,
                   const struct error *why)
{
    scoped_buf struct buf body = { 0 };
    refusal_write(&body, error, why);
    contact_tell(callee, PEER_ANSWER, number, buf_view(&body), -1);
}

static bool fail_to_reach(const struct contact *callee, const char *why, struct error *err)
{
    return fail(err, "peer_unreachable", "the place of %s cannot be reached at %.100s: %s",
                callee->name, callee->address, why);
}

static bool dial(struct contact *callee, uint32_t number, uint32_t port, struct error *err)
{
    struct in6_addr address;
    uint16_t station_port;
    if (callee->retired)
        return fail(err, "service_absent", "no running sandbox of that name has a service");
    if (!service_parse_listen(callee->address, &address, &station_port))
        return fail_to_reach(callee, "that is no IP address with a port", err);
    scoped_fd int fd = socket_dial(&address, station_port);
    if (fd < 0)
        return fail_to_reach(callee, strerror(errno), err);
    SSL *ssl = verifier_connect(callee->mesh->verifier);
    if (!ssl)
        return fail_to_reach(callee, "the node has sent this sandbox no SVID", err);
    struct crossing *crossing = crossing_new(callee->mesh, move_fd(&fd), ssl, false);
    crossing->port = port;
    crossing_join(crossing, callee, number);
    return true;
}

/* An address may have passed to another place. */
static bool name_port(struct crossing *crossing, struct error *err)
{
    const struct contact *callee = crossing->contact;
    struct error why;
    if (!crossing_verify(crossing, &why))
        return fail(err, "peer_untrusted", "what answers for %s is not believed: %s", callee->name,
                    why.message);
    if (strcmp(crossing->identity, callee->identity) != 0)
        return fail(err, "peer_untrusted", "what answers for %s is %.600s", callee->name,
                    crossing->identity);
    buf_put_u32(transport_output(crossing->far), crossing->port);
    transport_set_timeout(crossing->far, 2 * MESH_GREETING_SECONDS);
    return true;
}

/* False for a refusal. The answer may also be yet to come. */
static bool take_answer(struct crossing *crossing, int *ret_error, struct error *err)
{
    enum answer answer = answer_read(&crossing->far->input, ret_error, err);
    if (answer == ANSWER_MALFORMED)
        return fail_to_reach(crossing->contact, "its answer is malformed", err);
    if (answer != ANSWER_ACCEPTED)
        return answer == ANSWER_INCOMPLETE;
    contact_tell(crossing->contact, PEER_ANSWER, crossing->number, NUMBERS(0), -1);
    crossing->far->paused = crossing->answered = true;
    transport_set_timeout(crossing->far, 0);
    return true;
}

static bool advance(struct crossing *crossing, int *ret_error, struct error *err)
{
    const struct transport *far = crossing->far;
    if (!far->handshaking && ((!crossing->identity && !name_port(crossing, err)) ||
                              !take_answer(crossing, ret_error, err)))
        return false;
    if (crossing->answered || (far->state == TRANSPORT_OPEN && !far->timed_out))
        return true;
    ERR_clear_error();
    return fail_to_reach(crossing->contact,
                         far->timed_out ? "it does not answer" : "the connection failed", err);
}

/* Whatever follows an answer of 0, even the end, waits for the workload's socket. */
void outgoing_greet(struct crossing *crossing)
{
    struct error why;
    int error = ECONNREFUSED;
    if (crossing->answered || advance(crossing, &error, &why))
        return;
    refuse(crossing->contact, crossing->number, error, &why);
    transport_abort(crossing->far);
}

bool outgoing_hear(struct contact *callee, uint32_t number, struct frame *frame)
{
    struct error why;
    uint32_t port;
    if (frame->type == PEER_CALL) {
        if (!cursor_u32(&frame->body, &port))
            return false;
        if (!dial(callee, number, port, &why))
            refuse(callee, number, ECONNREFUSED, &why);
        return true;
    }
    struct crossing *crossing = crossing_find(callee, number);
    if (crossing && frame->type == PEER_CARRY && crossing->answered && !crossing->carried &&
        frame->fds[0] >= 0)
        crossing_carry(crossing, move_fd(&frame->fds[0]));
    else if (crossing)
        crossing_free(crossing);
    return true;
}
