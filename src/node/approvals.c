#include "node/approvals.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "node/api.h"
#include "node/approvals_inbox.h"
#include "supervisor/protocol.h"

enum {
    PATIENCE_MS = 10000,
    STARTING_PAUSE_MS = 5,
    CALLS_SHARE = 10,        /* a sandbox may take one part in so many of the node's time, */
    CALLS_SAVINGS_MS = 5000, /* counted over this long */
};

/* A client that is refused if its sandbox ends. It awaits either the result of an order, which has
 * `serial` and `then`, or its turn to have `call` served. */
struct waiter {
    LIST_ENTRY(waiter) entry;
    struct box *box;
    struct client *client;
    struct event *timer;
    json_int_t serial;
    void (*then)(struct client *client, const json_t *result);
    json_t *call;
};

static LIST_HEAD(, waiter) waiters;
static json_t *paid_at; /* by sandbox id: when its calls so far will have been within its share */

static void forget_waiter(struct client *client)
{
    struct waiter *waiter = move_ptr(&client->state);
    LIST_REMOVE(waiter, entry);
    event_free(waiter->timer);
    json_decref(waiter->call);
    free(waiter);
}

static struct waiter *waiter_new(struct box *box, struct client *client, event_callback_fn on_timer)
{
    struct waiter *waiter = xnew(struct waiter);
    *waiter = (struct waiter){ .box = box, client, loop_timer(box->node->loop, on_timer, waiter) };
    LIST_INSERT_HEAD(&waiters, waiter, entry);
    client->state = waiter;
    client->forget = forget_waiter;
    return waiter;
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
        struct waiter *waiter = waiter_new(box, client, on_patience_lost);
        waiter->serial = ++last_serial;
        waiter->then = then;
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
        if (waiter->box == box && waiter->then &&
            waiter->serial == json_get_integer(said, "serial"))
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

static bool admit_call(const struct box *box, int64_t now, struct error *err)
{
    if (json_is_object(json_object_get(box->record, "hold"))) {
        error_set(err, "forbidden", "this sandbox is held, which revokes its access to the node");
        return fail_hint(err, "a person can release it");
    }
    if (json_get_integer(paid_at, json_get_string(box->record, "id")) <= now)
        return true;
    error_set(err, "portal_busy", "this sandbox has had its share of the node's time");
    return fail_hint(err, "try again in a few seconds");
}

static void charge_call(const char *id, int64_t began)
{
    paid_at = paid_at ?: json_object();
    json_int_t from = MAX(json_get_integer(paid_at, id), began - CALLS_SAVINGS_MS);
    json_object_set_new(paid_at, id,
                        json_integer(from + CALLS_SHARE * (clock_ms(CLOCK_MONOTONIC) - began)));
}

static void serve_call(evutil_socket_t fd, short what, void *arg)
{
    struct waiter *waiter = arg;
    struct client *client = waiter->client;
    if (!client->node->listening)
        return loop_after(waiter->timer, STARTING_PAUSE_MS);
    const struct box *box = waiter->box;
    scoped_json json_t *call = json_incref(waiter->call);
    move_ptr (&client->forget)(client);

    struct error err;
    scoped_free char *id = xstrdup(json_get_string(box->record, "id")); /* it may end meanwhile */
    int64_t began = clock_ms(CLOCK_MONOTONIC);
    if (!admit_call(box, began, &err) ||
        !api_serve(client, json_get_string(call, "method") ?: "",
                   json_get_string(call, "target") ?: "", json_object_get(call, "body"), &err))
        client_refuse(client, &err);
    charge_call(id, began);
}

/* The sandbox's credential is the link itself, so there is none for a workload to find.
 *
 * A link is also heard in the middle of other work, which holds boxes that a call could end, and
 * while the node is still recovering. So the call is served in a turn of its own. */
static void on_call(struct box *box, json_t *said)
{
    int pair[2] = { -1, -1 };
    bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0;
    scoped_json json_t *order =
        json_pack("{s:s, s:I}", "do", "relay", "call", json_get_integer(said, "call"));
    link_send_json(box->link, SUPERVISOR_APPROVAL, order, pair, made);
    if (!made)
        return;
    struct principal who = { ROLE_AGENT, .inside = true };
    snprintf(who.name, sizeof who.name, "%s", json_get_string(box->record, "name"));
    struct client *client = client_adopt(box->node, pair[1], &who);
    client->upgrades = json_get_bool(said, "upgrade");
    struct waiter *waiter = waiter_new(box, client, serve_call);
    waiter->call = json_incref(said);
    event_active(waiter->timer, EV_TIMEOUT, 0);
}

bool approvals_hear(struct box *box, struct frame *frame)
{
    struct error malformed;
    scoped_json json_t *said = json_parse(frame->body, &malformed);
    if (json_object_get(said, "approval"))
        inbox_hear(box, json_object_get(said, "approval"));
    else if (json_object_get(said, "call"))
        on_call(box, said);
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
        if (waiter->call) { /* it was the one to read the answer */
            client_free(waiter->client);
            continue;
        }
        struct error err;
        error_set(&err, "not_running", "%s has ended", json_get_string(box->record, "name"));
        error_set_hint(&err, "`cordon inspect` says why");
        client_refuse(waiter->client, &err);
    }
    json_object_del(paid_at, json_get_string(box->record, "id"));
    inbox_close(box->node, box->record);
}
