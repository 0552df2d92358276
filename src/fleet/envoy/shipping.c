/* The porter stays on the node's host, with the project: see bridge/porter.h. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/helper.h"
#include "bridge/porter.h"
#include "fleet/envoy/envoy.h"
#include "sandbox/messages.h"

static void dismiss(struct envoy *envoy, struct cursor failure)
{
    if (!envoy->resigned)
        carrier_say(&envoy->carrier, LINK_PORTER, failure);
    link_free(move_ptr(&envoy->porter));
    envoy_on_turned(envoy);
}

static bool on_frame(void *envoy, struct frame *frame)
{
    dismiss(envoy, frame->body);
    return true;
}

static void on_closed(void *envoy)
{
    struct error err;
    scoped_buf struct buf body = { 0 };
    error_set(&err, "copy_failed", "cordon-porter has gone before it was done");
    buf_put_error(&body, &err);
    dismiss(envoy, buf_view(&body));
}

/* Gives the porter's end. */
static int open_cargo(struct envoy *envoy, enum cargo cargo, struct packet *launch)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    if (cargo == CARGO_CHANGES) {
        envoy->changes = ends[1];
        return ends[0];
    }
    if (launch)
        launch->channels[launch->count++] =
            channel_open(envoy->carrier.mux, CHANNEL_SOURCE, move_fd(&ends[0]));
    close_fd(&ends[0]);
    return ends[1];
}

bool shipping_begin(struct envoy *envoy, char *project, char *store, struct packet *launch,
                    struct error *err)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    int pair[2];
    if (!launch && !store)
        return true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "sandbox_failed", "cannot make a socket pair");
    envoy->porter = link_new(envoy->loop, pair[0], &handlers, envoy);
    int theirs[2 + CARGO_COUNT] = { pair[1], fcntl(ENVOY_FD_ORDER, F_DUPFD_CLOEXEC, 0) };
    size_t count = 2;
    for (enum cargo cargo = 0; cargo < (store ? CARGO_COUNT : 1); cargo++)
        theirs[count++] = open_cargo(envoy, cargo, launch);
    char *argv[] = { "cordon-porter", project, store, launch ? NULL : PORTER_SENT, NULL };
    bool started = helper_start(argv, theirs, count, false, err) > 0;
    while (count > 0)
        close_fd(&theirs[--count]);
    return started;
}
