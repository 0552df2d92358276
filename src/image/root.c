#include "image/root.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>

#include "base/file.h"
#include "base/host.h"
#include "base/path.h"

enum {
    MAX_TRIES = 64,
};

/* The kernel gives up on a `..` if anything on the machine was renamed or mounted meanwhile. */
int image_open(int root, const char *path, int flags)
{
    for (int tries = 1;; tries++) {
        int fd = file_open_resolved(root, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
        if (fd >= 0 || errno != EAGAIN || tries == MAX_TRIES)
            return fd;
    }
}

char *image_resolve(const char *root, const char *path)
{
    scoped_fd int top = open(root, O_PATH | O_CLOEXEC);
    scoped_fd int fd = image_open(top, path, O_PATH);
    if (fd < 0)
        return NULL;
    char real[PATH_MAX] = "";
    scoped_free char *link = host_path_of(fd);
    const char *inside = readlink(link, real, sizeof real - 1) > 0 ? path_below(real, root) : NULL;
    return inside ? path_clean("/", inside) : NULL;
}
