#include "node/ssh_agent.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/helper.h"
#include "base/path.h"
#include "compiler/resolve.h"

#define RELAY_SOCKET "ssh-agent.sock"

void ssh_forwarding_free(struct ssh_forwarding *forwarding)
{
    if (!forwarding)
        return;
    close_fd(&forwarding->listener);
    close_fd(&forwarding->agent);
    free(forwarding->path);
    free(forwarding);
}

/* Where a workload can write, it could have put a link to any other socket. */
static bool is_steerable(const char *path, const struct file_policy *files)
{
    struct resolver resolver = { 0 };
    scoped_trail struct trail trail = resolve(&resolver, "/", path);
    buf_free(&resolver.last);
    strv_add(&trail.links, trail.real);
    strv_foreach (step, &trail.links)
        if (file_policy_access(files, step) == FILE_WRITABLE)
            return true;
    return false;
}

static int pin_agent(const char *path, const struct file_policy *files, struct error *err)
{
    if (!path || path[0] != '/') {
        error_set(err, "ssh_agent_missing",
                  "the policy forwards your SSH agent, but SSH_AUTH_SOCK is not an absolute path");
    } else if (is_steerable(path, files)) {
        error_set(err, "grant_refused", "SSH_AUTH_SOCK is %s, where the workload can write", path);
        error_set_hint(err, "keep the agent's socket outside the project and `read_write`");
        return -1;
    } else {
        scoped_fd int agent = open(path, O_PATH | O_CLOEXEC);
        scoped_fd int trial = agent < 0 ? -1 : ssh_relay_connect(agent);
        if (trial >= 0)
            return move_fd(&agent);
        error_set_errno(err, "ssh_agent_missing", "no SSH agent answers at %s", path);
    }
    error_set_hint(err, "start one with `eval $(ssh-agent); ssh-add`, or leave out --ssh-agent");
    return -1;
}

static bool listen_in(const char *path, struct ssh_forwarding *forwarding)
{
    scoped_free char *real = realpath(path, NULL);
    scoped_fd int dir = real ? open(real, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0)
        return false;
    struct sockaddr_un address = dirs_socket_address(dir, RELAY_SOCKET);
    unlinkat(dir, RELAY_SOCKET, 0); /* an earlier start's */
    forwarding->path = path_join(real, RELAY_SOCKET);
    forwarding->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return forwarding->listener >= 0 &&
           bind(forwarding->listener, (const void *)&address, sizeof address) == 0 &&
           listen(forwarding->listener, SOMAXCONN) == 0;
}

struct ssh_forwarding *ssh_forwarding_new(const char *agent_path, const char *dir,
                                          const struct file_policy *files, struct error *err)
{
    struct ssh_forwarding *forwarding = xnew(struct ssh_forwarding);
    *forwarding = (struct ssh_forwarding){ NULL, -1, pin_agent(agent_path, files, err) };
    if (forwarding->agent >= 0) {
        if (listen_in(dir, forwarding))
            return forwarding;
        error_set_errno(err, "state_unusable", "cannot make a socket in %s", dir);
        error_set_hint(err, "check that its disk has room");
    }
    ssh_forwarding_free(forwarding);
    return NULL;
}

bool ssh_forwarding_start(const struct ssh_forwarding *forwarding, int end, struct error *err)
{
    scoped_fd int owned = end;
    if (owned < 0) /* it failed to start, which its supervisor reports */
        return true;
    int fds[] = { forwarding->listener, forwarding->agent, owned };
    return helper_start((char *[]){ "cordond", SSH_RELAY_ARGUMENT, NULL }, fds, ARRAY_LEN(fds),
                        true, err) >= 0;
}
