#include "init/sockets.h"

#include <fcntl.h>
#include <string.h>
#include <sys/un.h>

#include "init/locate.h"
#include "init/network.h"

enum {
    MAX_OWN_SOCKETS = 4096,
};

union address {
    struct sockaddr any;
    struct sockaddr_un local;
    struct sockaddr_storage storage; /* zeroed beyond the address, so a path always ends */
};

/* A socket file that the workload bound. Holding it keeps its inode number from being reused. */
struct own_socket {
    int fd;
    dev_t device;
    ino_t inode;
};

bool socket_blocks(int socket)
{
    return !(fcntl(socket, F_GETFL) & O_NONBLOCK);
}

long socket_connect_now(int socket, const void *address, socklen_t len)
{
    int flags = fcntl(socket, F_GETFL);
    if (flags & O_NONBLOCK)
        return or_errno(connect(socket, address, len));

    fcntl(socket, F_SETFL, flags | O_NONBLOCK);
    long result = or_errno(connect(socket, address, len));
    if (result == -EINPROGRESS) /* over loopback, it is nearly always over by now */
        result = or_errno(connect(socket, address, len));
    fcntl(socket, F_SETFL, flags);
    return result == -EALREADY || result == -EAGAIN ? CALL_RETRY : result;
}

static int socket_option(int socket, int name)
{
    int value;
    socklen_t len = sizeof value;
    return getsockopt(socket, SOL_SOCKET, name, &value, &len) < 0 ? -errno : value;
}

/* Gives the pinned socket, or a negated errno. */
static int read_arguments(const struct call *call, union address *ret, socklen_t *ret_len)
{
    *ret = (union address){ .storage = { 0 } };
    *ret_len = (socklen_t)call->args[2];
    if (*ret_len > sizeof ret->storage)
        return -EINVAL;
    return call_read(call, call->args[1], ret, *ret_len) ?: call_pin_fd(call, (int)call->args[0]);
}

static bool names_a_file(int socket, const union address *address, socklen_t len)
{
    return address->any.sa_family == AF_UNIX && address->local.sun_path[0] != '\0' &&
           len <= sizeof address->local && socket_option(socket, SO_DOMAIN) == AF_UNIX;
}

static int locate_address(const struct call *call, int cwd, const union address *address, int flags,
                          struct spot *ret)
{
    char path[sizeof address->local.sun_path + 1] = "";
    memcpy(path, address->local.sun_path, sizeof address->local.sun_path);
    return cwd < 0 ? cwd : locate_from(call, cwd, path, flags, ret);
}

static bool is_own(const struct init *init, const struct stat *st)
{
    const struct own_socket *own = (const void *)init->own_sockets.data;
    for (size_t i = 0; i < init->own_sockets.len / sizeof *own; i++)
        if (own[i].device == st->st_dev && own[i].inode == st->st_ino)
            return true;
    return false;
}

/* Forgets those that were deleted, and gives the number left. */
static size_t prune_own(struct init *init)
{
    struct own_socket *own = (void *)init->own_sockets.data;
    size_t kept = 0;
    for (size_t i = 0; i < init->own_sockets.len / sizeof *own; i++) {
        struct stat st;
        if (fstat(own[i].fd, &st) == 0 && st.st_nlink > 0)
            own[kept++] = own[i];
        else
            close(own[i].fd);
    }
    init->own_sockets.len = kept * sizeof *own;
    return kept;
}

static int add_own(struct init *init, const struct spot *spot)
{
    struct stat st;
    scoped_fd int fd = openat(spot->dir, spot->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    struct own_socket own = { move_fd(&fd), st.st_dev, st.st_ino };
    buf_add(&init->own_sockets, &own, sizeof own);
    return 0;
}

static struct sockaddr_un address_of(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path, path, strnlen(path, sizeof address.sun_path));
    return address;
}

/* Whether the file has outlasted its socket. A listener does not notice this, since the kernel
 * refuses a datagram socket for its type (unix(7), EPROTOTYPE), and nothing is ever sent. */
static bool is_abandoned(const struct sockaddr_un *address)
{
    scoped_fd int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(probe, (const void *)address, sizeof *address) < 0 && errno == ECONNREFUSED;
}

/* A server replaces the file that its last run has left only if it is told ECONNREFUSED. */
static long connect_to_file(const struct call *call, int socket, const union address *address)
{
    scoped_spot struct spot spot = NO_SPOT;
    scoped_fd int cwd = call_pin_fd(call, AT_FDCWD);
    int error = locate_address(call, cwd, address, AT_SYMLINK_FOLLOW, &spot);
    if (error || !spot_exists(&spot))
        return error ?: -ENOENT;
    if (!S_ISSOCK(spot.st.st_mode))
        return -ECONNREFUSED;
    struct sockaddr_un pinned = address_of(pinned_path(spot.fd).text);
    if (!is_own(call->init, &spot.st)) {
        char path[PATH_MAX];
        error = spot_path(call, &spot, path);
        if (error)
            return error;
        if (!strv_contains(&call->init->guard.sockets, path))
            return is_abandoned(&pinned)
                       ? -ECONNREFUSED
                       : call_refuse(call, EACCES, "connect", path, "host_socket", "");
    }
    return socket_connect_now(socket, &pinned, sizeof pinned);
}

long sockets_connect(struct call *call)
{
    union address address;
    socklen_t len;
    scoped_fd int socket = read_arguments(call, &address, &len);
    if (socket < 0)
        return socket;
    if (names_a_file(socket, &address, len))
        return connect_to_file(call, socket, &address);
    sa_family_t family = address.any.sa_family;
    if ((family == AF_INET || family == AF_INET6) && socket_option(socket, SO_DOMAIN) == family)
        return network_connect(call, &socket, socket_option(socket, SO_TYPE), &address.any, len);
    return socket_connect_now(socket, &address, len); /* the network namespace fences the rest */
}

/* getsockname(2) gives back the text that was bound, and programs rely on that. So init binds the
 * caller's own text, from the directory that it was resolved from. No name in the sandbox can
 * change meanwhile; only a way through /proc could, and then the last component has to do. */
static long bind_at(int socket, int cwd, const struct spot *spot, const union address *address,
                    socklen_t len)
{
    struct sockaddr_un by_name = address_of(spot->name);
    if (fchdir(spot->through_proc ? spot->dir : cwd) < 0)
        return -errno;
    return or_errno(spot->through_proc ? bind(socket, (const void *)&by_name, sizeof by_name)
                                       : bind(socket, &address->any, len));
}

long sockets_bind(struct call *call)
{
    union address address;
    socklen_t len;
    scoped_fd int socket = read_arguments(call, &address, &len);
    if (socket < 0 || !names_a_file(socket, &address, len))
        return CALL_CONTINUE; /* Landlock lets the workload make no socket file */

    scoped_spot struct spot spot = NO_SPOT;
    scoped_fd int cwd = call_pin_fd(call, AT_FDCWD);
    int error = locate_address(call, cwd, &address, 0, &spot);
    if (error || spot_exists(&spot))
        return error ?: -EADDRINUSE;
    if (prune_own(call->init) >= MAX_OWN_SOCKETS)
        return -ENOSPC;
    error = spot_judge(call, &spot, GUARD_CREATE, S_IFSOCK, NULL) ?: call_adopt_umask(call);
    return error ?: bind_at(socket, cwd, &spot, &address, len) ?: add_own(call->init, &spot);
}

long sockets_datagram_pair(struct call *call)
{
    int flags = (int)call->args[1], pair[2], numbers[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (flags & SOCK_NONBLOCK), 0, pair) < 0)
        return -errno;
    for (size_t i = 0; i < 2; i++) {
        numbers[i] = call_give_fd(call, pair[i], -1, flags & SOCK_CLOEXEC);
        close(pair[i]);
    }
    if (numbers[0] < 0 || numbers[1] < 0)
        return -EMFILE;
    return call_write(call, call->args[3], numbers, sizeof numbers);
}
