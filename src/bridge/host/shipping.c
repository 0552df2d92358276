/* The bridge's dealings with its porter: see bridge/porter.h. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/helper.h"
#include "bridge/bridge.h"
#include "bridge/host/host.h"
#include "bridge/porter.h"

static void dismiss(struct bridge *bridge, const struct error *failure)
{
    link_free(move_ptr(&bridge->porter));
    bridge->changes_due = false;
    bridge_on_porter_done(bridge, failure);
}

static bool on_frame(void *bridge, struct frame *frame)
{
    struct error err;
    if (frame->type != PORTER_STORED && !cursor_error(&frame->body, &err))
        return false;
    dismiss(bridge, frame->type == PORTER_STORED ? NULL : &err);
    return true;
}

static void on_closed(void *bridge)
{
    struct error err;
    error_set(&err, "copy_failed", "cordon-porter has gone before it was done");
    dismiss(bridge, &err);
}

static const struct link_handlers handlers = { on_frame, on_closed };

static void add_cargo(struct bridge *bridge, struct packet *order, int fd)
{
    enum channel_kind kind = order->count == CARGO_CHANGES ? CHANNEL_SINK : CHANNEL_SOURCE;
    order->channels[order->count++] = channel_open(bridge->mux, kind, fd);
}

static bool adopt_porter(struct bridge *bridge, bool returns, struct packet *order)
{
    bridge->porter = link_new(bridge->loop, BRIDGE_FD_PORTER, &handlers, bridge);
    for (int i = 0; i < (returns ? CARGO_COUNT : 1); i++)
        add_cargo(bridge, order, BRIDGE_FD_CARGO + i);
    bridge->changes_due = returns;
    return true;
}

/* Gives the porter's end. */
static int open_cargo(struct bridge *bridge, struct packet *order)
{
    int ends[2];
    bool returns = order->count == CARGO_CHANGES;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    add_cargo(bridge, order, ends[returns]);
    return ends[!returns];
}

bool shipping_begin(struct bridge *bridge, char *project, char *store, struct packet *order,
                    struct error *err)
{
    int pair[2];
    if (strcmp(project, BRIDGE_FAR_PORTER) == 0)
        return adopt_porter(bridge, store != NULL, order);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "sandbox_failed", "cannot make a socket pair");
    bridge->porter = link_new(bridge->loop, pair[0], &handlers, bridge);
    int theirs[2 + CARGO_COUNT] = { pair[1], fcntl(BRIDGE_FD_ORDER, F_DUPFD_CLOEXEC, 0) };
    size_t count = 2;
    for (size_t i = 0; i < (store ? CARGO_COUNT : 1); i++)
        theirs[count++] = open_cargo(bridge, order);
    bool started = helper_start((char *[]){ "cordon-porter", project, store, NULL }, theirs, count,
                                false, err) > 0;
    while (count > 0)
        close_fd(&theirs[--count]);
    bridge->changes_due = started && store;
    return started;
}
