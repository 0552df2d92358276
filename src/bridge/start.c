#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/helper.h"
#include "base/host.h"
#include "base/path.h"
#include "bridge/order.h"
#include "bridge/porter.h"

/* A channel between the bridge and us. */
struct ends {
    int fds[2];
};

static void ends_close(struct ends *ends)
{
    close_fd(&ends->fds[0]);
    close_fd(&ends->fds[1]);
}

/* In a file, so that nobody waits for the bridge to read it. */
static int store_text(struct cursor text)
{
    scoped_fd int file = host_scratch_file("order");
    return file >= 0 && file_write_fd(file, text.data, text.len) && lseek(file, 0, SEEK_SET) == 0
               ? move_fd(&file)
               : -1;
}

int bridge_store_order(const struct bridge_order *order)
{
    scoped_json json_t *object = order_to_json(order);
    scoped_buf struct buf text = { 0 };
    json_write(&text, object);
    return store_text(buf_view(&text));
}

static bool can_change_project(const struct bridge_order *order)
{
    const struct file_policy *files = &order->site->policy->files;
    strv_foreach (grant, &files->read_write)
        if (path_within(grant, order_project(order)))
            return true;
    return file_policy_access(files, order_project(order)) == FILE_WRITABLE;
}

const char *bridge_review_store(const struct bridge_order *order)
{
    return can_change_project(order) ? order->site->review_store : NULL;
}

/* Takes over `order`. */
static int start(char *const *argv, int order, const int *more, size_t count, struct place *ret,
                 int *ret_ended, struct error *err)
{
    scoped(ends_close) struct ends node = { { -1, -1 } }, link = node, lifeline = node,
                                   alive = node;
    scoped_fd int file = order;
    if (file < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, node.fds) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link.fds) < 0 ||
        pipe2(lifeline.fds, O_CLOEXEC) < 0 || pipe2(alive.fds, O_CLOEXEC) < 0) {
        error_set_errno(err, "sandbox_failed", "cannot make the wires to a bridge");
        return -1;
    }
    enum {
        OWN = BRIDGE_FD_PORTER - BRIDGE_FD_NODE
    };
    int theirs[OWN + 1 + CARGO_COUNT] = { node.fds[0], link.fds[0], lifeline.fds[0], file,
                                          alive.fds[1] };
    for (size_t i = 0; i < count; i++)
        theirs[OWN + i] = more[i];
    if (helper_start(argv, theirs, OWN + count, false, err) < 0)
        return -1;
    *ret = (struct place){ move_fd(&link.fds[1]), move_fd(&lifeline.fds[1]) };
    *ret_ended = move_fd(&alive.fds[0]);
    return move_fd(&node.fds[1]);
}

int bridge_start(const struct bridge_order *order, struct place *ret, int *ret_ended,
                 struct error *err)
{
    char *argv[] = { "cordon-bridge", order->layout ? NULL : (char *)order_project(order),
                     (char *)bridge_review_store(order), NULL };
    return start(argv, bridge_store_order(order), NULL, 0, ret, ret_ended, err);
}

int bridge_start_far(struct cursor order, const int *porter, size_t count, struct place *ret,
                     int *ret_ended, struct error *err)
{
    char *argv[] = { "cordon-bridge", BRIDGE_FAR_PORTER,
                     count > CARGO_COUNT ? BRIDGE_FAR_PORTER : NULL, NULL };
    return start(argv, store_text(order), porter, count, ret, ret_ended, err);
}
