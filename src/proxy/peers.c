#include "proxy/peers.h"

#include <string.h>

#include "base/link.h"
#include "proxy/peer_wire.h"

struct peer {
    char *host;
    struct link *link;
    bool replaced;
    uint32_t last_id;
    TAILQ_HEAD(, peer_call) calls; /* the newest first */
    LIST_ENTRY(peer) entry;
};

struct peer_call {
    struct peer *peer; /* NULL once there is nobody to talk to */
    uint32_t id;
    bool carried;
    struct event *absent;
    const struct destination *to;
    void (*answered)(void *owner, int error, const struct error *why);
    void *owner;
    TAILQ_ENTRY(peer_call) entry;
};

static void tell(const struct peer_call *call, enum peer_frame type, int fd)
{
    uint32_t body[] = { htonl(call->id), htonl(call->to->port) };
    size_t len = type == PEER_CALL ? sizeof body : sizeof body[0];
    link_send(call->peer->link, type, (struct cursor){ (char *)body, len }, &fd, fd >= 0);
}

static void peer_free(struct peer *peer)
{
    LIST_REMOVE(peer, entry);
    link_free(peer->link);
    free(peer->host);
    free(peer);
}

static void detach(struct peer_call *call)
{
    struct peer *peer = move_ptr(&call->peer);
    TAILQ_REMOVE(&peer->calls, call, entry);
    if (peer->replaced && TAILQ_EMPTY(&peer->calls) && link_backlog(peer->link) == 0)
        peer_free(peer);
}

static void on_absent(int fd, short what, void *arg)
{
    const struct peer_call *call = arg;
    struct error why;
    error_set(&why, "service_absent", "no running sandbox of that name has a service");
    error_set_hint(&why, "Start it with --name, and with --expose %u.", call->to->port);
    call->answered(call->owner, ECONNREFUSED, &why);
}

static bool on_frame(void *owner, struct frame *frame)
{
    struct peer *peer = owner;
    struct peer_call *call = TAILQ_FIRST(&peer->calls);
    uint32_t id, error = ECONNRESET;
    const char *code = NULL, *message = NULL;
    if (!cursor_u32(&frame->body, &id) ||
        (frame->type != PEER_DROP && (!cursor_u32(&frame->body, &error) ||
                                      (error != 0 && (!cursor_string(&frame->body, &code) ||
                                                      !cursor_string(&frame->body, &message))))))
        return false;
    while (call && call->id != id)
        call = TAILQ_NEXT(call, entry);
    if (!call)
        return true;
    struct error why;
    if (code)
        error_set(&why, code, "%s", message);
    if (error != 0)
        detach(call);
    call->answered(call->owner, (int)error, code ? &why : NULL);
    return true;
}

static void on_closed(void *owner)
{
    struct peer *peer = owner;
    peer->replaced = false;
    for (struct peer_call *call; (call = TAILQ_FIRST(&peer->calls));) {
        detach(call);
        call->answered(call->owner, call->carried ? ECONNRESET : ECONNREFUSED, NULL);
    }
    peer_free(peer);
}

static struct peer *find(const struct peers *peers, const char *host)
{
    struct peer *peer;
    LIST_FOREACH (peer, &peers->all, entry)
        if (strcasecmp(peer->host, host) == 0)
            break;
    return peer;
}

void peers_add(struct peers *peers, const char *sandbox, int fd)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    struct peer *peer = xnew(struct peer);
    peer->host = xasprintf("%s" HOST_SANDBOX_SUFFIX, sandbox);
    peer->link = link_new(peers->loop, fd, &handlers, peer);
    TAILQ_INIT(&peer->calls);
    struct peer *old = find(peers, peer->host);
    if (old && TAILQ_EMPTY(&old->calls) && link_backlog(old->link) == 0)
        peer_free(old);
    else if (old)
        old->replaced = true;
    LIST_INSERT_HEAD(&peers->all, peer, entry);
}

void peers_close(struct peers *peers)
{
    for (struct peer *peer = LIST_FIRST(&peers->all), *next; peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        peer_free(peer);
    }
}

struct peer_call *peer_call_new(struct peers *peers, const struct destination *to,
                                void (*answered)(void *owner, int error, const struct error *why),
                                void *owner)
{
    struct peer_call *call = xnew(struct peer_call);
    *call = (struct peer_call){ find(peers, to->host.name), .to = to, .answered = answered,
                                .owner = owner };
    if (call->peer) {
        call->id = ++call->peer->last_id;
        TAILQ_INSERT_HEAD(&call->peer->calls, call, entry);
        tell(call, PEER_CALL, -1);
    } else {
        call->absent = loop_timer(peers->loop, on_absent, call);
        loop_after(call->absent, 0);
    }
    return call;
}

void peer_call_carry(struct peer_call *call, int fd)
{
    call->carried = true;
    tell(call, PEER_CARRY, fd);
}

void peer_call_release(struct peer_call *call, int fd)
{
    peer_call_carry(call, fd);
    detach(call);
    peer_call_free(call);
}

void peer_call_free(struct peer_call *call)
{
    if (!call)
        return;
    if (call->peer) {
        tell(call, PEER_DROP, -1);
        detach(call);
    }
    loop_drop(&call->absent);
    free(call);
}
