#include "base/rendezvous.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/dirs.h"
#include "base/path.h"

enum {
    RETRY_MS = 20,
};

/* `join` is bind or connect. */
static int open_at(const char *path, int flags, typeof(connect) *join)
{
    scoped_free char *parent = path_parent(path);
    scoped_fd int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd int fd = dir < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    struct sockaddr_un address = dirs_socket_address(dir, path_name(path));
    return fd >= 0 && join(fd, (const void *)&address, sizeof address) == 0 ? move_fd(&fd) : -1;
}

/* The mode comes by the umask, since another may be able to replace what is at the path. */
int rendezvous_listen(const char *path, mode_t mode)
{
    mode_t mask = umask(~mode & ACCESSPERMS);
    scoped_fd int fd = open_at(path, SOCK_NONBLOCK, bind);
    umask(mask);
    return fd >= 0 && listen(fd, SOMAXCONN) == 0 ? move_fd(&fd) : -1;
}

int rendezvous_call(const char *path, long patience_ms)
{
    for (;; patience_ms -= RETRY_MS) {
        int fd = open_at(path, 0, connect);
        if (fd >= 0 || patience_ms <= 0 || (errno != ENOENT && errno != ECONNREFUSED))
            return fd;
        poll(NULL, 0, RETRY_MS);
    }
}
