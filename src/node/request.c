#include "node/request.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/host.h"
#include "node/delegate/delegate.h"
#include "node/web/metrics.h"
#include "supervisor/protocol.h"

static bool bad_member(struct error *err, const char *member)
{
    error_set(err, "bad_request", "the request's `%s` is not as it must be", member);
    return fail_hint(err, "see docs/api.md");
}

bool request_read_list(const json_t *request, const char *member, struct strv *list,
                       struct error *err)
{
    return json_to_strv(json_object_get(request, member), list) || bad_member(err, member);
}

static bool read_stream(const json_t *stdio, int stream, uint32_t *ret)
{
    static const char *const members[] = { "stdin", "stdout", "stderr" };
    const char *kind = json_get_string(stdio, members[stream]) ?: "pipe";
    if (strcmp(kind, "pipe") == 0)
        *ret = STDIO_PIPE;
    else if (strcmp(kind, "terminal") == 0)
        *ret = STDIO_TERMINAL;
    else if (strcmp(kind, "passed") == 0 && stream == STDIN_FILENO)
        *ret = STDIO_PASSED;
    else if (strcmp(kind, "stdout") == 0 && stream == STDERR_FILENO)
        *ret = STDIO_STDOUT;
    else
        return false;
    return true;
}

static void read_terminal(const json_t *terminal, struct spawn_settings *ret)
{
    const json_t *chars = json_object_get(terminal, "cc");
    ret->rows = (uint32_t)json_get_integer(terminal, "rows");
    ret->columns = (uint32_t)json_get_integer(terminal, "columns");
    ret->has_modes = chars != NULL;
    ret->iflag = (uint32_t)json_get_integer(terminal, "iflag");
    ret->oflag = (uint32_t)json_get_integer(terminal, "oflag");
    ret->lflag = (uint32_t)json_get_integer(terminal, "lflag");
    for (size_t i = 0; i < SPAWN_CONTROL_CHARS; i++)
        ret->control_chars[i] = (uint8_t)json_integer_value(json_array_get(chars, i));
}

/* A caller that we may not look at, in another pid namespace or group, gets ours. */
static bool read_limits(pid_t caller, struct spawn_settings *ret, struct error *err)
{
    for (int resource = 0; resource < SPAWN_RLIMITS; resource++)
        if (!host_limit_of(caller, resource, &ret->rlimits[resource]) &&
            getrlimit(resource, &ret->rlimits[resource]) < 0)
            return fail_errno(err, "node_failed", "cannot read the caller's resource limits");
    return true;
}

/* Anything but a nameless pipe would be a piece of the host inside the sandbox. Root's workload is
 * another user, who may open /dev/stdin only if the pipe's mode allows; no path leads to it. */
static bool check_passed(int fd)
{
    return host_is_nameless_pipe(fd) && (geteuid() != 0 || fchmod(fd, 0644) == 0);
}

bool request_read_settings(const struct client *client, const json_t *request,
                           struct spawn_settings *ret, struct error *err)
{
    if (!client->upgrades) {
        error_set(err, "bad_request", "this request is answered with a stream");
        return fail_hint(err, "send `Upgrade: cordon-stream`");
    }
    const json_t *stdio = json_object_get(request, "stdio"),
                 *mask = json_object_get(request, "umask");
    for (int stream = 0; stream < 3; stream++)
        if (!read_stream(stdio, stream, &ret->streams[stream]))
            return bad_member(err, "stdio");
    if (ret->streams[STDIN_FILENO] == STDIO_PASSED ? !check_passed(client->passed)
                                                   : client->passed >= 0)
        return bad_member(err, "stdio.stdin");
    read_terminal(json_object_get(stdio, "terminal"), ret);
    ret->umask = mask ? json_integer_value(mask) & ACCESSPERMS : S_IWGRP | S_IWOTH;
    return delegate_read_rlimits(client, ret) || read_limits(client->pid, ret, err);
}

bool request_exceeds_node(const struct spawn_settings *settings)
{
    static struct rlimit own[SPAWN_RLIMITS];
    static uint32_t known;
    for (uint32_t resource = 0; resource < SPAWN_RLIMITS; resource++) {
        if (resource == known)
            getrlimit(known++, &own[resource]);
        if (settings->rlimits[resource].rlim_max > own[resource].rlim_max)
            return true;
    }
    return false;
}

void request_run(struct link *supervisor, struct client *client, const struct spawn *spawn,
                 int gate, uint32_t flags, const struct strv *notices)
{
    scoped_buf struct buf body = { 0 };
    buf_put_u32(&body, flags);
    buf_put_strv(&body, notices);
    buf_put_spawn(&body, spawn);
    int fds[1 + SPAWN_MAX_FDS];
    size_t count = 1;
    if (gate >= 0) {
        fds[count++] = gate;
        metrics_time_launch(client);
    }
    if (client->passed >= 0)
        fds[count++] = move_fd(&client->passed);
    fds[0] = client_upgrade(client);
    link_send(supervisor, SUPERVISOR_RUN, buf_view(&body), fds, count);
}
