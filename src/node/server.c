#include "node/server.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/handover.h"
#include "base/host.h"
#include "base/path.h"
#include "base/stream.h"
#include "base/text.h"
#include "base/wipe.h"
#include "http/head.h"
#include "node/api.h"
#include "node/daemon.h"
#include "node/providers.h"
#include "node/token.h"
#include "node/web/events.h"
#include "node/web/loopback.h"
#include "proxy/approval/weight.h"
#include "proxy/loop.h"

enum {
    MAX_REQUEST_BODY = 32 << 20,
    MAX_REQUEST_WEIGHT = 256 << 20, /* 2 MiB of arguments that are not UTF-8 take half */
    ACCEPT_PAUSE_MS = 100,
    MAX_CALLS_OF_TOKEN = 256,
    MAX_READERS_BODY = 1 << 20, /* on loopback, for a role that launches nothing */
    MAX_STRANGERS = 256,
    MAX_STRANGERS_BODY = 4 << 10,
    STRANGERS_SILENCE_MS = 30000,
};

/* Any other code is the request's fault. */
static const struct {
    const char *code;
    unsigned status;
} statuses[] = {
    { "not_found", 404 },
    { "name_taken", 409 },
    { "not_running", 409 },
    { "still_running", 409 },
    { "changes_waiting", 409 },
    { "apply_conflict", 409 },
    { "apply_unseen", 409 },
    { "apply_failed", 500 },
    { "request_too_large", 413 },
    { "internal", 500 },
    { "store_failed", 500 },
    { "state_unusable", 500 },
    { "sandbox_failed", 500 },
    { "node_failed", 500 },
    { "node_leaving", 503 },
    { "provider_unknown", 404 },
    { "provider_exists", 409 },
    { "provider_unconfirmed", 504 },
    { "token_invalid", 401 },
    { "forbidden", 403 },
    { "approval_settled", 409 },
    { "approval_limit", 429 },
    { "portal_busy", 429 },
    { "supervisor_silent", 504 },
    { "identity_failed", 500 },
    { "held", 409 },
    { "supervisor_outdated", 409 },
    { "relaunch_required", 409 },
    { "relaunch_impossible", 409 },
    { "policy_mismatch", 409 },
    { "revision_unconfirmed", 504 },
    { "hold_unconfirmed", 504 },
    { "would_widen", 403 },
    { "delegation_limit", 429 },
    { "delegation_lapsed", 409 },
    { "owned", 409 },
    { "origin_refused", 403 },
    { "listen_failed", 409 },
    { "node_busy", 429 },
    { "sandbox_limit", 429 },
};

static LIST_HEAD(, client) bearers;
static TAILQ_HEAD(, client) strangers = TAILQ_HEAD_INITIALIZER(strangers);
static size_t stranger_count;

static void leave_strangers(struct client *client)
{
    if (!client->strangers.tqe_prev)
        return;
    TAILQ_REMOVE(&strangers, client, strangers);
    client->strangers.tqe_prev = NULL;
    stranger_count--;
}

static void forget(struct client *client)
{
    if (client->forget)
        move_ptr (&client->forget)(client);
    client->drained = NULL;
}

void client_free(struct client *client)
{
    forget(client);
    if (client->bearers.le_prev)
        LIST_REMOVE(client, bearers);
    leave_strangers(client);
    free(client->last_event);
    event_free(client->readable);
    event_free(client->writable);
    wire_close(&client->wire);
    close_fd(&client->passed);
    client->node->clients--;
    node_stir(client->node);
    free(client);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct client *client = arg;
    if (!wire_flush(&client->wire))
        client_free(client);
    else if (client->wire.out.len > 0)
        event_add(client->writable, NULL);
    else if (client->drained)
        client->drained(client);
}

void client_send(struct client *client, struct cursor bytes)
{
    buf_add(&client->wire.out, bytes.data, bytes.len);
    event_add(client->writable, NULL);
}

static void put_head(struct client *client, unsigned status, const char *content_type)
{
    buf_printf(&client->wire.out, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\n%s%s",
               status, http_reason(status), content_type,
               status == 401 ? "WWW-Authenticate: Bearer\r\n" : "",
               client->remote ? LOOPBACK_FIELDS : "");
}

void client_begin(struct client *client, const char *content_type)
{
    put_head(client, 200, content_type);
    buf_add_text(&client->wire.out, "\r\n");
    event_add(client->writable, NULL);
}

static void answer(struct client *client, unsigned status, const char *content_type,
                   struct cursor body)
{
    forget(client);
    put_head(client, status, content_type);
    buf_printf(&client->wire.out, "Content-Length: %zu\r\n\r\n", body.len);
    buf_add(&client->wire.out, body.data, body.len);
    event_del(client->readable);
    client->drained = client_free;
    /* A node that is leaving lets its exit close the connection: that is how the client knows. */
    if (client->node->listening)
        on_writable(-1, 0, client);
    else
        wire_drain(&client->wire);
}

void client_reply_text(struct client *client, struct cursor json)
{
    answer(client, 200, "application/json", json);
}

void client_reply_as(struct client *client, const char *content_type, struct cursor body)
{
    answer(client, 200, content_type, body);
}

static void answer_json(struct client *client, unsigned status, const json_t *body)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, body);
    answer(client, status, "application/json", buf_view(&text));
}

void client_reply(struct client *client, const json_t *body)
{
    answer_json(client, 200, body);
}

void client_refuse(struct client *client, const struct error *err)
{
    unsigned status = 400;
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (strcmp(statuses[i].code, err->code) == 0)
            status = statuses[i].status;
    scoped_json json_t *body = json_pack("{s:o}", "error", json_from_error(err));
    answer_json(client, status, body);
}

int client_upgrade(struct client *client)
{
    int fd = move_fd(&client->wire.fd);
    client_free(client);
    return fd;
}

static bool check_framing(const struct http_head *head, struct error *err)
{
    if (head->chunked) {
        error_set(err, "bad_request", "the node takes no chunked request");
        return fail_hint(err, "send Content-Length");
    }
    if (head->content_length > MAX_REQUEST_BODY) {
        error_set(err, "request_too_large", "a request may have %d MiB", MAX_REQUEST_BODY >> 20);
        return fail_hint(err, "pass fewer arguments, variables or policies");
    }
    return true;
}

char *client_actor(const struct client *client)
{
    static char *person;
    const struct principal *who = &client->who;
    if (who->role != ROLE_PERSON)
        return xasprintf("%s:%s", who->inside ? "sandbox" : role_name(who->role), who->name);
    if (!person) {
        const struct passwd *user = getpwuid(geteuid());
        person = user ? text_escaped(user->pw_name) : xasprintf("%u", geteuid());
    }
    return xasprintf("person:%s", person);
}

void server_dismiss(const char *name, bool inside)
{
    for (struct client *client = LIST_FIRST(&bearers), *next; client; client = next) {
        next = LIST_NEXT(client, bearers);
        if (client->who.inside == inside && strcasecmp(client->who.name, name) == 0)
            client_free(client);
    }
}

void server_dismiss_remotes(void)
{
    while (!TAILQ_EMPTY(&strangers))
        client_free(TAILQ_FIRST(&strangers));
    for (struct client *client = LIST_FIRST(&bearers), *next; client; client = next) {
        next = LIST_NEXT(client, bearers);
        if (client->remote)
            client_free(client);
    }
}

bool client_can_replace_node(const struct client *client)
{
    return !client->remote && !client->who.inside && !daemon_is_service();
}

/* Any Authorization at all gives up being a person. On loopback only a token that expires counts.
 */
static struct principal find_principal(const struct client *client, const struct http_head *head,
                                       int64_t *ret_left_ms)
{
    struct principal who = { ROLE_UNKNOWN };
    size_t count = 0;
    for (size_t i = 0; i < head->field_count; i++)
        count += http_text_is(head->fields[i].name, "authorization");
    if (count == 0 && !client->remote)
        return (struct principal){ ROLE_PERSON };
    bool known =
        count == 1 &&
        token_identify(client->node, *http_find_field(head, "authorization"), &who, ret_left_ms) &&
        (*ret_left_ms > 0 || !client->remote);
    return known ? who : (struct principal){ ROLE_UNKNOWN };
}

/* Before its body is waited for. */
static bool check_stranger(const struct client *client, const struct http_head *head,
                           struct error *err)
{
    int64_t left_ms;
    if (!loopback_check_origin(head, err))
        return false;
    if (head->content_length <= MAX_STRANGERS_BODY)
        return true;
    enum role role = find_principal(client, head, &left_ms).role;
    if (role == ROLE_UNKNOWN)
        return loopback_refuse_stranger(err);
    if (role == ROLE_OPERATOR || head->content_length <= MAX_READERS_BODY)
        return true;
    error_set(err, "request_too_large", "a request of the role %s may have %d MiB", role_name(role),
              MAX_READERS_BODY >> 20);
    return fail_hint(err, "send a shorter one");
}

/* Or a model could take all of the node's descriptors, and a person could decide nothing. */
static bool check_share(const struct principal *who, struct error *err)
{
    size_t count = 0;
    const struct client *other;
    if (who->role == ROLE_PERSON || who->role == ROLE_OPERATOR)
        return true;
    LIST_FOREACH (other, &bearers, bearers)
        count += !other->who.inside && strcmp(other->who.name, who->name) == 0;
    if (count <= MAX_CALLS_OF_TOKEN)
        return true;
    error_set(err, "node_busy", "this token has %d requests under way", MAX_CALLS_OF_TOKEN);
    return fail_hint(err, "close one of its connections");
}

static void identify(struct client *client, const struct http_head *head)
{
    int64_t left_ms = 0;
    client->who = find_principal(client, head, &left_ms);
    if (client->who.role == ROLE_PERSON || client->who.role == ROLE_UNKNOWN)
        return;
    leave_strangers(client);
    LIST_INSERT_HEAD(&bearers, client, bearers);
    if (left_ms > 0)
        loop_after(client->readable, left_ms); /* which ends the client */
}

/* A follower of events takes up where it was. Any other client would lose its answer. */
static bool should_make_way(const struct client *client, const char *target)
{
    return client->who.role == ROLE_PERSON && !text_after(target, "/v1/node") &&
           daemon_was_upgraded() && client->node->clients == 1 + events_followers();
}

static bool serve(struct client *client, const char *method, const char *target,
                  const json_t *request, struct error *err)
{
    if (!check_share(&client->who, err))
        return false;
    if (client->remote)
        return loopback_serve(client, method, target, request, err);
    if (!should_make_way(client, target))
        return api_serve(client, method, target, request, err);
    node_leave(client->node);
    error_set(err, "node_leaving", "the node is making way for the one that is installed now");
    return fail_hint(err, "start the node, and send the request again");
}

static json_t *parse_body(struct cursor body, struct error *err)
{
    unsigned depth;
    if (weigh_json_text(body, &depth) > MAX_REQUEST_WEIGHT) {
        error_set(err, "request_too_large", "a request may take %d MiB once it is parsed",
                  MAX_REQUEST_WEIGHT >> 20);
        error_set_hint(err, "send fewer values");
        return NULL;
    }
    json_t *request = body.len > 0 ? json_parse(body, err) : json_object();
    if (!request)
        error_set_hint(err, "send a JSON object, or no body; see docs/api.md");
    return request;
}

static void take_request(struct client *client, const struct http_head *head, struct cursor body)
{
    WIPE_JSON_IF(client->wire.in.secret);
    const struct cursor *upgrade = http_find_field(head, "upgrade");
    const struct cursor *last_event = http_find_field(head, "last-event-id");
    client->last_event = last_event ? xstrndup(last_event->data, last_event->len) : NULL;
    clock_gettime(CLOCK_MONOTONIC, &client->asked_at);
    client->asked = true;
    client->upgrades = upgrade && upgrade->len == strlen(STREAM_PROTOCOL) &&
                       memcmp(upgrade->data, STREAM_PROTOCOL, upgrade->len) == 0;
    if (client->wire.fds_in.len > 0) {
        memcpy(&client->passed, client->wire.fds_in.data, sizeof(int));
        buf_consume(&client->wire.fds_in, sizeof(int));
    }
    identify(client, head);
    struct error err;
    scoped_free char *method = xstrndup(head->method.data, head->method.len);
    scoped_free char *target = xstrndup(head->target.data, head->target.len);
    scoped_json json_t *request = parse_body(body, &err);
    if (!request || !serve(client, method, target, request, &err))
        client_refuse(client, &err);
}

/* The first `seen` bytes have been searched, so that a long request is not searched over and over.
 */
static bool lends_key(struct cursor in, size_t seen)
{
    static const char member[] = "\"agent_env\"";
    return cursor_skip(&in, seen - MIN(seen, strlen(member))) &&
           memmem(in.data, in.len, member, strlen(member));
}

/* RFC 9110, 10.1.1. Nothing has been sent yet, so the socket has room. */
static void invite_body(struct client *client, const struct http_head *head)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    const struct cursor *expect = http_find_field(head, "expect");
    if (expect && http_text_is(*expect, "100-continue"))
        (void)!send(client->wire.fd, go_on, strlen(go_on), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct client *client = arg;
    size_t seen = client->wire.in.len;
    if (client->asked || what == EV_TIMEOUT || !wire_fill(&client->wire)) {
        client_free(client);
        return;
    }
    struct error err;
    struct http_head head;
    struct cursor in = buf_view(&client->wire.in), body;
    enum http_parse parsed = http_parse_request(in, &head, &err);
    if (parsed == HTTP_PARTIAL)
        return;
    if (parsed == HTTP_COMPLETE)
        client->wire.in.secret |=
            lends_key(in, seen) ||
            cursor_take(&(struct cursor){ head.target.data, head.target.len }, PROVIDERS_PATH);
    if (parsed == HTTP_INVALID || !check_framing(&head, &err) ||
        (client->remote && !check_stranger(client, &head, &err)))
        client_refuse(client, &err);
    else if (cursor_skip(&in, head.len) && cursor_slice(&in, head.content_length, &body))
        take_request(client, &head, body);
    else if (seen < head.len)
        invite_body(client, &head);
}

static struct client *client_new(struct node *node, int fd)
{
    struct client *client = xnew(struct client);
    *client = (struct client){
        .node = node,
        .wire.fd = fd,
        .readable = event_new(node->loop, fd, EV_READ | EV_PERSIST, on_readable, client),
        .writable = event_new(node->loop, fd, EV_WRITE, on_writable, client),
        .passed = -1,
    };
    node->clients++;
    event_add(client->readable, NULL);
    return client;
}

struct client *client_adopt(struct node *node, int fd, const struct principal *who)
{
    struct client *client = client_new(node, fd);
    client->who = *who;
    client->asked = true;
    clock_gettime(CLOCK_MONOTONIC, &client->asked_at);
    LIST_INSERT_HEAD(&bearers, client, bearers);
    return client;
}

/* The oldest stranger makes room, so those that say nothing cannot keep out one that has a token.
 */
void server_take_remote(struct node *node, int fd)
{
    if (stranger_count == MAX_STRANGERS)
        client_free(TAILQ_FIRST(&strangers));
    struct client *client = client_new(node, fd);
    client->remote = true;
    TAILQ_INSERT_TAIL(&strangers, client, strangers);
    stranger_count++;
    loop_after(client->readable, STRANGERS_SILENCE_MS);
    on_readable(-1, 0, client);
}

/* The rest is the listener's own time-out, so nothing outlives one that is freed meanwhile. */
int server_accept(struct event *listening)
{
    int listener = event_get_fd(listening);
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool rests = fd < 0 && (errno == EMFILE || errno == ENFILE);
    if (rests || !(event_get_events(listening) & EV_READ)) {
        event_del(listening);
        event_assign(listening, event_get_base(listening), listener,
                     rests ? 0 : EV_READ | EV_PERSIST, event_get_callback(listening),
                     event_get_callback_arg(listening));
        event_add(listening, rests ? &(struct timeval){ 0, ACCEPT_PAUSE_MS * 1000L } : NULL);
    }
    return fd;
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct node *node = arg;
    scoped_fd int fd = server_accept(node->listening);
    uid_t user;
    pid_t pid;
    if (fd < 0 || !host_peer(fd, &user, &pid) || user != geteuid())
        return;
    struct client *client = client_new(node, move_fd(&fd));
    client->pid = pid;
    on_readable(-1, 0, client); /* the request has usually come with the connection */
}

bool server_open(struct node *node, struct error *err)
{
    scoped_fd int run = open(node->dirs.run, O_PATH | O_CLOEXEC);
    scoped_fd int fd = run < 0 ? -1 : daemon_listen(run, NODE_BOUND_AS CORDON_VERSION);
    if (fd < 0 || renameat(run, NODE_BOUND_AS CORDON_VERSION, run, NODE_SOCKET) < 0)
        return fail_errno(err, "node_failed", "cannot listen in %s", node->dirs.run);
    node->listening =
        event_new(node->loop, move_fd(&fd), EV_READ | EV_PERSIST, on_connection, node);
    event_add(node->listening, NULL);
    return true;
}

void server_close(struct node *node)
{
    if (!node->listening)
        return;
    scoped_free char *path = path_join(node->dirs.run, NODE_SOCKET);
    scoped_fd int fd = event_get_fd(node->listening);
    unlink(path);
    event_free(move_ptr(&node->listening));
}
