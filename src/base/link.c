#include "base/link.h"

#include "base/alloc.h"
#include "base/loop.h"

struct link {
    struct wire wire;
    struct event *readable, *writable;
    const struct link_handlers *handlers;
    void *owner;
    const char *preamble;
    bool dispatching, freed;
};

void link_free(struct link *link)
{
    if (!link)
        return;
    if (link->dispatching) {
        link->freed = true;
        return;
    }
    event_free(link->readable);
    event_free(link->writable);
    wire_close(&link->wire);
    free(link);
}

void link_poll(struct link *link)
{
    if (link->dispatching)
        return;
    link->dispatching = true;
    wire_fill(&link->wire);
    bool sensible = true;
    for (struct frame frame; sensible && !link->freed && wire_next(&link->wire, &frame);) {
        sensible = link->handlers->frame(link->owner, &frame);
        frame_close(&frame);
    }
    link->dispatching = false;
    if (link->freed)
        link_free(link);
    else if (!sensible || link->wire.broken)
        link->handlers->closed(link->owner);
}

static void on_readable(evutil_socket_t fd, short what, void *link)
{
    link_poll(link);
}

static void flush(struct link *link)
{
    wire_flush(&link->wire);
    if (link->wire.out.len > 0)
        event_add(link->writable, NULL);
    else if (link->wire.out.secret)
        buf_free(&link->wire.out);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct link *link = arg;
    flush(link);
    if (link->wire.out.len == 0 && link->handlers->drained)
        link->handlers->drained(link->owner);
}

struct link *link_new(struct event_base *loop, int fd, const struct link_handlers *handlers,
                      void *owner)
{
    struct link *link = xnew(struct link);
    evutil_make_socket_nonblocking(fd);
    link->wire.fd = fd;
    link->readable = loop_event(loop, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = loop_event(loop, fd, EV_WRITE, on_writable, link);
    link->handlers = handlers;
    link->owner = owner;
    event_add(link->readable, NULL);
    return link;
}

void link_set_preamble(struct link *link, const char *text)
{
    link->preamble = text;
}

void link_send(struct link *link, uint16_t type, struct cursor body, const int *fds, size_t count)
{
    bool waiting = link->wire.out.len > 0;
    if (link->preamble)
        buf_add_text(&link->wire.out, move_ptr(&link->preamble));
    wire_queue(&link->wire, type, body, fds, count);
    if (!waiting)
        flush(link);
}

void link_send_json(struct link *link, uint16_t type, const json_t *body, const int *fds,
                    size_t count)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, body);
    link_send(link, type, buf_view(&text), fds, count);
}

void link_send_secret(struct link *link, uint16_t type, struct cursor body)
{
    link->wire.out.secret = true;
    link_send(link, type, body, NULL, 0);
}

void link_trim(struct link *link)
{
    wire_trim(&link->wire);
}

void link_pause(struct link *link, bool paused)
{
    if (paused)
        event_del(link->readable);
    else
        event_add(link->readable, NULL);
}

size_t link_backlog(const struct link *link)
{
    return link->wire.out.len;
}
