#include "supervisor/session.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "sandbox/messages.h"
#include "sandbox/terminal.h"
#include "supervisor/setup.h"

enum {
    CHUNK = 64 << 10,
    MAX_CLIENT_BACKLOG = 256 << 10, /* then the process waits, as it would for a slow reader */
    MAX_LAST_CHUNKS = 64, /* more than a pipe holds: a process left behind may go on writing */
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

struct output {
    struct session *session;
    enum spawn_end end;
    enum stream_frame type;
    struct event *readable;
};

struct session {
    LIST_ENTRY(session) entry;
    struct supervisor *sup;
    uint32_t id, flags;
    bool terminal, input_is_terminal;
    bool started, finished, paused;
    json_t *notices;
    json_int_t pending; /* asks, as last announced */
    LIST_HEAD(, client) clients;
    size_t client_count;

    int fds[END_COUNT];
    struct output outputs[3];
    struct buf input; /* not yet written */
    bool input_ended;
    struct event *input_writable;
    struct event *prompt_check; /* until the process has asked for keys */

    bool terminal_is_far; /* beyond a bridge, which reports its modes */
    struct terminal_modes far_modes;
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

/* The terminal */

/* `git diff | cordon run -- less` needs the keyboard, but in `cat | cordon run -- sort` it is
 * cat's. So it is taken only once the process has shown something, and asks. */
static void check_for_prompt(evutil_socket_t fd, short what, void *arg)
{
    struct session *session = arg;
    if (!terminal_is_asking(session->fds[END_TERMINAL_PEEK]))
        return;
    tell_clients(session, STREAM_KEYS_WANTED, NO_BODY);
    event_free(move_ptr(&session->prompt_check));
}

static bool read_modes(const struct session *session, struct terminal_modes *ret)
{
    *ret = session->far_modes;
    return session->terminal_is_far || terminal_read_modes(session->fds[END_TERMINAL], ret);
}

static void resize(const struct session *session, uint32_t rows, uint32_t columns)
{
    if (session->terminal_is_far)
        inside_tell(session->sup, INIT_RESIZE, NUMBERS(session->id, rows, columns), -1);
    else
        terminal_resize(session->fds[END_TERMINAL], rows, columns);
}

bool session_hear_terminal(struct session *session, struct cursor body)
{
    uint32_t asks;
    if (!cursor_u32(&body, &session->far_modes.raw) ||
        !cursor_u32(&body, &session->far_modes.end_of_file) || !cursor_u32(&body, &asks))
        return false;
    session->terminal_is_far = true;
    if (asks && session->started)
        tell_clients(session, STREAM_KEYS_WANTED, NO_BODY);
    return true;
}

/* Output */

static void close_output(struct output *output)
{
    loop_drop(&output->readable);
    /* Closing a terminal's master would hang it up, and it may yet be opened again. */
    if (output->end != END_TERMINAL)
        close_fd(&output->session->fds[output->end]);
}

static void apply_back_pressure(struct session *session)
{
    bool full = false;
    struct client *client;
    LIST_FOREACH (client, &session->clients, entry)
        full |= link_backlog(client->link) > MAX_CLIENT_BACKLOG;
    for (size_t i = 0; full != session->paused && i < ARRAY_LEN(session->outputs); i++) {
        struct event *readable = session->outputs[i].readable;
        if (readable && full)
            event_del(readable);
        else if (readable)
            event_add(readable, NULL);
    }
    session->paused = full;
}

static void deliver(const struct session *session, enum stream_frame type, struct cursor bytes)
{
    if (session->id == MAIN_PROCESS &&
        ((session->flags & RUN_KEEP_OUTPUT) || LIST_EMPTY(&session->clients)))
        output_log_add(&session->sup->log, type, bytes);
    tell_clients(session, type, bytes);
}

static void pass_bytes(const struct output *output, struct cursor bytes)
{
    if (!output->session->started)
        setup_hear(output->session->sup, bytes);
    deliver(output->session, output->type, bytes);
}

/* False when there is no more for now. */
static bool pass_output(struct output *output)
{
    static char chunk[CHUNK];
    ssize_t got = output->readable ? read(output->session->fds[output->end], chunk, CHUNK) : 0;
    if (got > 0)
        pass_bytes(output, (struct cursor){ chunk, (size_t)got });
    else if (got == 0 || errno != EAGAIN)
        close_output(output);
    return got > 0;
}

static void on_output(evutil_socket_t fd, short what, void *arg)
{
    struct output *output = arg;
    struct event *prompt_check = output->session->prompt_check;
    pass_output(output);
    if (prompt_check && output->end == END_TERMINAL)
        event_add(prompt_check, &(struct timeval){ 0, TERMINAL_PROMPT_PAUSE_US });
    apply_back_pressure(output->session);
}

static void watch_output(struct output *output)
{
    struct session *session = output->session;
    output->readable = loop_event(session->sup->loop, session->fds[output->end],
                                  EV_READ | EV_PERSIST, on_output, output);
    event_add(output->readable, NULL);
}

/* `rest` is what a bridge could not get into the descriptor. */
static void drain_output(struct output *output, struct cursor rest)
{
    for (int chunks = 0; chunks < MAX_LAST_CHUNKS && pass_output(output);)
        chunks++;
    for (struct cursor chunk;
         output->readable && rest.len > 0 && cursor_slice(&rest, MIN(rest.len, CHUNK), &chunk);)
        pass_bytes(output, chunk);
    close_output(output);
}

static void drain(struct session *session)
{
    for (size_t i = 0; i < ARRAY_LEN(session->outputs); i++)
        drain_output(&session->outputs[i], NO_BODY);
}

void session_hear_rest(struct session *session, enum spawn_end end, struct cursor rest)
{
    for (size_t i = 0; i < ARRAY_LEN(session->outputs); i++)
        if (session->outputs[i].end == end)
            drain_output(&session->outputs[i], rest);
}

void session_say(struct session *session, struct cursor text)
{
    deliver(session, STREAM_STDERR, text);
}

void session_begin_prelude(struct session *session, int output)
{
    session->fds[END_STDERR] = output;
    watch_output(&session->outputs[1]);
}

void session_end_prelude(struct session *session)
{
    drain(session);
    session->paused = false;
}

/* Input */

static void acknowledge_input(struct session *session)
{
    struct client *client;
    LIST_FOREACH (client, &session->clients, entry) {
        if (client->unacknowledged > 0)
            link_send(client->link, STREAM_INPUT_ACK, NUMBERS(client->unacknowledged), NULL, 0);
        client->unacknowledged = 0;
    }
}

static void close_input(struct session *session)
{
    loop_drop(&session->input_writable);
    close_fd(&session->fds[END_INPUT]);
}

static void pass_input(evutil_socket_t unused, short what, void *arg)
{
    struct session *session = arg;
    if (!session->input_writable)
        return;
    int fd = event_get_fd(session->input_writable);
    ssize_t wrote = session->input.len > 0 ? write(fd, session->input.data, session->input.len) : 0;
    if (wrote < 0 && errno != EAGAIN) {
        close_input(session);
        return;
    }
    buf_consume(&session->input, wrote < 0 ? 0 : (size_t)wrote);
    if (session->input.len > 0) {
        event_add(session->input_writable, NULL);
        return;
    }
    acknowledge_input(session);
    if (session->input_ended)
        close_input(session);
}

static void end_input(struct session *session)
{
    struct terminal_modes modes;
    if (!session->input_is_terminal)
        session->input_ended = true;
    else if (session->input.len < STREAM_INPUT_WINDOW && read_modes(session, &modes))
        buf_add(&session->input, &(char){ (char)modes.end_of_file }, 1);
    pass_input(-1, 0, session);
}

/* Clients */

static void session_free(struct session *session)
{
    struct supervisor *sup = session->sup;
    close_input(session);
    loop_drop(&session->prompt_check);
    for (size_t i = 0; i < END_COUNT; i++)
        close_fd(&session->fds[i]);
    buf_free(&session->input);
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
        apply_back_pressure(session);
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
    if (owned_input && !session->input_is_terminal)
        end_input(session);
    send_signal(session, SIGCONT, true); /* nobody is left to say `fg` */
    apply_back_pressure(session);
}

static bool take_input(struct client *client, struct cursor bytes)
{
    client->unacknowledged += (uint32_t)bytes.len;
    if (client->unacknowledged > STREAM_INPUT_WINDOW)
        return false;
    buf_add(&client->session->input, bytes.data, bytes.len);
    pass_input(-1, 0, client->session);
    return true;
}

static bool on_client_frame(void *owner, struct frame *frame)
{
    struct client *client = owner;
    struct session *session = client->session;
    if (frame->type == STREAM_INPUT)
        return take_input(client, frame->body);
    if (frame->type == STREAM_KEYS) { /* like any terminal, it drops what it has no room for */
        (void)!write(session->fds[END_TERMINAL], frame->body.data, frame->body.len);
        return true;
    }

    uint32_t first = 0, second = 0;
    bool has_first = cursor_u32(&frame->body, &first);
    bool has_both = cursor_u32(&frame->body, &second);
    if (frame->type == STREAM_INPUT_END)
        end_input(session);
    else if (frame->type == STREAM_DETACH)
        client->owns_input = false;
    else if (frame->type == STREAM_SIGNAL && has_both)
        send_signal(session, first, second);
    else if (frame->type == STREAM_RESIZE && has_both)
        resize(session, first, second);
    else if (frame->type != STREAM_CLOSE_OUTPUT || !has_first)
        return false;
    else if (client->owns_input) /* a viewer's reader leaving is nothing to the process */
        close_output(&session->outputs[first == STREAM_STDERR]);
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
    bool raw = read_modes(client->session, &modes) && modes.raw;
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
    struct session *session = xnew(struct session);
    *session = (struct session){
        .sup = sup,
        .id = id,
        .flags = flags,
        .terminal = spawn_has_terminal(settings),
        .input_is_terminal = settings->streams[STDIN_FILENO] == STDIO_TERMINAL,
        .notices = json_from_strv(notices),
        .outputs = { { session, END_STDOUT, STREAM_STDOUT },
                     { session, END_STDERR, STREAM_STDERR },
                     { session, END_TERMINAL, STREAM_TERMINAL } },
    };
    memset(session->fds, -1, sizeof session->fds);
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
    struct event_base *loop = session->sup->loop;
    for (size_t end = 0; end < END_COUNT; end++)
        if (present & (1U << end))
            session->fds[end] = move_fd(fds++);
    for (struct output *out = session->outputs; out < session->outputs + 3; out++)
        if (session->fds[out->end] >= 0)
            watch_output(out);
    int input = session->fds[session->input_is_terminal ? END_TERMINAL : END_INPUT];
    if (input >= 0)
        session->input_writable = loop_event(loop, input, EV_WRITE, pass_input, session);
    if (session->fds[END_TERMINAL_PEEK] >= 0)
        session->prompt_check = loop_timer(loop, check_for_prompt, session);

    for (struct client *client = LIST_FIRST(&session->clients), *next; client; client = next) {
        next = LIST_NEXT(client, entry);
        greet(client);
        if ((session->flags & RUN_DETACH) && !next)
            client_free(client);
    }
    json_decref(move_ptr(&session->notices));
    pass_input(-1, 0, session);
    return true;
}

void session_stopped(struct session *session)
{
    on_output(-1, 0, &session->outputs[2]); /* the terminal's ^Z belongs before the shell's words */
    struct client *client;
    LIST_FOREACH (client, &session->clients, entry)
        if (!is_swamped(client))
            link_send(client->link, STREAM_STOPPED, NO_BODY, NULL, 0);
}

static void finish(struct session *session, const json_t *outcome)
{
    int in_pipe = 0;
    if (session->fds[END_INPUT_PEEK] >= 0)
        ioctl(session->fds[END_INPUT_PEEK], FIONREAD, &in_pipe);
    acknowledge_input(session);

    scoped_json json_t *last = json_copy((json_t *)outcome);
    json_object_set_new(last, "unread", json_integer(in_pipe + (json_int_t)session->input.len));
    if (session->id == MAIN_PROCESS && session->sup->audit)
        json_object_set_new(last, "refusals", audit_refusals(session->sup->audit));
    scoped_buf struct buf text = { 0 };
    json_write(&text, last);
    tell_clients(session, STREAM_EXIT, buf_view(&text));
    close_input(session);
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
    drain(session);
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
    return session && session->input_is_terminal && session->client_count > 0;
}

void sessions_drain(struct supervisor *sup)
{
    struct session *session;
    LIST_FOREACH (session, &sup->sessions, entry)
        drain(session);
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
