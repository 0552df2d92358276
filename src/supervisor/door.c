/* The control socket, by which the next node finds a supervisor. Only the node's user can reach it,
 * but that user's other programs are not the node. A caller displaces nobody until it has shown the
 * proof that the launch brought, and anything else that it sends is drift. */
#include <openssl/crypto.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "base/reserve.h"
#include "supervisor/supervisor.h"

static void welcome(struct supervisor *sup, int fd)
{
    link_free(sup->node); /* the new one holds the lock, so this one is on its way out */
    control_open(sup, fd);
    network_greet(sup);
    approvals_greet(sup);
    int reserve = reserve_share();
    scoped_json json_t *status = control_status(sup);
    link_send_json(sup->node, SUPERVISOR_LOADED, status, &reserve, reserve >= 0);
}

/* The node writes the proof's frame at once, so it arrives whole. */
static void on_first_words(evutil_socket_t caller, short what, void *arg)
{
    struct supervisor *sup = arg;
    scoped_fd int fd = caller;
    char said[WIRE_HEADER + PROOF_SIZE];
    ssize_t len = recv(fd, said, sizeof said, MSG_DONTWAIT);
    if (len <= 0)
        return;
    scoped_buf struct buf expected = { .secret = true };
    frame_put_header(&expected, SUPERVISOR_PROVE, PROOF_SIZE, 0);
    buf_add(&expected, sup->proof, PROOF_SIZE);
    if (len != sizeof said || CRYPTO_memcmp(said, expected.data, sizeof said) != 0) {
        struct error why;
        error_set(
            &why, "policy_mismatch",
            "drift in the policy of %s: something other than the node wrote to its supervisor",
            sup->name);
        error_set_hint(&why,
                       "find out what did; `cordon start %s` runs it under its own policy again",
                       sup->name);
        supervisor_condemn(sup, "drift", &why);
        return;
    }
    if (sup->node)
        link_poll(sup->node); /* for its last words */
    if (!sup->ended && sup->policy)
        welcome(sup, move_fd(&fd));
}

static void on_caller(evutil_socket_t listener, short what, void *arg)
{
    struct supervisor *sup = arg;
    scoped_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && event_base_once(sup->loop, fd, EV_READ, on_first_words, sup, NULL) == 0)
        move_fd(&fd);
}

void door_open(struct supervisor *sup, int listener)
{
    event_add(loop_event(sup->loop, listener, EV_READ | EV_PERSIST, on_caller, sup), NULL);
}
