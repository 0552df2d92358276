#include "node/errand.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "sandbox/messages.h"

/* The child writes the answer or an error, and then one of these. */
enum {
    MARK_ANSWER = 'a',
    MARK_ERROR = 'e',
};

enum {
    CHILD_FD = 3,
    CHUNK = 64 << 10,
};

struct errand {
    struct client *client;
    const char *content_type;
    struct event *readable;
    struct buf said;
};

static _Noreturn void be_child(int out, errand_work *work, void *arg)
{
    struct error err;
    struct buf said = { 0 };
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    if (out != CHILD_FD && dup3(out, CHILD_FD, O_CLOEXEC) < 0)
        _exit(EXIT_FAILURE);
    closefrom(CHILD_FD + 1);
    bool done = work(arg, &said, &err);
    if (!done) {
        buf_consume(&said, said.len);
        buf_put_error(&said, &err);
    }
    buf_add(&said, &(char){ done ? MARK_ANSWER : MARK_ERROR }, 1);
    uint64_t len = said.len;
    _exit(!(file_write_fd(CHILD_FD, &len, sizeof len) && file_write_fd(CHILD_FD, said.data, len)));
}

bool errand_is_abandoned(void)
{
    return poll(&(struct pollfd){ CHILD_FD }, 1, 0) > 0;
}

static void forget(struct client *client)
{
    struct errand *errand = move_ptr(&client->state);
    loop_close(&errand->readable);
    buf_free(&errand->said);
    free(errand);
}

static void conclude(struct errand *errand)
{
    struct error err;
    struct client *client = errand->client;
    struct cursor in = buf_view(&errand->said), body = { 0 };
    uint64_t len;
    bool whole =
        cursor_copy(&in, &len, sizeof len) && len == in.len && cursor_slice(&in, len - 1, &body);
    if (whole && in.data[0] == MARK_ANSWER) {
        client_begin(client, errand->content_type);
        client_send(client, body);
        move_ptr (&client->forget)(client);
        client->drained = client_free;
        return;
    }
    if (!whole || !cursor_error(&body, &err)) {
        error_set(&err, "node_failed", "the node's helper died before it had answered");
        error_set_hint(&err, "try again");
    }
    client_refuse(client, &err);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct errand *errand = arg;
    ssize_t got = read(fd, buf_reserve(&errand->said, CHUNK), CHUNK);
    if (got > 0)
        buf_commit(&errand->said, (size_t)got);
    else
        conclude(errand);
}

int errand_start(errand_work *work, void *arg, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set_errno(err, "node_failed", "cannot make a pipe");
        return -1;
    }
    scoped_fd int ours = ends[0];
    scoped_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        be_child(theirs, work, arg);
    if (pid > 0)
        return move_fd(&ours);
    error_set_errno(err, "node_failed", "cannot start a process");
    return -1;
}

bool errand_run(struct client *client, const char *content_type, errand_work *work, void *arg,
                struct error *err)
{
    int fd = errand_start(work, arg, err);
    if (fd < 0)
        return false;
    struct errand *errand = xnew(struct errand);
    *errand = (struct errand){ client, content_type };
    errand->readable =
        loop_event(client->node->loop, fd, EV_READ | EV_PERSIST, on_readable, errand);
    event_add(errand->readable, NULL);
    client->state = errand;
    client->forget = forget;
    return true;
}
