#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "base/stream.h"
#include "base/text.h"
#include "proxy/approval/portal_client.h"
#include "proxy/approval/weight.h"

enum {
    READ_SIZE = 16 << 10,
    LINGER_MS = 2000, /* closing on unread bytes would reset the answer away */
};

/* Any other code is the request's fault. */
static const struct {
    const char *code;
    unsigned status;
} statuses[] = {
    { "forbidden", 403 },       { "rule_denied", 403 },       { "not_found", 404 },
    { "request_timeout", 408 }, { "request_too_large", 413 }, { "approval_limit", 429 },
    { "portal_busy", 429 },     { "http_too_large", 431 },    { "audit_failed", 500 },
    { "internal", 500 },        { "node_unavailable", 503 },  { "rule_locked", 403 },
};

static void charge(struct portal_client *client, size_t bytes)
{
    client->portal->bytes += bytes - client->charged;
    client->charged = bytes;
}

static void stop_waiting(struct portal_client *client)
{
    inquiry_free(move_ptr(&client->inquiry));
    ask_wait_free(move_ptr(&client->watch));
    loop_close(&client->answer);
    client->portal->calls -= client->call != 0;
    client->call = 0;
}

static void client_free(struct portal_client *client)
{
    stop_waiting(client);
    charge(client, 0);
    LIST_REMOVE(client, link);
    client->portal->count--;
    loop_drop(&client->readable);
    loop_drop(&client->writable);
    loop_drop(&client->deadline);
    close_fd(&client->fd);
    strv_free(&client->actor.programs);
    buf_free(&client->in);
    buf_free(&client->body);
    buf_free(&client->out);
    free(client->method);
    free(client->target);
    free(client);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct portal_client *client = arg;
    ssize_t sent = send(client->fd, client->out.data, client->out.len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) {
        client_free(client);
        return;
    }
    buf_consume(&client->out, sent > 0 ? (size_t)sent : 0);
    if (client->out.len > 0) {
        event_add(client->writable, NULL);
        loop_after(client->deadline, PORTAL_PATIENCE_MS);
    } else if (client->answer) {
        event_add(client->answer, NULL);
        event_del(client->deadline);
    } else {
        client->state = CLIENT_CLOSING;
        buf_free(&client->out);
        charge(client, 0);
        shutdown(client->fd, SHUT_WR);
        event_add(client->readable, NULL);
        loop_after(client->deadline, LINGER_MS);
    }
}

void portal_reply(struct portal_client *client, unsigned status, struct cursor json)
{
    buf_printf(&client->out,
               "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\n\r\n",
               status, http_reason(status), json.len);
    if (!client->method || strcmp(client->method, "HEAD") != 0)
        buf_add(&client->out, json.data, json.len);
    stop_waiting(client);
    buf_free(&client->in);
    buf_free(&client->body);
    charge(client, client->out.len);
    client->state = CLIENT_WRITING;
    on_writable(-1, 0, client);
}

void portal_reply_json(struct portal_client *client, unsigned status, const json_t *body)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, body);
    buf_add_text(&text, "\n");
    portal_reply(client, status, buf_view(&text));
}

void portal_refuse(struct portal_client *client, const struct error *err)
{
    unsigned status = 400;
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (strcmp(statuses[i].code, err->code) == 0)
            status = statuses[i].status;
    scoped_json json_t *body = json_pack("{s:o}", "error", json_from_error(err));
    portal_reply_json(client, status, body);
}

static bool too_large(struct error *err)
{
    error_set(err, "request_too_large", "a request may have %d MiB", PORTAL_MAX_BODY >> 20);
    return fail_hint(err, "split it into smaller steps");
}

static bool take_head(struct portal_client *client, struct error *err)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct http_head head;
    enum http_parse parsed = http_parse_request(buf_view(&client->in), &head, err);
    if (parsed != HTTP_COMPLETE)
        return parsed == HTTP_PARTIAL;
    if (head.content_length > PORTAL_MAX_BODY)
        return too_large(err);
    client->method = xstrndup(head.method.data, head.method.len);
    client->target = xstrndup(head.target.data, head.target.len);
    client->framing = (struct http_body){ head.chunked ? HTTP_CHUNKED : HTTP_SIZED,
                                          head.chunked ? 0 : head.content_length };
    const struct cursor *upgrade = http_find_field(&head, "upgrade");
    client->upgrades = upgrade && cursor_is(*upgrade, STREAM_PROTOCOL);
    const struct cursor *expect = http_find_field(&head, "expect");
    if (expect && head.minor_version > 0 && http_text_is(*expect, "100-continue"))
        send(client->fd, go_on, strlen(go_on), MSG_NOSIGNAL | MSG_DONTWAIT);
    buf_consume(&client->in, head.len);
    return true;
}

static bool take_body(struct portal_client *client, bool *ret_whole, struct error *err)
{
    struct http_head trailers;
    struct cursor in = buf_view(&client->in), data;
    enum http_body_read read;
    while ((read = http_body_read(&client->framing, &in, &data, &trailers, err)) == HTTP_BODY_DATA)
        buf_add(&client->body, data.data, data.len);
    buf_consume(&client->in, client->in.len - in.len);
    *ret_whole = read == HTTP_BODY_END;
    return read != HTTP_BODY_INVALID && (client->body.len <= PORTAL_MAX_BODY || too_large(err));
}

static bool has_room(struct portal_client *client, size_t bytes, struct error *err)
{
    charge(client, bytes + (client->target ? strlen(client->target) : 0));
    if (client->portal->bytes <= PORTAL_MAX_BYTES)
        return true;
    error_set(err, "portal_busy", "too much is under way at cordon.internal");
    return fail_hint(err, "finish or close some requests, and try again");
}

/* The request stays charged for as long as the client waits. */
static bool take_request(struct portal_client *client, struct error *err)
{
    unsigned depth;
    struct cursor body = cursor_trimmed(buf_view(&client->body));
    cursor_take(&body, UTF8_BOM);
    size_t weight = weigh_json_text(body, &depth);
    if (weight > PORTAL_MAX_BODY)
        return too_large(err);
    if (!has_room(client, weight, err))
        return false;
    scoped_json json_t *request = body.len > 0 ? json_parse(body, err) : json_object();
    if (request && (!json_is_object(request) || depth > PORTAL_MAX_DEPTH)) {
        error_set(err, "bad_request", "the body must be an object, nested at most %d deep",
                  PORTAL_MAX_DEPTH);
        json_decref(move_ptr(&request));
    }
    if (!request)
        return fail_hint(err, "send one JSON object");
    client->state = CLIENT_WAITING;
    event_del(client->deadline);
    buf_free(&client->in);
    buf_free(&client->body);
    return portal_route(client, request, err);
}

static bool advance(struct portal_client *client, struct error *err)
{
    bool whole = false;
    if (!has_room(client, client->in.len + client->body.len, err) ||
        (!client->method && !take_head(client, err)) ||
        (client->method && !take_body(client, &whole, err)))
        return false;
    return !whole || take_request(client, err);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct portal_client *client = arg;
    struct error err;
    char bytes[READ_SIZE];
    ssize_t got = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got == 0 && client->state == CLIENT_WRITING && !client->answer) {
        event_del(client->readable);
    } else if (got == 0 || (got < 0 && errno != EAGAIN)) {
        client_free(client);
    } else if (got > 0 && client->state == CLIENT_READING) {
        buf_add(&client->in, bytes, (size_t)got);
        if (!advance(client, &err))
            portal_refuse(client, &err);
    }
}

static void refuse_for_node(struct portal_client *client)
{
    struct error err;
    error_set(&err, "node_unavailable", "the node did not answer");
    error_set_hint(&err, "try again later");
    portal_refuse(client, &err);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct portal_client *client = arg;
    struct error err;
    error_set(&err, "request_timeout", "the request took over %d s", PORTAL_PATIENCE_MS / 1000);
    error_set_hint(&err, "send all of it at once");
    if (client->state == CLIENT_READING)
        portal_refuse(client, &err);
    else if (client->state == CLIENT_WAITING)
        refuse_for_node(client);
    else
        client_free(client);
}

static void on_node_answer(evutil_socket_t fd, short what, void *arg)
{
    struct portal_client *client = arg;
    ssize_t got = recv(fd, buf_reserve(&client->out, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
    if (got <= 0 && client->state == CLIENT_WAITING) {
        refuse_for_node(client);
        return;
    }
    if (got > 0)
        buf_commit(&client->out, (size_t)got);
    else
        stop_waiting(client);
    client->state = CLIENT_WRITING;
    on_writable(-1, 0, client);
}

void portal_relay(struct portal *portal, json_int_t call, int fd)
{
    struct portal_client *client;
    LIST_FOREACH (client, &portal->clients, link)
        if (client->call && client->call == call && !client->answer)
            break;
    if (!client) {
        close_fd(&fd);
    } else if (fd < 0) {
        refuse_for_node(client);
    } else if (client->upgrades) {
        int workload = move_fd(&client->fd);
        client_free(client);
        conduit_open(&portal->conduits, portal->config.loop, workload, fd);
    } else {
        client->answer = loop_event(portal->config.loop, fd, EV_READ, on_node_answer, client);
        event_add(client->answer, NULL);
        event_del(client->deadline);
    }
}

void portal_serve(struct portal *portal, int fd, const struct actor *actor)
{
    if (portal->count == PORTAL_MAX_CLIENTS) {
        close(fd);
        return;
    }
    struct event_base *loop = portal->config.loop;
    struct portal_client *client = xnew(struct portal_client);
    *client = (struct portal_client){
        .portal = portal,
        .fd = fd,
        .actor.pid = actor->pid,
        .readable = loop_event(loop, fd, EV_READ | EV_PERSIST, on_readable, client),
        .writable = loop_event(loop, fd, EV_WRITE, on_writable, client),
        .deadline = loop_timer(loop, on_deadline, client),
    };
    strv_add_all(&client->actor.programs, &actor->programs);
    LIST_INSERT_HEAD(&portal->clients, client, link);
    portal->count++;
    event_add(client->readable, NULL);
    loop_after(client->deadline, PORTAL_PATIENCE_MS);
}

struct portal *portal_new(const struct portal_config *config)
{
    struct portal *portal = xnew(struct portal);
    portal->config = *config;
    return portal;
}

void portal_free(struct portal *portal)
{
    for (struct portal_client *client = LIST_FIRST(&portal->clients), *next; client;
         client = next) {
        next = LIST_NEXT(client, link);
        client_free(client);
    }
    conduits_close(&portal->conduits);
    free(portal);
}
