/* Published ports. The envoy listens on the node's host, and the supervisor does all the rest. */
#include <stdio.h>

#include "fleet/envoy/envoy.h"
#include "proxy/listener.h"
#include "sandbox/messages.h"

enum {
    RETRY_MS = 1000,
};

struct door {
    SLIST_ENTRY(door) entry;
    struct envoy *envoy;
    uint16_t port;
    int fd; /* until there is a listener to take it */
    struct listener *listener;
    struct event *retry; /* NULL unless the port was taken */
};

static void on_accepted(void *owner, int fd)
{
    const struct door *door = owner;
    struct frame frame = { SUPERVISOR_VISITOR, NUMBERS(door->port), { fd, -1 } };
    carrier_send(&door->envoy->carrier, &frame);
}

void doors_add(struct envoy *envoy, uint16_t port)
{
    struct door *door = xnew(struct door);
    *door = (struct door){ .envoy = envoy, port, .fd = -1 };
    SLIST_INSERT_HEAD(&envoy->doors, door, entry);
}

bool doors_reserve(struct envoy *envoy, struct error *err)
{
    struct door *door;
    SLIST_FOREACH (door, &envoy->doors, entry)
        if ((door->fd = listener_publish(door->port, err)) < 0)
            return false;
    return true;
}

/* Another program may have taken the port while the link was down. That ends no sandbox. */
static void open_door(evutil_socket_t unused, short what, void *arg)
{
    struct door *door = arg;
    struct error err;
    int fd = door->fd >= 0 ? move_fd(&door->fd) : listener_publish(door->port, &err);
    if (fd >= 0) {
        door->listener = listener_new(door->envoy->loop, fd, on_accepted, door);
        return;
    }
    if (!door->retry) {
        fprintf(stderr, "cordon-envoy: %s\n", err.message);
        door->retry = loop_timer(door->envoy->loop, open_door, door);
    }
    loop_after(door->retry, RETRY_MS);
}

void doors_open(struct envoy *envoy)
{
    struct door *door;
    SLIST_FOREACH (door, &envoy->doors, entry)
        if (!door->listener && !door->retry)
            open_door(-1, 0, door);
}

void doors_close(struct envoy *envoy)
{
    for (struct door *door; (door = SLIST_FIRST(&envoy->doors));) {
        SLIST_REMOVE_HEAD(&envoy->doors, entry);
        close_fd(&door->fd);
        listener_free(door->listener);
        loop_drop(&door->retry);
        free(door);
    }
}
