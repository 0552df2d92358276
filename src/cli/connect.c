#include "cli/connect.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/dirs.h"
#include "base/file.h"
#include "base/handover.h"
#include "base/helper.h"
#include "base/host.h"
#include "base/json.h"
#include "base/text.h"
#include "base/wire.h"

enum {
    MAX_START_ERROR = 64 << 10,
};

static bool connect_in(int fd, const char *run)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    scoped_fd int dir = -1;
    if (strlen(run) + sizeof "/" NODE_SOCKET <= sizeof address.sun_path) {
        stpcpy(stpcpy(address.sun_path, run), "/" NODE_SOCKET);
    } else {
        dir = open(run, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (dir < 0)
            return false;
        address = dirs_socket_address(dir, NODE_SOCKET);
    }
    return TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0;
}

/* A request carries variables and a descriptor, so another user's listener must not get it. */
static bool check_peer(int fd, const char *run, struct error *err)
{
    uid_t user;
    pid_t pid;
    if (!host_peer(fd, &user, &pid))
        return fail_errno(err, "node_unreachable", "cannot tell who listens in %s", run);
    if (user == geteuid())
        return true;
    error_set(err, "node_foreign", "the node in %s belongs to user %u, not to you", run, user);
    return fail_hint(err, "set HOME or CORDON_HOME to a directory of your own");
}

const char *node_remote(void)
{
    const char *url = getenv("CORDON_URL");
    return url && url[0] ? text_after(url, "http://") ?: "" : NULL;
}

/* The token goes out in the clear, so it goes nowhere but to loopback. */
static int connect_remote(const char *authority, struct error *err)
{
    uint64_t port;
    const char *digits = text_after(authority, "127.0.0.1:") ?: text_after(authority, "localhost:");
    if (!digits || !text_to_number(digits, UINT16_MAX, &port)) {
        error_set(err, "usage", "CORDON_URL is not http://127.0.0.1:PORT");
        error_set_hint(err, "write it so, with nothing after the port, or unset it");
        return -1;
    }
    struct sockaddr_in address = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } };
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0 &&
        connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return move_fd(&fd);
    error_set_errno(err, "node_unreachable", "cannot reach a node at http://%s", authority);
    error_set_hint(err, "have its user run `cordon node start`, or correct CORDON_URL");
    return -1;
}

int node_connect_as_is(struct error *err)
{
    if (node_remote())
        return connect_remote(node_remote(), err);
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (!dirs_find(&dirs, err))
        return -1;
    scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect_in(fd, dirs.run))
        return check_peer(fd, dirs.run, err) ? move_fd(&fd) : -1;
    bool absent = errno == ENOENT || errno == ECONNREFUSED;
    error_set_errno(err, absent ? NODE_ABSENT : "node_unreachable",
                    "cannot reach the node at %s/" NODE_SOCKET, dirs.run);
    error_set_hint(err, "check that this is a directory of yours, or set CORDON_HOME to one");
    return -1;
}

/* Only a person may stop a node, and a caller with a token has given up being one. */
int node_connect(struct error *err)
{
    scoped_fd int fd = node_connect_as_is(err);
    if (fd < 0 || node_remote() || getenv("CORDON_TOKEN") || !handover_is_due(fd))
        return move_fd(&fd);
    return handover_dismiss(fd, err) && node_spawn(err) ? node_connect_as_is(err) : -1;
}

void node_hint_log(struct error *err)
{
    scoped(dirs_free) struct dirs dirs = { 0 };
    struct error ignored;
    if (dirs_find(&dirs, &ignored))
        error_set_hint(err, "see %s/" NODE_LOG ", and `cordon doctor`", dirs.state);
}

static bool take_start_error(const struct buf *said, struct error *err)
{
    scoped_json json_t *value = json_parse(buf_view(said), err);
    if (value) {
        json_to_error(json_object_get(value, "error") ?: value, err);
    } else {
        error_set(err, "node_failed", "the node did not start: %s", said->data);
        node_hint_log(err);
    }
    return false;
}

bool node_spawn(struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "node_failed", "cannot start the node");
    scoped_fd int ready = ends[0];
    /* The node outlives us, so it gets nothing of ours: a pipe that it held would never close. */
    pid_t pid = helper_start((char *[]){ "cordond", NULL }, &ends[1], 1, true, err);
    close(ends[1]);
    if (pid < 0)
        return false;
    scoped_buf struct buf said = { 0 };
    if (!file_read_fd(ready, MAX_START_ERROR, &said))
        return fail_errno(err, "node_failed", "cannot hear from the starting node");
    waitpid(pid, NULL, WNOHANG); /* the process that it detached from */
    return said.len == 0 || take_start_error(&said, err);
}
