/* The outpost's dealings with its porter: see bridge/porter.h. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "bridge/outpost/copy.h"
#include "bridge/outpost/outpost.h"

static bool on_frame(void *outpost, struct frame *frame)
{
    struct error err;
    const char *store;
    if (frame->type == PORTER_READY && cursor_string(&frame->body, &store))
        building_raise(outpost, store);
    else if (frame->type == PORTER_FAILED && cursor_error(&frame->body, &err))
        outpost_fail(outpost, &err);
    else
        return false;
    return true;
}

static void on_closed(void *owner)
{
    struct outpost *outpost = owner;
    struct error err;
    link_free(move_ptr(&outpost->porter));
    error_set(&err, "copy_failed", "what kept the project's copy has gone");
    outpost_fail(outpost, &err);
}

/* It keeps nothing of ours, or no pipe would ever end. */
__attribute__((noreturn)) static void be_porter(int wire, int cargo[CARGO_COUNT])
{
    int last = wire;
    for (size_t i = 0; i < CARGO_COUNT; i++)
        last = cargo[i] > last ? cargo[i] : last;
    for (int fd = STDERR_FILENO + 1; fd < last; fd++)
        if (fd != wire && fd != cargo[CARGO_PROJECT] && fd != cargo[CARGO_EARLIER] &&
            fd != cargo[CARGO_CHANGES])
            close(fd);
    close_range((unsigned)last + 1, ~0U, 0);
    copy_keep(&(struct wire){ .fd = wire }, cargo);
    _exit(EXIT_SUCCESS);
}

/* Gives the porter's end. */
static int accept_cargo(struct outpost *outpost, uint32_t channel, bool returns)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd int theirs = ends[returns];
    return channel_accept(outpost->mux, channel, returns ? CHANNEL_SOURCE : CHANNEL_SINK,
                          ends[!returns])
               ? move_fd(&theirs)
               : -1;
}

bool shipping_begin(struct outpost *outpost, const struct packet *order)
{
    static const struct link_handlers handlers = { on_frame, on_closed };
    int pair[2], cargo[CARGO_COUNT];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    for (size_t i = 0; i < CARGO_COUNT; i++)
        cargo[i] =
            i < order->count ? accept_cargo(outpost, order->channels[i], i == CARGO_CHANGES) : -1;
    outpost->porter_pid = fork();
    if (outpost->porter_pid == 0)
        be_porter(pair[1], cargo);
    close(pair[1]);
    for (size_t i = 0; i < CARGO_COUNT; i++)
        close_fd(&cargo[i]);
    outpost->porter = link_new(outpost->loop, pair[0], &handlers, outpost);
    return true;
}

void shipping_return(struct outpost *outpost)
{
    if (outpost->porter)
        link_send(outpost->porter, PORTER_RETURN, NO_BODY, NULL, 0);
}

/* With SIGCHLD ignored this waits for its end, and then fails (waitpid(2)). */
void shipping_end(struct outpost *outpost)
{
    link_free(move_ptr(&outpost->porter));
    if (outpost->porter_pid > 0)
        waitpid(outpost->porter_pid, NULL, 0);
}
