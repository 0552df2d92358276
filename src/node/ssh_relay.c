/* Of the agent protocol (draft-ietf-sshm-ssh-agent, 3) this reads a message's length, its type and
 * an extension's name. Each client gets a process, which passes one message at a time. */
#include <endian.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/host.h"
#include "node/ssh_agent.h"

#define SESSION_BIND "session-bind@openssh.com" /* what `ssh-add -h` rests on */

enum {
    LISTENER_FD = 3,
    AGENT_FD,
    END_FD,

    MAX_CLIENTS = 64,
    MAX_MESSAGE = 256 << 10, /* as in OpenSSH */

    AGENT_FAILURE = 5,
    AGENT_LIST = 11,
    AGENT_SIGN = 13,
    AGENT_EXTENSION = 27,
};

int ssh_relay_connect(int agent)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    scoped_free char *path = host_path_of(agent);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    const struct timeval patience = { .tv_sec = 2 }; /* for an agent whose queue is full */
    scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, (const void *)&address, sizeof address) < 0)
        return -1;
    return move_fd(&fd);
}

static bool receive(int fd, struct buf *message)
{
    uint32_t len;
    buf_consume(message, message->len);
    if (recv(fd, &len, sizeof len, MSG_WAITALL) != sizeof len)
        return false;
    len = be32toh(len);
    if (len == 0 || len > MAX_MESSAGE ||
        recv(fd, buf_reserve(message, len), len, MSG_WAITALL) != (ssize_t)len)
        return false;
    buf_commit(message, len);
    return true;
}

static bool transmit(int fd, const char *message, size_t len)
{
    uint32_t prefix = htobe32((uint32_t)len);
    return file_write_fd(fd, &prefix, sizeof prefix) && file_write_fd(fd, message, len);
}

static bool may_pass(const struct buf *message)
{
    char type = message->data[0];
    struct cursor rest = { message->data + 1, message->len - 1 }, name;
    uint32_t len;
    return type == AGENT_LIST || type == AGENT_SIGN ||
           (type == AGENT_EXTENSION && cursor_u32(&rest, &len) && len == strlen(SESSION_BIND) &&
            cursor_slice(&rest, len, &name) && memcmp(name.data, SESSION_BIND, len) == 0);
}

static _Noreturn void serve(int client, pid_t relay)
{
    struct buf message = { 0 };
    host_die_with_parent();
    close(LISTENER_FD);
    int agent = getppid() == relay ? ssh_relay_connect(AGENT_FD) : -1;
    for (bool sound = agent >= 0; sound && receive(client, &message);)
        sound = !may_pass(&message)
                    ? transmit(client, &(char){ AGENT_FAILURE }, 1)
                    : transmit(agent, message.data, message.len) && receive(agent, &message) &&
                          transmit(client, message.data, message.len);
    _exit(EXIT_SUCCESS);
}

int ssh_relay_main(void)
{
    pid_t self = getpid();
    setsid(); /* it outlives the node */
    struct pollfd ready[] = { { END_FD, POLLIN }, { LISTENER_FD, POLLIN } };
    for (int clients = 0; TEMP_FAILURE_RETRY(poll(ready, ARRAY_LEN(ready), -1)) > 0 &&
                          !ready[0].revents && ready[1].revents == POLLIN;) {
        while (waitpid(-1, NULL, WNOHANG) > 0)
            clients--;
        scoped_fd int client = accept4(LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
        pid_t child = client >= 0 && clients < MAX_CLIENTS ? fork() : -1;
        if (child == 0)
            serve(client, self);
        clients += child > 0;
    }
    return EXIT_SUCCESS;
}
