#include "proxy/approval/conduit.h"

#include <sys/socket.h>

#include "base/loop.h"
#include "base/stream.h"
#include "base/wire.h"

struct end {
    struct wire wire;
    struct event *readable, *writable;
};

struct conduit {
    LIST_ENTRY(conduit) entry;
    struct conduits *all;
    struct end near, far;
};

static void end_close(struct end *end)
{
    event_free(end->readable);
    event_free(end->writable);
    wire_close(&end->wire);
}

static void conduit_free(struct conduit *conduit)
{
    LIST_REMOVE(conduit, entry);
    conduit->all->count--;
    end_close(&conduit->near);
    end_close(&conduit->far);
    free(conduit);
}

static void want(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

static bool pass_frames(struct wire *near, struct wire *far)
{
    bool open = wire_fill(near);
    for (struct frame frame; wire_next(near, &frame);) {
        frame_close(&frame);
        if (frame.body.len > STREAM_INPUT_WINDOW)
            return false;
        wire_queue(far, frame.type, frame.body, NULL, 0);
    }
    wire_flush(far);
    return open && !near->broken && near->in.len <= WIRE_HEADER + STREAM_INPUT_WINDOW;
}

static void pass_bytes(struct wire *far, struct wire *near)
{
    wire_fill(far);
    struct buf spare = near->out; /* which is empty, or we would not be reading */
    near->out = far->in;
    far->in = spare;
}

static void on_ready(evutil_socket_t fd, short what, void *arg)
{
    struct conduit *conduit = arg;
    struct wire *near = &conduit->near.wire, *far = &conduit->far.wire;
    bool open = true;
    if (what == EV_WRITE)
        wire_flush(far);
    else if (fd == near->fd)
        open = pass_frames(near, far);
    else
        pass_bytes(far, near);
    if (!open || !wire_flush(near)) {
        conduit_free(conduit);
        return;
    }
    /* Closing on unread input would reset the last frames away, so the workload closes first. */
    if (far->broken && near->out.len == 0)
        shutdown(near->fd, SHUT_WR);
    want(conduit->near.readable, near->out.len == 0 && far->out.len == 0);
    want(conduit->far.readable, near->out.len == 0 && !far->broken);
    want(conduit->near.writable, near->out.len > 0);
    want(conduit->far.writable, far->out.len > 0);
}

static void end_open(struct conduit *conduit, struct end *end, struct event_base *loop, int fd)
{
    end->wire.fd = fd;
    end->readable = loop_event(loop, fd, EV_READ | EV_PERSIST, on_ready, conduit);
    end->writable = loop_event(loop, fd, EV_WRITE | EV_PERSIST, on_ready, conduit);
    event_add(end->readable, NULL);
}

void conduit_open(struct conduits *all, struct event_base *loop, int workload, int far)
{
    struct conduit *conduit = xnew(struct conduit);
    conduit->all = all;
    end_open(conduit, &conduit->near, loop, workload);
    end_open(conduit, &conduit->far, loop, far);
    LIST_INSERT_HEAD(&all->list, conduit, entry);
    all->count++;
}

void conduits_close(struct conduits *all)
{
    for (struct conduit *conduit = LIST_FIRST(&all->list), *next; conduit; conduit = next) {
        next = LIST_NEXT(conduit, entry);
        conduit_free(conduit);
    }
}
