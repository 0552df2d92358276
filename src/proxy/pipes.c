#include "proxy/pipes.h"

#include <fcntl.h>

enum {
    SWEEP_MS = 1000,
};

static void close_ends(struct pipe_ends ends)
{
    close(ends.read);
    close(ends.write);
}

void pipes_close(struct pipes *pipes)
{
    while (pipes->spare_count > 0)
        close_ends(pipes->spare[--pipes->spare_count]);
    loop_drop(&pipes->sweep);
}

static void on_sweep(int fd, short what, void *pipes)
{
    pipes_close(pipes);
}

static bool open_ends(struct pipe_ends *ret)
{
    int fds[2];
    if (pipe2(fds, O_NONBLOCK | O_CLOEXEC) < 0)
        return false;
    /* A pipe that may not grow still works. */
    fcntl(fds[1], F_SETPIPE_SZ, PIPES_CAPACITY);
    *ret = (struct pipe_ends){ fds[0], fds[1] };
    return true;
}

bool pipes_borrow(struct pipes *pipes, struct pipe_ends *ret)
{
    if (pipes->spare_count > 0)
        *ret = pipes->spare[--pipes->spare_count];
    else if (pipes->lent_count == PIPES_MAX || !open_ends(ret))
        return false;
    pipes->lent_count++;
    return true;
}

void pipes_return(struct pipes *pipes, struct pipe_ends ends, bool empty)
{
    pipes->lent_count--;
    if (!empty) {
        close_ends(ends);
        return;
    }
    pipes->spare[pipes->spare_count++] = ends;
    if (!pipes->sweep) {
        pipes->sweep = loop_timer(pipes->loop, on_sweep, pipes);
        loop_after(pipes->sweep, SWEEP_MS);
    }
}
