#include "node/approvals.h"

#include "base/alloc.h"
#include "base/loop.h"
#include "node/approvals_inbox.h"
#include "node/box_calls.h"
#include "supervisor/protocol.h"

enum {
    PATIENCE_MS = 10000,
};

/* A client that awaits the result of an order. */
struct waiter {
    LIST_ENTRY(waiter) entry;
    struct box *box;
    struct client *client;
    struct event *timer;
    json_int_t serial;
    void (*then)(struct client *client, const json_t *result);
};

static LIST_HEAD(, waiter) waiters;

static void forget_waiter(struct client *client)
{
    struct waiter *waiter = move_ptr(&client->state);
    LIST_REMOVE(waiter, entry);
    event_free(waiter->timer);
    free(waiter);
}

static void on_patience_lost(evutil_socket_t fd, short what, void *arg)
{
    const struct waiter *waiter = arg;
    struct error err;
    error_set(&err, "supervisor_silent", "the supervisor of %s does not answer",
              json_get_string(waiter->box->record, "name"));
    error_set_hint(&err, "it may still act on this; `cordon approvals -a` will show");
    client_refuse(waiter->client, &err);
}

bool approvals_order(struct box *box, json_t *order, struct client *client,
                     void (*then)(struct client *client, const json_t *result), struct error *err)
{
    static json_int_t last_serial;
    scoped_json json_t *owned = order;
    if (!box_check_current(box, err))
        return false;
    if (client) {
        struct waiter *waiter = xnew(struct waiter);
        *waiter = (struct waiter){ .box = box, client, .serial = ++last_serial, then };
        waiter->timer = loop_timer(box->node->loop, on_patience_lost, waiter);
        LIST_INSERT_HEAD(&waiters, waiter, entry);
        client->state = waiter;
        client->forget = forget_waiter;
        loop_after(waiter->timer, PATIENCE_MS);
        json_object_set_new(owned, "serial", json_integer(waiter->serial));
    }
    link_send_json(box->link, SUPERVISOR_APPROVAL, owned, NULL, 0);
    return true;
}

static void on_result(const struct box *box, const json_t *said)
{
    struct waiter *waiter;
    LIST_FOREACH (waiter, &waiters, entry)
        if (waiter->box == box && waiter->serial == json_get_integer(said, "serial"))
            break;
    if (!waiter)
        return;
    struct waiter was = *waiter;
    move_ptr (&was.client->forget)(was.client);
    struct error err;
    json_to_error(json_object_get(said, "error"), &err);
    if (json_object_get(said, "result"))
        was.then(was.client, json_object_get(said, "result"));
    else
        client_refuse(was.client, &err);
}

bool approvals_hear(struct box *box, struct frame *frame)
{
    struct error malformed;
    scoped_json json_t *said = json_parse(frame->body, &malformed);
    if (json_object_get(said, "approval"))
        inbox_hear(box, json_object_get(said, "approval"));
    else if (json_object_get(said, "call"))
        box_calls_accept(box, said);
    else
        on_result(box, said);
    return said != NULL;
}

void approvals_forget(struct box *box)
{
    for (struct waiter *waiter = LIST_FIRST(&waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, entry);
        if (waiter->box != box)
            continue;
        struct error err;
        error_set(&err, "not_running", "%s has ended", json_get_string(box->record, "name"));
        error_set_hint(&err, "`cordon inspect` says why");
        client_refuse(waiter->client, &err);
    }
    inbox_close(box->node, box->record);
}
