#include "cli/brief.h"

#include <signal.h>
#include <time.h>

enum {
    PATIENCE_NS = 50 * 1000 * 1000,
};

static void interrupt(int signo)
{
}

/* Not alarm() or setitimer(): the caller may have left us one of those to die by. */
static bool make_timer(timer_t *ret)
{
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGRTMIN);
    sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = interrupt }, NULL);
    sigprocmask(SIG_UNBLOCK, &own, NULL);
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
    return timer_create(CLOCK_MONOTONIC, &event, ret) == 0;
}

/* It repeats, in case the first tick comes before the call has begun. */
static void set_timer(long nanoseconds)
{
    static timer_t timer;
    static bool made;
    made = made || make_timer(&timer);
    if (made)
        timer_settime(timer, 0, &(struct itimerspec){ { 0, nanoseconds }, { 0, nanoseconds } },
                      NULL);
}

static ssize_t finish(ssize_t result)
{
    int cause = errno;
    set_timer(0);
    errno = cause == EINTR ? EAGAIN : cause;
    return result;
}

ssize_t brief_read(int fd, void *data, size_t len)
{
    set_timer(PATIENCE_NS);
    return finish(read(fd, data, len));
}

ssize_t brief_write(int fd, const void *data, size_t len)
{
    set_timer(PATIENCE_NS);
    return finish(write(fd, data, len));
}
