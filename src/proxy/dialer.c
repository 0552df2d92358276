#include "proxy/dialer.h"

#include <sys/socket.h>

#include "proxy/socket.h"

enum {
    STAGGER_MS = 250,
    ATTEMPT_MS = 30000,
};

struct attempt {
    struct dialer *dialer;
    int fd;
    struct event *settled;
};

struct dialer {
    struct event_base *loop;
    struct addresses addresses;
    uint16_t port;
    struct attempt attempts[DIALER_MAX_ADDRESSES];
    size_t started, running;
    struct event *stagger;
    int error;
    void (*done)(void *owner, int fd, int error);
    void *owner;
};

/* A refusal says most: the host is there. */
static void note_failure(struct dialer *dialer, int error)
{
    if (error == ECONNREFUSED ||
        ((error == ETIMEDOUT || error == ENOBUFS) && dialer->error != ECONNREFUSED))
        dialer->error = error;
}

/* A server may accept, say why it will not serve, and reset, all before we look. Asking for the
 * error clears it, so where there is something to deliver the relay is left to find it. */
static int outcome(int fd)
{
    struct sockaddr_storage peer;
    int error = 0;
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0 ||
        socket_has_unread(fd))
        return 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
    return error == ECONNRESET || error == EPIPE ? ECONNREFUSED : error ?: EHOSTUNREACH;
}

static void on_settled(int fd, short what, void *arg)
{
    struct attempt *attempt = arg;
    struct dialer *dialer = attempt->dialer;
    int error = what & EV_WRITE ? outcome(fd) : ETIMEDOUT;
    loop_drop(&attempt->settled);
    if (error == 0) {
        dialer->done(dialer->owner, move_fd(&attempt->fd), 0);
        return;
    }
    close_fd(&attempt->fd);
    dialer->running--;
    note_failure(dialer, error);
    loop_after(dialer->stagger, 0);
}

/* False if no address is left that can be tried. */
static bool start_next(struct dialer *dialer)
{
    while (dialer->started < dialer->addresses.count) {
        struct attempt *attempt = &dialer->attempts[dialer->started];
        attempt->dialer = dialer;
        attempt->fd = socket_dial(&dialer->addresses.items[dialer->started++], dialer->port);
        if (attempt->fd >= 0) {
            attempt->settled = loop_event(dialer->loop, attempt->fd, EV_WRITE, on_settled, attempt);
            loop_after(attempt->settled, ATTEMPT_MS);
            loop_after(dialer->stagger, STAGGER_MS);
            dialer->running++;
            return true;
        }
        note_failure(dialer, errno);
    }
    return false;
}

static void on_stagger(int fd, short what, void *arg)
{
    struct dialer *dialer = arg;
    if (!start_next(dialer) && dialer->running == 0)
        dialer->done(dialer->owner, -1, dialer->error);
}

struct dialer *dialer_new(struct event_base *loop, const struct addresses *addresses, uint16_t port,
                          void (*done)(void *owner, int fd, int error), void *owner)
{
    struct dialer *dialer = xnew(struct dialer);
    *dialer = (struct dialer){
        .loop = loop,
        .addresses = *addresses,
        .port = port,
        .stagger = loop_timer(loop, on_stagger, dialer),
        .error = EHOSTUNREACH,
        .done = done,
        .owner = owner,
    };
    if (!start_next(dialer))
        loop_after(dialer->stagger, 0);
    return dialer;
}

void dialer_free(struct dialer *dialer)
{
    if (!dialer)
        return;
    for (size_t i = 0; i < dialer->started; i++) {
        loop_drop(&dialer->attempts[i].settled);
        close_fd(&dialer->attempts[i].fd);
    }
    loop_drop(&dialer->stagger);
    free(dialer);
}
