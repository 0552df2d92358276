#include "cli/connect.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/dirs.h"
#include "base/file.h"
#include "base/json.h"
#include "base/wire.h"

enum {
    READY_FD = 3,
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

/* The node outlives us, so it gets nothing of ours: a pipe that it held would never close. */
static int spawn_clean(char *program, int ready, pid_t *ret)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ready, READY_FD);
    posix_spawn_file_actions_addclosefrom_np(&files, READY_FD + 1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);

    sigset_t none, all;
    sigemptyset(&none);
    memset(&all, 0xff, sizeof all); /* sigfillset omits two, which posix_spawn would then ignore */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int cause =
        posix_spawn(ret, program, &files, &attributes, (char *[]){ program, NULL }, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return cause;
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
    scoped_free char *program = file_sibling_program("cordond");
    if (!program || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "node_failed", "cannot start the node");
    scoped_fd int ready = ends[0];
    pid_t pid;
    int cause = spawn_clean(program, ends[1], &pid);
    close(ends[1]);
    if (cause != 0) {
        error_set(err, "node_failed", "cannot run %s: %s", program, strerror(cause));
        return fail_hint(err, "keep cordond and the other helpers in the same directory as cordon");
    }
    scoped_buf struct buf said = { 0 };
    if (!file_read_fd(ready, MAX_START_ERROR, &said))
        return fail_errno(err, "node_failed", "cannot hear from the starting node");
    waitpid(pid, NULL, WNOHANG); /* the process that it detached from */
    return said.len == 0 || take_start_error(&said, err);
}
