/* The clients that wait for a sandbox's end, or for its ports. */
#include "base/alloc.h"
#include "base/loop.h"
#include "node/box_parts.h"

enum {
    PORTS_PATIENCE_SECONDS = 2,
};

struct waiter {
    LIST_ENTRY(waiter) entry;
    struct box *box;
    struct client *client;
    void (*then)(struct client *client, const json_t *record);
    struct event *patience; /* only if it waits for the ports */
};

static void forget_waiter(struct client *client)
{
    struct waiter *waiter = move_ptr(&client->state);
    LIST_REMOVE(waiter, entry);
    loop_drop(&waiter->patience);
    free(waiter);
}

static void wake(struct waiter *waiter)
{
    struct waiter was = *waiter;
    was.client->forget = NULL;
    forget_waiter(was.client);
    was.then(was.client, was.box->record);
}

static void on_patience_lost(evutil_socket_t fd, short what, void *waiter)
{
    wake(waiter);
}

static void wake_all(struct box *box, bool only_for_ports)
{
    for (struct waiter *waiter = LIST_FIRST(&box->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, entry);
        if (waiter->patience || !only_for_ports)
            wake(waiter);
    }
}

void box_await(struct box *box, struct client *client, bool for_ports,
               void (*then)(struct client *client, const json_t *record))
{
    struct waiter *waiter = xnew(struct waiter);
    *waiter = (struct waiter){ .box = box, .client = client, .then = then };
    LIST_INSERT_HEAD(&box->waiters, waiter, entry);
    client->state = waiter;
    client->forget = forget_waiter;
    if (for_ports) {
        waiter->patience = loop_timer(box->node->loop, on_patience_lost, waiter);
        event_add(waiter->patience, &(struct timeval){ PORTS_PATIENCE_SECONDS });
        link_send(box->link, SUPERVISOR_LIST_PORTS, NO_BODY, NULL, 0);
    }
}

void box_hear_ports(struct box *box, struct cursor body)
{
    scoped_free bool *listed = xcalloc(UINT16_MAX + 1, sizeof *listed);
    for (uint32_t port; cursor_u32(&body, &port);)
        listed[(uint16_t)port] = true;
    json_t *ports = json_array();
    for (int port = 0; port <= UINT16_MAX; port++)
        if (listed[port])
            json_array_append_new(ports, json_integer(port));
    json_object_set_new(json_object_get(box->record, "ports"), "listening", ports);
    wake_all(box, true);
}

void box_wake_waiters(struct box *box)
{
    wake_all(box, false);
}
