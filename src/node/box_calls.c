#include "node/box_calls.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "node/api.h"
#include "supervisor/protocol.h"

enum {
    STARTING_PAUSE_MS = 5,
    CALLS_SHARE = 10,        /* a sandbox may take one part in so many of the node's time, */
    CALLS_SAVINGS_MS = 5000, /* counted over this long */
};

/* A link is also heard in the middle of other work, which holds boxes that a call could end, and
 * while the node is still recovering. So a call waits for a turn of its own. */
struct box_call {
    LIST_ENTRY(box_call) entry;
    struct box *box;
    struct client *client;
    struct event *turn;
    json_t *said;
};

static LIST_HEAD(, box_call) waiting;
static json_t *paid_at; /* by sandbox id: when its calls so far will have been within its share */

static void forget_call(struct client *client)
{
    struct box_call *call = move_ptr(&client->state);
    LIST_REMOVE(call, entry);
    event_free(call->turn);
    json_decref(call->said);
    free(call);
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
    const struct box_call *call = arg;
    struct client *client = call->client;
    if (!client->node->listening)
        return loop_after(call->turn, STARTING_PAUSE_MS);
    const struct box *box = call->box;
    scoped_json json_t *said = json_incref(call->said);
    move_ptr (&client->forget)(client);

    struct error err;
    scoped_free char *id = xstrdup(json_get_string(box->record, "id")); /* it may end meanwhile */
    int64_t began = clock_ms(CLOCK_MONOTONIC);
    if (!admit_call(box, began, &err) ||
        !api_serve(client, json_get_string(said, "method") ?: "",
                   json_get_string(said, "target") ?: "", json_object_get(said, "body"), &err))
        client_refuse(client, &err);
    charge_call(id, began);
}

void box_calls_accept(struct box *box, json_t *said)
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
    struct box_call *call = xnew(struct box_call);
    *call = (struct box_call){ .box = box, .client = client, .said = json_incref(said) };
    call->turn = loop_timer(box->node->loop, serve_call, call);
    LIST_INSERT_HEAD(&waiting, call, entry);
    client->upgrades = json_get_bool(said, "upgrade");
    client->state = call;
    client->forget = forget_call;
    event_active(call->turn, EV_TIMEOUT, 0);
}

/* Nobody is left to read a refusal. */
void box_calls_forget(struct box *box)
{
    for (struct box_call *call = LIST_FIRST(&waiting), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        if (call->box == box)
            client_free(call->client);
    }
    json_object_del(paid_at, json_get_string(box->record, "id"));
}
