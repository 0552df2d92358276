#include "supervisor/session.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "sandbox/messages.h"
#include "supervisor/ends.h"
#include "supervisor/setup.h"

enum {
    MAX_CLIENT_BACKLOG = 256 << 10,
    MAX_CLIENTS = 16,
};

struct client {
    LIST_ENTRY(client) entry;
    struct session *session;
    struct link *link;
    int fd;                  /* the link's */
    uint32_t unacknowledged; /* of the session's input */
    bool owns_input;         /* it started the process, whose input ends if it vanishes */
};

struct session {
    LIST_ENTRY(session) entry;
    struct supervisor *sup;
    uint32_t id, flags;
    bool terminal, started, finished;
    json_t *notices;
    json_int_t pending; /* asks, as last announced */
    LIST_HEAD(, client) clients;
    size_t client_count;
    struct ends ends;
};

static void tell_clients(const struct session *session, enum stream_frame type, struct cursor body)
{
    struct client *client;
    LIST_FOREACH (client, &session->clients, entry)
        link_send(client->link, type, body, NULL, 0);
}

static void send_signal(const struct session *session, uint32_t signal, bool group)
{
    if (!session->finished && !(session->id == MAIN_PROCESS && setup_signal(session->sup, signal)))
        inside_tell(session->sup, INIT_SIGNAL, NUMBERS(session->id, signal, group), -1);
}

/* The process */

static void resize(const struct session *session, uint32_t rows, uint32_t columns)
{
    if (session->ends.terminal_is_far)
        inside_tell(session->sup, INIT_RESIZE, NUMBERS(session->id, rows, columns), -1);
    else
        terminal_resize(session->ends.fds[END_TERMINAL], rows, columns);
}

bool session_hear_terminal(struct session *session, struct cursor body)
{
    uint32_t asks;
    if (!cursor_u32(&body, &session->ends.far_modes.raw) ||
        !cursor_u32(&body, &session->ends.far_modes.end_of_file) || !cursor_u32(&body, &asks))
        return false;
    session->ends.terminal_is_far = true;
    if (asks && session->started)
        tell_clients(session, STREAM_KEYS_WANTED, NO_BODY);
    return true;
}

static void deliver(const struct session *session, enum stream_frame type, struct cursor bytes)
{
    if (session->id == MAIN_PROCESS &&
        ((session->flags & RUN_KEEP_OUTPUT) || LIST_EMPTY(&session->clients)))
        output_log_add(&session->sup->log, type, bytes);
    tell_clients(session, type, bytes);
}

static void on_output(void *owner, enum stream_frame type, struct cursor bytes)
{
    const struct session *session = owner;
    if (!session->started)
        setup_hear(session->sup, bytes);
    deliver(session, type, bytes);
}

static bool is_full(void *owner)
{
    const struct session *session = owner;
    const struct client *client;
    LIST_FOREACH (client, &session->clients, entry)
        if (link_backlog(client->link) > MAX_CLIENT_BACKLOG)
            return true;
    return false;
}

static void acknowledge_input(void *owner)
{
    struct session *session = owner;
    struct client *client;
    LIST_FOREACH (client, &session->clients, entry) {
        if (client->unacknowledged > 0)
            link_send(client->link, STREAM_INPUT_ACK, NUMBERS(client->unacknowledged), NULL, 0);
        client->unacknowledged = 0;
    }
}

static void ask_for_keys(void *session)
{
    tell_clients(session, STREAM_KEYS_WANTED, NO_BODY);
}

void session_hear_rest(struct session *session, enum spawn_end end, struct cursor rest)
{
    ends_drain_output(&session->ends, end, rest);
}

void session_say(struct session *session, struct cursor text)
{
    deliver(session, STREAM_STDERR, text);
}

void session_begin_prelude(struct session *session, int output)
{
    ends_begin_prelude(&session->ends, output);
}

void session_end_prelude(struct session *session)
{
    ends_end_prelude(&session->ends);
}

/* Clients */

static void session_free(struct session *session)
{
    struct supervisor *sup = session->sup;
    ends_close(&session->ends);
    json_decref(session->notices);
    LIST_REMOVE(session, entry);
    free(session);
    if (!sup->init)
        supervisor_try_exit(sup);
}

static void client_free(struct client *client)
{
    client->session->client_count--;
    LIST_REMOVE(client, entry);
    link_free(client->link);
    free(client);
}

/* Input that reaches a closed TCP socket resets it, and the output that the kernel still held is
 * lost (RFC 9112, 9.6). So such a client is only shown the end, and is freed when it hangs up. */
static void dismiss(struct client *client)
{
    int domain = AF_UNIX;
    getsockopt(client->fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof domain });
    if (domain == AF_UNIX || shutdown(client->fd, SHUT_WR) < 0)
        client_free(client);
}

/* Lets go of the clients that have everything, and of the session when all have. */
static void release(struct session *session)
{
    for (struct client *client = LIST_FIRST(&session->clients), *next; client; client = next) {
        next = LIST_NEXT(client, entry);
        if (link_backlog(client->link) == 0)
            dismiss(client);
    }
    if (LIST_EMPTY(&session->clients))
        session_free(session);
}

static void on_client_drained(void *owner)
{
    struct session *session = ((struct client *)owner)->session;
    if (session->finished)
        release(session);
    else
        ends_apply_back_pressure(&session->ends);
}

/* The workload carries on without its client, and can be attached to again. An `exec` cannot be, so
 * it is hung up on. */
static void on_client_closed(void *owner)
{
    struct client *client = owner;
    struct session *session = client->session;
    bool owned_input = client->owns_input;
    client_free(client);
    if (session->finished) {
        release(session);
        return;
    }
    if (session->id != MAIN_PROCESS)
        send_signal(session, SIGHUP, true);
    if (owned_input && !session->ends.input_is_terminal)
        ends_end_input(&session->ends);
    send_signal(session, SIGCONT, true); /* nobody is left to say `fg` */
    ends_apply_back_pressure(&session->ends);
}

static bool take_input(struct client *client, struct cursor bytes)
{
    client->unacknowledged += (uint32_t)bytes.len;
    if (client->unacknowledged > STREAM_INPUT_WINDOW)
        return false;
    ends_add_input(&client->session->ends, bytes);
    return true;
}

static bool on_client_frame(void *owner, struct frame *frame)
{
    struct client *client = owner;
    struct session *session = client->session;
    if (frame->type == STREAM_INPUT)
        return take_input(client, frame->body);
    if (frame->type == STREAM_KEYS) {
        ends_type(&session->ends, frame->body);
        return true;
    }

    uint32_t first = 0, second = 0;
    bool has_first = cursor_u32(&frame->body, &first);
    bool has_both = cursor_u32(&frame->body, &second);
    if (frame->type == STREAM_INPUT_END)
        ends_end_input(&session->ends);
    else if (frame->type == STREAM_DETACH)
        client->owns_input = false;
    else if (frame->type == STREAM_SIGNAL && has_both)
        send_signal(session, first, second);
    else if (frame->type == STREAM_RESIZE && has_both)
        resize(session, first, second);
    else if (frame->type != STREAM_CLOSE_OUTPUT || !has_first)
        return false;
    else if (client->owns_input) /* a viewer's reader leaving is nothing to the process */
        ends_close_output(&session->ends, first == STREAM_STDERR ? END_STDERR : END_STDOUT);
    return true;
}

static struct client *client_new(struct session *session, int fd)
{
    static const struct link_handlers handlers = { on_client_frame, on_client_closed,
                                                   on_client_drained };
    struct client *client = xnew(struct client);
    client->session = session;
    client->fd = fd;
    client->link = link_new(session->sup->loop, fd, &handlers, client);
    link_set_preamble(client->link, STREAM_ACCEPTED);
    LIST_INSERT_HEAD(&session->clients, client, entry);
    session->client_count++;
    return client;
}

/* A client that does not read must not make us keep a workload's endless asking, or stopping. */
static bool is_swamped(const struct client *client)
{
    return link_backlog(client->link) > 2 * (size_t)MAX_CLIENT_BACKLOG;
}

static void announce(const struct client *client, const json_t *pending)
{
    struct terminal_modes modes;
    if (is_swamped(client))
        return;
    bool raw = ends_read_modes(&client->session->ends, &modes) && modes.raw;
    scoped_json json_t *news = json_copy((json_t *)pending);
    json_object_set_new(news, "full_screen", json_boolean(raw));
    link_send_json(client->link, STREAM_PENDING, news, NULL, 0);
}

static void greet(const struct client *client)
{
    const struct session *session = client->session;
    scoped_json json_t *greeting =
        json_pack("{s:s, s:O*, s:b, s:O*}", "name", session->sup->name, "id",
                  json_object_get(session->sup->settings, "sandbox_id"), "terminal",
                  session->terminal, "notices", session->notices);
    if (session->id == MAIN_PROCESS &&
        (session->sup->policy->review || json_get_bool(session->sup->settings, "keeps_changes")))
        json_object_set_new(greeting, "review", json_true());
    link_send_json(client->link, STREAM_STARTED, greeting, NULL, 0);
    if (session->pending > 0) {
        scoped_json json_t *pending = json_pack("{s:I}", "pending", session->pending);
        announce(client, pending);
    }
}

/* Sessions */

struct session *session_new(struct supervisor *sup, uint32_t id, uint32_t flags,
                            const struct spawn_settings *settings, const struct strv *notices,
                            int client)
{
    static const struct ends_handlers handlers = { on_output, is_full, acknowledge_input,
                                                   ask_for_keys };
    struct session *session = xnew(struct session);
    *session = (struct session){
        .sup = sup,
        .id = id,
        .flags = flags,
        .terminal = spawn_has_terminal(settings),
        .notices = json_from_strv(notices),
    };
    ends_init(&session->ends, sup->loop, settings->streams[STDIN_FILENO] == STDIO_TERMINAL,
              &handlers, session);
    LIST_INSERT_HEAD(&sup->sessions, session, entry);
    client_new(session, client)->owns_input = !(flags & RUN_DETACH);
    return session;
}

struct session *session_find(const struct supervisor *sup, uint32_t id)
{
    struct session *session;
    LIST_FOREACH (session, &sup->sessions, entry)
        if (session->id == id && !session->finished)
            break;
    return session;
}

void session_attach(struct session *session, int fd)
{
    if (session->client_count >= MAX_CLIENTS) {
        close(fd);
        return;
    }
    struct client *client = client_new(session, fd);
    if (session->started)
        greet(client);
    if (session->terminal)
        send_signal(session, SIGWINCH, true); /* so that a full-screen program draws itself anew */
}

bool session_started(struct session *session, uint32_t present, int *fds)
{
    if (session->started)
        return false;
    session->started = true;
    ends_open(&session->ends, present, fds);
    for (struct client *client = LIST_FIRST(&session->clients), *next; client; client = next) {
        next = LIST_NEXT(client, entry);
        greet(client);
        if ((session->flags & RUN_DETACH) && !next)
            client_free(client);
    }
    json_decref(move_ptr(&session->notices));
    ends_pass_input(&session->ends);
    return true;
}

void session_stopped(struct session *session)
{
    ends_read_terminal(&session->ends); /* the terminal's ^Z belongs before the shell's words */
    struct client *client;
    LIST_FOREACH (client, &session->clients, entry)
        if (!is_swamped(client))
            link_send(client->link, STREAM_STOPPED, NO_BODY, NULL, 0);
}

static void finish(struct session *session, const json_t *outcome)
{
    size_t unread = ends_unread_input(&session->ends);
    acknowledge_input(session);

    scoped_json json_t *last = json_copy((json_t *)outcome);
    json_object_set_new(last, "unread", json_integer((json_int_t)unread));
    if (session->id == MAIN_PROCESS && session->sup->audit)
        json_object_set_new(last, "refusals", audit_refusals(session->sup->audit));
    scoped_buf struct buf text = { 0 };
    json_write(&text, last);
    tell_clients(session, STREAM_EXIT, buf_view(&text));
    ends_close_input(&session->ends);
    session->finished = true;
    release(session);
}

void session_exited(struct session *session, uint32_t code, const struct error *err)
{
    if (session->id == MAIN_PROCESS) {
        supervisor_end(session->sup, code, err);
        return;
    }
    scoped_json json_t *outcome =
        json_pack("{s:s, s:i, s:o*}", "reason", err ? "failed" : "exit", "code", (int)code, "error",
                  err ? json_from_error(err) : NULL);
    ends_drain(&session->ends);
    finish(session, outcome);
}

void sessions_notify(struct supervisor *sup, const json_t *pending)
{
    struct session *session;
    struct client *client;
    LIST_FOREACH (session, &sup->sessions, entry) {
        session->pending = json_get_integer(pending, "pending");
        LIST_FOREACH (client, &session->clients, entry)
            if ((session->started || sup->setup) && !session->finished)
                announce(client, pending);
    }
}

bool sessions_watched(const struct supervisor *sup)
{
    const struct session *session = session_find(sup, MAIN_PROCESS);
    return session && session->ends.input_is_terminal && session->client_count > 0;
}

void sessions_drain(struct supervisor *sup)
{
    struct session *session;
    LIST_FOREACH (session, &sup->sessions, entry)
        ends_drain(&session->ends);
}

void sessions_finish(struct supervisor *sup, const json_t *outcome)
{
    scoped_json json_t *killed =
        json_pack("{s:s, s:i}", "reason", "stopped", "code", EXIT_SIGNAL + SIGKILL);
    for (struct session *session = LIST_FIRST(&sup->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, entry);
        if (!session->finished)
            finish(session, session->id == MAIN_PROCESS ? outcome : killed);
    }
}
