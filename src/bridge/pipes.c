#include "bridge/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>

/* tee(2) and splice(2) need a pipe to put the bytes in. This one is empty between calls. */
static const int *scratch(void)
{
    static int ends[2] = { -1, -1 };
    if (ends[0] < 0)
        (void)!pipe2(ends, O_CLOEXEC | O_NONBLOCK);
    return ends;
}

ssize_t pipe_peek(int fd, char *ret, size_t len)
{
    ssize_t copied = tee(fd, scratch()[1], len, SPLICE_F_NONBLOCK);
    return copied > 0 ? read(scratch()[0], ret, (size_t)copied) : copied;
}

void pipe_discard(int fd, size_t len)
{
    char unused[16 << 10];
    for (ssize_t moved; len > 0; len -= (size_t)moved) {
        moved = splice(fd, NULL, scratch()[1], NULL, MIN(len, sizeof unused), SPLICE_F_NONBLOCK);
        if (moved <= 0 || read(scratch()[0], unused, sizeof unused) != moved)
            return;
    }
}

void pipe_narrow(int fd)
{
    fcntl(fd, F_SETPIPE_SZ, 1);
}

size_t pipe_unread(int fd)
{
    int count = 0;
    ioctl(fd, FIONREAD, &count);
    return (size_t)count;
}

bool pipe_has_reader(int fd)
{
    return poll(&(struct pollfd){ .fd = fd }, 1, 0) == 0;
}
