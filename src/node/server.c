#include "node/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/handover.h"
#include "base/host.h"
#include "base/loop.h"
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

enum {
    MAX_REQUEST_BODY = 32 << 20,
    MAX_REQUEST_WEIGHT = 256 << 20, /* 2 MiB of arguments that are not UTF-8 take half */
    ACCEPT_PAUSE_MS = 100,
    MAX_CALLS_OF_TOKEN = 256,
    MAX_READERS_BODY = 1 << 20, /* on loopback, for a role that launches nothing */
    MAX_STRANGERS_BODY = 4 << 10,
    STRANGERS_SILENCE_MS = 30000,
};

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

/* Any Authorization gives up being a person. On loopback only a token that expires counts. */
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
    if (who->role == ROLE_PERSON || who->role == ROLE_OPERATOR ||
        clients_of_token(who->name) <= MAX_CALLS_OF_TOKEN)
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
    client_become_bearer(client);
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
    client->upgrades = upgrade && cursor_is(*upgrade, STREAM_PROTOCOL);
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

/* The first `seen` bytes have been searched, so that a long request is searched only once. */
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
            lends_key(in, seen) || cursor_starts_with(head.target, PROVIDERS_PATH);
    if (parsed == HTTP_INVALID || !check_framing(&head, &err) ||
        (client->remote && !check_stranger(client, &head, &err)))
        client_refuse(client, &err);
    else if (cursor_skip(&in, head.len) && cursor_slice(&in, head.content_length, &body))
        take_request(client, &head, body);
    else if (seen < head.len)
        invite_body(client, &head);
}

void server_take_remote(struct node *node, int fd)
{
    struct client *client = client_new_stranger(node, fd, on_readable);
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
    struct client *client = client_new(node, move_fd(&fd), on_readable);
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
        loop_event(node->loop, move_fd(&fd), EV_READ | EV_PERSIST, on_connection, node);
    event_add(node->listening, NULL);
    return true;
}

void server_close(struct node *node)
{
    if (!node->listening)
        return;
    scoped_free char *path = path_join(node->dirs.run, NODE_SOCKET);
    unlink(path);
    loop_close(&node->listening);
}
