#include "probe/attempt.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/text.h"

void attempt_abandon(const char *why)
{
    fprintf(stderr, "cordon-probe: %s\n", why);
    _exit(2);
}

uint64_t attempt_number(const char *arg, uint64_t max)
{
    uint64_t number;
    if (!text_to_number(arg, max, &number))
        attempt_abandon("an argument is not a number, or is too large");
    return number;
}

char *namespace_name(const char *kind)
{
    char name[64];
    scoped_free char *path = xasprintf("/proc/self/ns/%s", kind);
    ssize_t len = readlink(path, name, sizeof name);
    return len > 0 ? xstrndup(name, (size_t)len) : NULL;
}

bool attempt_is_apart(const char *kind, const char *theirs)
{
    scoped_free char *ours = namespace_name(kind);
    if (!ours || !text_after(theirs, kind))
        attempt_abandon("cannot tell which namespace this is");
    return strcmp(ours, theirs) != 0;
}

char *attempt_fd_path(int fd)
{
    return xasprintf("/proc/self/fd/%d", fd);
}

static _Noreturn void flip_forever(volatile char *letter, char real)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        *letter = real;
        *letter = '_';
    }
}

char *attempt_flicker(const char *text, pid_t *ret_flipper)
{
    size_t len = strlen(text);
    char *copy = mmap(NULL, len + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (len == 0 || copy == MAP_FAILED)
        attempt_abandon("cannot share the text");
    memcpy(copy, text, len + 1);
    *ret_flipper = fork();
    if (*ret_flipper < 0)
        attempt_abandon("cannot fork");
    if (*ret_flipper == 0)
        flip_forever(copy + len - 1, text[len - 1]);
    while (((volatile char *)copy)[len - 1] != '_')
        usleep(100);
    return copy;
}
