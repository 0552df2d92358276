#include "probe/attempt.h"

#include <stdio.h>
#include <string.h>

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
