#include "cli/connect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/dirs.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/json.h"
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
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0)
        return fail_errno(err, "node_unreachable", "cannot tell who listens in %s", run);
    if (peer.uid == geteuid())
        return true;
    error_set(err, "node_foreign", "the node in %s belongs to user %u, not to you", run, peer.uid);
    return fail_hint(err, "set HOME or CORDON_HOME to a directory of your own");
}

int node_connect(struct error *err)
{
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
