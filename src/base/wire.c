#include "base/wire.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    FDS_PER_MESSAGE = 64,
    MAX_UNCLAIMED_FDS = 1024,
    SMALL_READ = 4 << 10, /* most wires carry little, and idle sandboxes should stay small */
    LARGE_READ = 256 << 10,
};

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(FDS_PER_MESSAGE * sizeof(int))];
};

static size_t fd_count(const struct buf *fds)
{
    return fds->len / sizeof(int);
}

static int pop_fd(struct buf *fds)
{
    int fd;
    memcpy(&fd, fds->data, sizeof fd);
    buf_consume(fds, sizeof fd);
    return fd;
}

static void close_fds(struct buf *fds, size_t count)
{
    for (; count > 0; count--)
        close(pop_fd(fds));
}

static void drop_queue(struct wire *wire)
{
    close_fds(&wire->fds_out, fd_count(&wire->fds_out));
    buf_free(&wire->fds_out);
    buf_free(&wire->out);
}

void wire_close(struct wire *wire)
{
    drop_queue(wire);
    close_fds(&wire->fds_in, fd_count(&wire->fds_in));
    buf_free(&wire->fds_in);
    buf_free(&wire->in);
    close_fd(&wire->fd);
    wire->broken = true;
}

void frame_put_header(struct buf *out, uint16_t type, size_t len, size_t count)
{
    buf_put_u32(out, (uint32_t)len);
    buf_put_u32(out, (uint32_t)type << 16 | (uint32_t)count);
}

size_t frames_whole_len(struct cursor in)
{
    size_t total = in.len, whole = 0;
    for (uint32_t len; cursor_u32(&in, &len) && cursor_skip(&in, WIRE_HEADER - sizeof len + len);)
        whole = total - in.len;
    return whole;
}

void wire_queue(struct wire *wire, uint16_t type, struct cursor body, const int *fds, size_t count)
{
    frame_put_header(&wire->out, type, body.len, count);
    buf_add(&wire->out, body.data, body.len);
    if (count > 0)
        buf_add(&wire->fds_out, fds, count * sizeof(int));
}

static ssize_t send_some(struct wire *wire)
{
    size_t count = MIN(fd_count(&wire->fds_out), FDS_PER_MESSAGE);
    /* While descriptors are left over, hold the frames back so that none overtakes its own. */
    struct iovec data = { wire->out.data, count < fd_count(&wire->fds_out) ? 1 : wire->out.len };
    struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
    union control control = { 0 };
    if (count > 0) {
        control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), wire->fds_out.data, count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    ssize_t sent = sendmsg(wire->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0) {
        close_fds(&wire->fds_out, count);
        buf_consume(&wire->out, (size_t)sent);
    }
    return sent;
}

bool wire_flush(struct wire *wire)
{
    while (wire->out.len > 0) {
        if (send_some(wire) >= 0 || errno == EINTR)
            continue;
        /* unix(7): the user has too many descriptors in flight. No event says when that is over. */
        bool crowded = errno == ETOOMANYREFS;
        if (crowded)
            poll(NULL, 0, 1);
        if (crowded || errno == EAGAIN)
            return true;
        /* The stream has a hole now, so nothing may follow it. */
        shutdown(wire->fd, SHUT_WR);
        drop_queue(wire);
        return false;
    }
    return true;
}

bool wire_drain(struct wire *wire)
{
    while (wire_flush(wire)) {
        if (wire->out.len == 0)
            return true;
        poll(&(struct pollfd){ .fd = wire->fd, .events = POLLOUT }, 1, -1);
    }
    return false;
}

static void trim(struct buf *buf)
{
    struct buf rest = { 0 };
    if (buf->len > 0)
        buf_add(&rest, buf->data, buf->len);
    buf_free(buf);
    *buf = rest;
}

void wire_trim(struct wire *wire)
{
    trim(&wire->in);
    trim(&wire->out);
}

bool wire_fill(struct wire *wire)
{
    if (wire->broken)
        return false;
    bool busy = wire->in.len + wire->in.consumed >= SMALL_READ;
    size_t room = busy ? LARGE_READ : SMALL_READ;
    union control control;
    struct iovec data = { buf_reserve(&wire->in, room), room };
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };
    ssize_t got = recvmsg(wire->fd, &message, MSG_CMSG_CLOEXEC);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    if (got > 0) {
        buf_commit(&wire->in, (size_t)got);
        for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c))
            if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_RIGHTS)
                buf_add(&wire->fds_in, CMSG_DATA(c), c->cmsg_len - CMSG_LEN(0));
    }
    wire->broken =
        got <= 0 || (message.msg_flags & MSG_CTRUNC) || fd_count(&wire->fds_in) > MAX_UNCLAIMED_FDS;
    return !wire->broken;
}

bool wire_next(struct wire *wire, struct frame *ret)
{
    struct cursor in = buf_view(&wire->in);
    uint32_t len;
    uint16_t count;
    if (!cursor_u32(&in, &len) || !cursor_u16(&in, &ret->type) || !cursor_u16(&in, &count))
        return false;
    if (len > WIRE_MAX_BODY || count > MIN(WIRE_MAX_FDS, fd_count(&wire->fds_in))) {
        wire->broken = true;
        return false;
    }
    if (!cursor_slice(&in, len, &ret->body))
        return false;
    for (size_t i = 0; i < WIRE_MAX_FDS; i++)
        ret->fds[i] = i < count ? pop_fd(&wire->fds_in) : -1;
    buf_consume(&wire->in, WIRE_HEADER + len);
    return true;
}

bool wire_wait(struct wire *wire, struct frame *ret)
{
    for (bool tried = false; !wire_next(wire, ret); tried = true) {
        if (wire->broken)
            return false;
        if (tried)
            poll(&(struct pollfd){ .fd = wire->fd, .events = POLLIN }, 1, -1);
        wire_fill(wire);
    }
    return true;
}

void frame_close(struct frame *frame)
{
    for (size_t i = 0; i < WIRE_MAX_FDS; i++)
        close_fd(&frame->fds[i]);
}
