#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/helper.h"
#include "base/path.h"
#include "bridge/order.h"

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
static int store_order(const struct bridge_order *order)
{
    scoped_json json_t *object = order_to_json(order);
    scoped_buf struct buf text = { 0 };
    json_write(&text, object);
    scoped_fd int file = memfd_create("order", MFD_CLOEXEC);
    return file >= 0 && file_write_fd(file, text.data, text.len) && lseek(file, 0, SEEK_SET) == 0
               ? move_fd(&file)
               : -1;
}

static bool can_change_project(const struct bridge_order *order)
{
    const struct file_policy *files = &order->site->policy->files;
    strv_foreach (grant, &files->read_write)
        if (path_within(grant, order_project(order)))
            return true;
    return file_policy_access(files, order_project(order)) == FILE_WRITABLE;
}

int bridge_start(const struct bridge_order *order, struct place *ret, int *ret_ended,
                 struct error *err)
{
    scoped(ends_close) struct ends node = { { -1, -1 } }, link = node, lifeline = node,
                                   alive = node;
    scoped_fd int file = store_order(order);
    if (file < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, node.fds) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link.fds) < 0 ||
        pipe2(lifeline.fds, O_CLOEXEC) < 0 || pipe2(alive.fds, O_CLOEXEC) < 0) {
        error_set_errno(err, "sandbox_failed", "cannot make the wires to a bridge");
        return -1;
    }
    char *argv[] = { "cordon-bridge", order->layout ? NULL : (char *)order_project(order),
                     can_change_project(order) ? (char *)order->site->review_store : NULL, NULL };
    int theirs[] = { node.fds[0], link.fds[0], lifeline.fds[0], file, alive.fds[1] };
    if (helper_start(argv, theirs, ARRAY_LEN(theirs), false, err) < 0)
        return -1;
    *ret = (struct place){ move_fd(&link.fds[1]), move_fd(&lifeline.fds[1]) };
    *ret_ended = move_fd(&alive.fds[0]);
    return move_fd(&node.fds[1]);
}
