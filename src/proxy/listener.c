#include "proxy/listener.h"

#include <sys/socket.h>

#include "proxy/socket.h"

enum {
    PAUSE_MS = 100,
};

struct listener {
    int fd;
    struct event *ready, *pause;
    void (*accepted)(void *owner, int fd);
    void *owner;
};

static void on_pause_over(int fd, short what, void *arg)
{
    struct listener *listener = arg;
    event_add(listener->ready, NULL);
}

static void on_ready(int fd, short what, void *arg)
{
    struct listener *listener = arg;
    int client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0) {
        listener->accepted(listener->owner, client);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        event_del(listener->ready);
        loop_after(listener->pause, PAUSE_MS);
    }
}

struct listener *listener_new(struct event_base *loop, int fd,
                              void (*accepted)(void *owner, int fd), void *owner)
{
    struct listener *listener = xnew(struct listener);
    *listener = (struct listener){
        .fd = fd,
        .ready = loop_event(loop, fd, EV_READ | EV_PERSIST, on_ready, listener),
        .pause = loop_timer(loop, on_pause_over, listener),
        .accepted = accepted,
        .owner = owner,
    };
    event_add(listener->ready, NULL);
    return listener;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    loop_drop(&listener->ready);
    loop_drop(&listener->pause);
    close_fd(&listener->fd);
    free(listener);
}

int listener_publish(uint16_t port, struct error *err)
{
    static const struct in6_addr loopback = { .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
    int fd = socket_listen(&loopback, port);
    if (fd >= 0)
        return fd;
    error_set_errno(err, errno == EADDRINUSE ? "port_in_use" : "publish_failed",
                    "cannot publish on 127.0.0.1:%u", port);
    error_set_hint(err, "Choose a free host port above 1023, with --publish HOSTPORT:PORT.");
    return -1;
}
