#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "base/stream.h"
#include "base/text.h"
#include "base/wire.h"
#include "proxy/approval/visit.h"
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

static void charge(struct visit *visit, size_t bytes)
{
    visit->portal->bytes += bytes - visit->charged;
    visit->charged = bytes;
}

static void stop_waiting(struct visit *visit)
{
    inquiry_free(move_ptr(&visit->inquiry));
    ask_wait_free(move_ptr(&visit->watch));
    loop_close(&visit->answer);
    visit->portal->calls -= visit->call != 0;
    visit->call = 0;
}

static void visit_free(struct visit *visit)
{
    stop_waiting(visit);
    charge(visit, 0);
    LIST_REMOVE(visit, link);
    visit->portal->count--;
    loop_drop(&visit->readable);
    loop_drop(&visit->writable);
    loop_drop(&visit->deadline);
    close_fd(&visit->fd);
    strv_free(&visit->actor.programs);
    buf_free(&visit->in);
    buf_free(&visit->body);
    buf_free(&visit->out);
    free(visit->method);
    free(visit->target);
    free(visit);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct visit *visit = arg;
    ssize_t sent = send(visit->fd, visit->out.data, visit->out.len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) {
        visit_free(visit);
        return;
    }
    buf_consume(&visit->out, sent > 0 ? (size_t)sent : 0);
    if (visit->out.len > 0) {
        event_add(visit->writable, NULL);
        loop_after(visit->deadline, PORTAL_PATIENCE_MS);
    } else if (visit->answer) {
        event_add(visit->answer, NULL);
        event_del(visit->deadline);
    } else {
        visit->state = VISIT_CLOSING;
        buf_free(&visit->out);
        charge(visit, 0);
        shutdown(visit->fd, SHUT_WR);
        event_add(visit->readable, NULL);
        loop_after(visit->deadline, LINGER_MS);
    }
}

void visit_reply(struct visit *visit, unsigned status, struct cursor json)
{
    buf_printf(&visit->out,
               "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\n\r\n",
               status, http_reason(status), json.len);
    if (!visit->method || strcmp(visit->method, "HEAD") != 0)
        buf_add(&visit->out, json.data, json.len);
    stop_waiting(visit);
    buf_free(&visit->in);
    buf_free(&visit->body);
    charge(visit, visit->out.len);
    visit->state = VISIT_WRITING;
    on_writable(-1, 0, visit);
}

void visit_reply_json(struct visit *visit, unsigned status, const json_t *body)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, body);
    buf_add_text(&text, "\n");
    visit_reply(visit, status, buf_view(&text));
}

void visit_refuse(struct visit *visit, const struct error *err)
{
    unsigned status = 400;
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (strcmp(statuses[i].code, err->code) == 0)
            status = statuses[i].status;
    scoped_json json_t *body = json_pack("{s:o}", "error", json_from_error(err));
    visit_reply_json(visit, status, body);
}

static bool too_large(struct error *err)
{
    error_set(err, "request_too_large", "a request may have %d MiB", PORTAL_MAX_BODY >> 20);
    return fail_hint(err, "split it into smaller steps");
}

static bool take_head(struct visit *visit, struct error *err)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct http_head head;
    enum http_parse parsed = http_parse_request(buf_view(&visit->in), &head, err);
    if (parsed != HTTP_COMPLETE)
        return parsed == HTTP_PARTIAL;
    if (head.content_length > PORTAL_MAX_BODY)
        return too_large(err);
    visit->method = xstrndup(head.method.data, head.method.len);
    visit->target = xstrndup(head.target.data, head.target.len);
    visit->framing = (struct http_body){ head.chunked ? HTTP_CHUNKED : HTTP_SIZED,
                                         head.chunked ? 0 : head.content_length };
    const struct cursor *upgrade = http_find_field(&head, "upgrade");
    visit->upgrades = upgrade && cursor_is(*upgrade, STREAM_PROTOCOL);
    const struct cursor *expect = http_find_field(&head, "expect");
    if (expect && head.minor_version > 0 && http_text_is(*expect, "100-continue"))
        send(visit->fd, go_on, strlen(go_on), MSG_NOSIGNAL | MSG_DONTWAIT);
    buf_consume(&visit->in, head.len);
    return true;
}

static bool take_body(struct visit *visit, bool *ret_whole, struct error *err)
{
    struct http_head trailers;
    struct cursor in = buf_view(&visit->in), data;
    enum http_body_read read;
    while ((read = http_body_read(&visit->framing, &in, &data, &trailers, err)) == HTTP_BODY_DATA)
        buf_add(&visit->body, data.data, data.len);
    buf_consume(&visit->in, visit->in.len - in.len);
    *ret_whole = read == HTTP_BODY_END;
    return read != HTTP_BODY_INVALID && (visit->body.len <= PORTAL_MAX_BODY || too_large(err));
}

static bool has_room(struct visit *visit, size_t bytes, struct error *err)
{
    charge(visit, bytes + (visit->target ? strlen(visit->target) : 0));
    if (visit->portal->bytes <= PORTAL_MAX_BYTES)
        return true;
    error_set(err, "portal_busy", "too much is under way at cordon.internal");
    return fail_hint(err, "finish or close some requests, and try again");
}

/* The request stays charged for as long as the visit waits. */
static bool take_request(struct visit *visit, struct error *err)
{
    unsigned depth;
    struct cursor body = cursor_trimmed(buf_view(&visit->body));
    cursor_take(&body, UTF8_BOM);
    size_t weight = weigh_json_text(body, &depth);
    if (weight > PORTAL_MAX_BODY)
        return too_large(err);
    if (!has_room(visit, weight, err))
        return false;
    scoped_json json_t *request = body.len > 0 ? json_parse(body, err) : json_object();
    if (request && (!json_is_object(request) || depth > PORTAL_MAX_DEPTH)) {
        error_set(err, "bad_request", "the body must be an object, nested at most %d deep",
                  PORTAL_MAX_DEPTH);
        json_decref(move_ptr(&request));
    }
    if (!request)
        return fail_hint(err, "send one JSON object");
    visit->state = VISIT_WAITING;
    event_del(visit->deadline);
    buf_free(&visit->in);
    buf_free(&visit->body);
    return visit_route(visit, request, err);
}

static bool advance(struct visit *visit, struct error *err)
{
    bool whole = false;
    if (!has_room(visit, visit->in.len + visit->body.len, err) ||
        (!visit->method && !take_head(visit, err)) ||
        (visit->method && !take_body(visit, &whole, err)))
        return false;
    return !whole || take_request(visit, err);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct visit *visit = arg;
    struct error err;
    char bytes[READ_SIZE];
    ssize_t got = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got == 0 && visit->state == VISIT_WRITING && !visit->answer) {
        event_del(visit->readable);
    } else if (got == 0 || (got < 0 && errno != EAGAIN)) {
        visit_free(visit);
    } else if (got > 0 && visit->state == VISIT_READING) {
        buf_add(&visit->in, bytes, (size_t)got);
        if (!advance(visit, &err))
            visit_refuse(visit, &err);
    }
}

static void refuse_for_node(struct visit *visit)
{
    struct error err;
    error_set(&err, "node_unavailable", "the node did not answer");
    error_set_hint(&err, "try again later");
    visit_refuse(visit, &err);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct visit *visit = arg;
    struct error err;
    error_set(&err, "request_timeout", "the request took over %d s", PORTAL_PATIENCE_MS / 1000);
    error_set_hint(&err, "send all of it at once");
    if (visit->state == VISIT_READING)
        visit_refuse(visit, &err);
    else if (visit->state == VISIT_WAITING)
        refuse_for_node(visit);
    else
        visit_free(visit);
}

static void on_node_answer(evutil_socket_t fd, short what, void *arg)
{
    struct visit *visit = arg;
    ssize_t got = recv(fd, buf_reserve(&visit->out, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
    if (got <= 0 && visit->state == VISIT_WAITING) {
        refuse_for_node(visit);
        return;
    }
    if (got > 0)
        buf_commit(&visit->out, (size_t)got);
    else
        stop_waiting(visit);
    visit->state = VISIT_WRITING;
    on_writable(-1, 0, visit);
}

void portal_relay(struct portal *portal, json_int_t call, int fd)
{
    struct visit *visit;
    LIST_FOREACH (visit, &portal->visits, link)
        if (visit->call && visit->call == call && !visit->answer)
            break;
    if (!visit) {
        close_fd(&fd);
    } else if (fd < 0) {
        refuse_for_node(visit);
    } else if (visit->upgrades) {
        int workload = move_fd(&visit->fd);
        visit_free(visit);
        conduit_open(&portal->conduits, portal->config.loop, workload, fd);
    } else {
        visit->answer = loop_event(portal->config.loop, fd, EV_READ, on_node_answer, visit);
        event_add(visit->answer, NULL);
        event_del(visit->deadline);
    }
}

void portal_serve(struct portal *portal, int fd, const struct actor *actor)
{
    if (portal->count == PORTAL_MAX_VISITS) {
        close(fd);
        return;
    }
    struct event_base *loop = portal->config.loop;
    struct visit *visit = xnew(struct visit);
    *visit = (struct visit){
        .portal = portal,
        .fd = fd,
        .actor.pid = actor->pid,
        .readable = loop_event(loop, fd, EV_READ | EV_PERSIST, on_readable, visit),
        .writable = loop_event(loop, fd, EV_WRITE, on_writable, visit),
        .deadline = loop_timer(loop, on_deadline, visit),
    };
    strv_add_all(&visit->actor.programs, &actor->programs);
    LIST_INSERT_HEAD(&portal->visits, visit, link);
    portal->count++;
    event_add(visit->readable, NULL);
    loop_after(visit->deadline, PORTAL_PATIENCE_MS);
}

struct portal *portal_new(const struct portal_config *config)
{
    struct portal *portal = xnew(struct portal);
    portal->config = *config;
    return portal;
}

void portal_free(struct portal *portal)
{
    for (struct visit *visit = LIST_FIRST(&portal->visits), *next; visit; visit = next) {
        next = LIST_NEXT(visit, link);
        visit_free(visit);
    }
    conduits_close(&portal->conduits);
    free(portal);
}
