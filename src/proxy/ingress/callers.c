/* The serving end of proxy/peer_wire.h. */
#include "proxy/ingress/visit.h"
#include "proxy/peer_wire.h"

static void free_if_unused(struct local_caller *caller)
{
    if (caller->link || caller->count > 0)
        return;
    free(caller->sandbox);
    free(caller->id);
    free(caller);
}

void caller_answer(struct local_caller *caller, uint32_t number, int error, const struct error *why)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, number);
    buf_put_u32(&body, (uint32_t)error);
    if (why) {
        buf_put_string(&body, why->code);
        buf_put_string(&body, why->message);
    }
    if (caller->link)
        link_send(caller->link, PEER_ANSWER, buf_view(&body), NULL, 0);
}

void caller_forget(struct visit *visit)
{
    struct local_caller *caller = visit->caller;
    uint32_t number = htonl(visit->number);
    if (caller->link)
        link_send(caller->link, PEER_DROP, (struct cursor){ (char *)&number, sizeof number }, NULL,
                  0);
    TAILQ_REMOVE(&caller->visits, visit, group_link);
    caller->count--;
    free_if_unused(caller);
}

static bool is_carried(const struct visit *visit)
{
    return visit->client >= 0 || visit->relay || visit->reception;
}

static bool on_frame(void *owner, struct frame *frame)
{
    struct local_caller *caller = owner;
    uint32_t number, port;
    if (!cursor_u32(&frame->body, &number))
        return false;
    if (frame->type == PEER_CALL) {
        if (!cursor_u32(&frame->body, &port) || port > UINT16_MAX)
            return false;
        visit_from_sandbox(caller, number, (uint16_t)port);
        return true;
    }
    struct visit *visit = TAILQ_FIRST(&caller->visits);
    while (visit && visit->number != number)
        visit = TAILQ_NEXT(visit, group_link);
    if (visit && frame->type == PEER_CARRY && visit->answered && !is_carried(visit) &&
        frame->fds[0] >= 0)
        visit_carry(visit, move_fd(&frame->fds[0]));
    else if (visit)
        visit_free(visit);
    return true;
}

/* What the caller's workload sent before it ended is still delivered. */
static void on_closed(void *owner)
{
    struct local_caller *caller = owner;
    for (struct visit *visit = TAILQ_FIRST(&caller->visits), *next; visit; visit = next) {
        next = TAILQ_NEXT(visit, group_link);
        if (!is_carried(visit))
            visit_free(visit);
    }
    link_free(move_ptr(&caller->link));
    free_if_unused(caller);
}

void ingress_add_caller(struct ingress *ingress, const char *sandbox, const char *id, int fd)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    struct local_caller *caller = xnew(struct local_caller);
    *caller = (struct local_caller){ ingress, xstrdup(sandbox), xstrdup(id),
                                     link_new(ingress->config.loop, fd, &handlers, caller) };
    TAILQ_INIT(&caller->visits);
}
