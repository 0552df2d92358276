#include "node/placement/conversation.h"

#include <pwd.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wipe.h"
#include "node/placement/capabilities.h"
#include "node/placement/roster.h"

enum {
    MAX_LINE = 16 << 20,
    CHUNK = 64 << 10,
    FAREWELL_SECONDS = 2,
};

struct conversation {
    const struct node *node;
    char *driver;
    bool supervises;
    pid_t pid; /* leads a process group; 0 once that is no longer ours to end */
    int fd;
    struct event *readable, *writable, *timer;
    struct buf in, out;

    /* The call that is under way */
    char method[32];
    json_int_t id;
    int seconds;
    conversation_fn *then; /* NULL once nobody listens */
    void *owner;

    char *next_method; /* conversation_ask's, with its parameters */
    json_t *next_params;
    json_t *start_error; /* if the program could not be started */
};

bool conversation_nonsense(struct error *err, const char *driver, const char *format, ...)
{
    char what[512];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    error_set(err, "driver_failed", "the driver %s %s", driver, what);
    return fail_hint(err,
                     "node.log in Cordon's state directory has what it wrote to standard error");
}

static void stop_listening(struct conversation *talk)
{
    loop_drop(&talk->readable);
    loop_drop(&talk->writable);
}

static void conversation_free(struct conversation *talk)
{
    if (talk->pid > 0)
        kill(-talk->pid, SIGKILL);
    stop_listening(talk);
    event_free(talk->timer);
    close_fd(&talk->fd);
    buf_free(&talk->in);
    buf_free(&talk->out);
    json_decref(talk->next_params);
    json_decref(talk->start_error);
    free(talk->next_method);
    free(talk->driver);
    free(talk);
}

/* The program may finish what it is doing, within the time that it had for that. */
void conversation_abandon(struct conversation *talk)
{
    if (!talk)
        return;
    talk->then = NULL;
    if (talk->writable)
        event_del(talk->writable);
    shutdown(talk->fd, SHUT_WR);
}

static void give_up(struct conversation *talk, const struct error *failure)
{
    conversation_fn *then = move_ptr(&talk->then);
    if (then)
        then(talk, talk->owner, NULL, failure);
    conversation_free(talk);
}

/* False if that was the end of `talk`. */
static bool deliver(struct conversation *talk, const json_t *result, const struct error *failure)
{
    move_ptr (&talk->then)(talk, talk->owner, result, failure);
    if (talk->then)
        return true;
    if (talk->fd < 0) {
        conversation_free(talk);
        return false;
    }
    conversation_abandon(talk);
    event_add(talk->timer, &(struct timeval){ FAREWELL_SECONDS });
    return true;
}

int conversation_take_stream(struct conversation *talk)
{
    stop_listening(talk);
    talk->pid = 0;
    return move_fd(&talk->fd);
}

/* Speaking */

/* A program that has stopped reading shows that by what it says next. */
static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct conversation *talk = arg;
    ssize_t sent = send(talk->fd, talk->out.data, talk->out.len, MSG_DONTWAIT | MSG_NOSIGNAL);
    buf_consume(&talk->out, sent >= 0 ? (size_t)sent : errno == EAGAIN ? 0 : talk->out.len);
    if (talk->out.len > 0)
        event_add(talk->writable, NULL);
}

void conversation_call(struct conversation *talk, const char *method, json_t *params, int seconds,
                       conversation_fn *then)
{
    scoped_json json_t *call = json_pack("{s:s, s:I, s:s, s:o}", "jsonrpc", "2.0", "id", ++talk->id,
                                         "method", method, "params", params);
    json_write(&talk->out, call);
    buf_add_text(&talk->out, "\n");
    snprintf(talk->method, sizeof talk->method, "%s", method);
    talk->seconds = seconds;
    talk->then = then;
    event_add(talk->timer, &(struct timeval){ seconds });
    on_writable(talk->fd, EV_WRITE, talk);
}

/* Listening */

static bool take_answer(struct conversation *talk, const json_t *answer)
{
    struct error err;
    const json_t *result = json_object_get(answer, "result");
    if (!result) {
        capabilities_read_error(talk->driver, json_object_get(answer, "error"), &err);
        return deliver(talk, NULL, &err);
    }
    /* A launch's secrets wait for its stream, and trust can be withdrawn meanwhile. */
    if (talk->supervises && strcmp(talk->method, "stream") == 0 &&
        !roster_check_trusted(talk->node, talk->driver, &err))
        return deliver(talk, NULL, &err);
    if (talk->id > 1)
        return deliver(talk, result, NULL);
    scoped_json json_t *capabilities = capabilities_read(talk->driver, result, &err);
    talk->supervises = json_get_bool(json_object_get(capabilities, "advert"), "supervises");
    if (!capabilities || !talk->next_method)
        return deliver(talk, capabilities, capabilities ? NULL : &err);
    conversation_call(talk, talk->next_method, move_ptr(&talk->next_params), talk->seconds,
                      talk->then);
    return true;
}

/* Blank lines and notifications are passed over. False if that was the end of `talk`. */
static bool take_line(struct conversation *talk, struct cursor line)
{
    struct error err;
    if (!talk->then || strspn(line.data, " \t\r\n") >= line.len)
        return true;
    scoped_json json_t *answer = json_parse(line, &err);
    const json_t *id = json_object_get(answer, "id"), *error = json_object_get(answer, "error");
    if (!id && json_get_string(answer, "method"))
        return true;
    if (json_is_integer(id) && json_integer_value(id) == talk->id &&
        (json_object_get(answer, "result") ? !error : json_is_object(error)))
        return take_answer(talk, answer);

    scoped_buf struct buf shown = { 0 };
    text_escape(&shown, line.data, line.len > 120 ? 120 : line.len - 1);
    conversation_nonsense(&err, talk->driver, "gave no JSON-RPC answer to `%s`, but: %s",
                          talk->method, shown.data);
    give_up(talk, &err);
    return false;
}

/* What follows the answer to `stream` is not ours to read, so this looks before it takes. */
static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct conversation *talk = arg;
    struct error err;
    char *room = buf_reserve(&talk->in, CHUNK);
    ssize_t got = recv(fd, room, CHUNK, MSG_DONTWAIT | MSG_PEEK);
    const char *end = got > 0 ? memchr(room, '\n', (size_t)got) : NULL;
    if (got > 0)
        got = recv(fd, room, end ? (size_t)(end + 1 - room) : (size_t)got, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got > 0)
        buf_commit(&talk->in, (size_t)got);
    else
        talk->pid = 0; /* its number may be another's by now */
    if (got <= 0 || talk->in.len > MAX_LINE) {
        conversation_nonsense(&err, talk->driver,
                              got <= 0 ? "ended before it had answered `%s`"
                                       : "answered `%s` with more than 16 MiB",
                              talk->method);
        give_up(talk, &err);
    } else if (end && take_line(talk, buf_view(&talk->in))) {
        buf_consume(&talk->in, talk->in.len);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct conversation *talk = arg;
    struct error err;
    if (talk->start_error) {
        json_to_error(talk->start_error, &err);
    } else {
        error_set(&err, "driver_timeout", "the driver %s did not answer `%s` within %d s",
                  talk->driver, talk->method, talk->seconds);
        error_set_hint(&err, "check its backend, and that it flushes each line that it writes");
    }
    give_up(talk, &err);
}

/* Starting */

static void make_environment(const json_t *driver, struct strv *ret)
{
    const char *name;
    const json_t *value;
    const struct passwd *account = getpwuid(geteuid());
    scoped_free char *runtime = xasprintf("/run/user/%u", geteuid());
    scoped_json json_t *all = json_pack("{s:s, s:s*, s:s*}", "PATH", DRIVER_PATH, "HOME",
                                        account ? account->pw_dir : NULL, "XDG_RUNTIME_DIR",
                                        access(runtime, W_OK) == 0 ? runtime : NULL);
    json_object_update(all, json_object_get(driver, "env"));
    json_object_foreach (all, name, value)
        strv_add_owned(ret, xasprintf("%s=%s", name, json_string_value(value)));
    for (char **entry = environ; entry && *entry; entry++)
        if (!json_object_getn(all, *entry, strcspn(*entry, "=")))
            strv_add(ret, *entry);
}

static bool start_program(struct conversation *talk, const json_t *driver, struct error *err)
{
    int pair[2];
    scoped_strv struct strv command = { 0 }, env = { 0 };
    if (!json_to_strv(json_object_get(driver, "command"), &command) || command.len == 0)
        return conversation_nonsense(err, talk->driver, "has no command");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "node_failed", "cannot make a socket pair");
    scoped_fd int theirs = pair[0];
    talk->fd = pair[1];
    make_environment(driver, &env);

    talk->pid =
        child_start(&(struct child){ command.items[0], command.items, env.items,
                                     CHILD_FDS(theirs, theirs, CHILD_SAME), .own_session = true });
    if (talk->pid < 0) {
        error_set_errno(err, "driver_unavailable", "cannot run %s, the driver %s", command.items[0],
                        talk->driver);
        error_set_hint(err, "install it, or correct its command in node.yaml");
        talk->pid = 0;
    }
    return talk->pid > 0;
}

static json_t *introduce(const struct node *node, const char *name, const json_t *driver,
                         struct error *err)
{
    scoped_free char *directory = roster_path(node, name, "own");
    scoped_free char *self = file_sibling_program("cordond");
    if (!self || !file_make_dirs(directory, 0700)) {
        error_set_errno(err, "state_unusable", "cannot make %s", directory);
        return NULL;
    }
    scoped_free char *programs = path_parent(self);
    scoped_json json_t *credential = roster_credential(node, driver, err);
    return credential
               ? json_pack("{s:i, s:o, s:o, s:O, s:O*}", "version", CONTRACT_VERSION, "directory",
                           json_from_bytes(directory), "programs", json_from_bytes(programs),
                           "options", json_object_get(driver, "options"), "credential",
                           json_is_object(credential) ? credential : NULL)
               : NULL;
}

struct conversation *conversation_open(struct node *node, const char *name, int seconds,
                                       conversation_fn *then, void *owner)
{
    WIPE_JSON_IF(true);
    struct error err;
    struct conversation *talk = xnew(struct conversation);
    *talk = (struct conversation){ node,         xstrdup(name), .fd = -1, .out.secret = true,
                                   .then = then, .owner = owner };
    talk->timer = loop_timer(node->loop, on_timer, talk);
    scoped_json json_t *driver = roster_find(node, name, &err);
    scoped_json json_t *params = driver ? introduce(node, name, driver, &err) : NULL;
    if (!params || !start_program(talk, driver, &err)) {
        talk->start_error = json_from_error(&err);
        event_active(talk->timer, EV_TIMEOUT, 0);
        return talk;
    }
    talk->readable = loop_event(node->loop, talk->fd, EV_READ | EV_PERSIST, on_readable, talk);
    talk->writable = loop_event(node->loop, talk->fd, EV_WRITE, on_writable, talk);
    event_add(talk->readable, NULL);
    conversation_call(talk, "capabilities", move_ptr(&params), seconds, then);
    return talk;
}

struct conversation *conversation_ask(struct node *node, const char *driver, const char *method,
                                      json_t *params, int seconds, conversation_fn *then,
                                      void *owner)
{
    struct conversation *talk = conversation_open(node, driver, seconds, then, owner);
    talk->next_method = method ? xstrdup(method) : NULL;
    talk->next_params = params;
    return talk;
}
