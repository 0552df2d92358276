/* Queries wait in one queue for a few kept connections, each carrying one input at a time. */
#include "proxy/ingress/opa.h"

#include "http/body.h"
#include "policy/address.h"
#include "proxy/pipeline/transport.h"
#include "proxy/socket.h"

enum {
    MAX_CONNECTIONS = 8,
    MAX_ANSWER = 64 << 10,
};

struct opa_query {
    struct opa *opa;
    struct strv inputs;
    size_t allowed;
    struct line *line; /* NULL while it waits for one */
    struct event *due;
    void (*done)(void *owner, const struct error *objection);
    void *owner;
    TAILQ_ENTRY(opa_query) link;
};

struct line {
    struct opa *opa;
    struct transport *transport;
    struct opa_query *query;
    unsigned status; /* 0 until the answer's head has come */
    struct http_body body;
    struct buf answer;
    LIST_ENTRY(line) link;
};

struct opa {
    const json_t *setting;
    bool (*ask_node)(void *owner);
    void *owner;
    struct turn turn;
    struct task dispatch;
    TAILQ_HEAD(, opa_query) waiting;
    LIST_HEAD(, line) lines;
    size_t line_count, asked;
};

static void give_up(struct opa_query *query, const char *why)
{
    struct error err;
    error_set(&err, "opa_failed", "OPA could not be consulted: %s", why);
    error_set_hint(&err, "Check the server that `opa` in node.yaml names.");
    query->done(query->owner, &err);
}

static void give_up_if_cut_off(struct opa *opa, const char *why)
{
    while (opa->line_count + opa->asked == 0 && !TAILQ_EMPTY(&opa->waiting))
        give_up(TAILQ_FIRST(&opa->waiting), why);
}

static void send_input(struct line *line)
{
    const char *input = line->query->inputs.items[line->query->allowed];
    line->status = 0;
    line->answer.len = 0;
    buf_printf(transport_output(line->transport),
               "POST /v1/data/%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\n\r\n%s",
               json_get_string(line->opa->setting, "decision"), strlen(input), input);
}

/* `true`, or an object whose `allow` is. An undefined decision has no result at all. */
static bool read_decision(const struct line *line, struct error *err)
{
    scoped_json json_t *answer = json_parse(buf_view(&line->answer), err);
    const json_t *result = json_object_get(answer, "result");
    const char *reason = json_get_string(result, "reason");
    if (line->status != 200 || !answer)
        return fail(err, "opa_failed", "OPA gave no decision, but status %u", line->status);
    if (json_is_true(result) || json_get_bool(result, "allow"))
        return true;
    if (!result)
        return fail(err, "opa_denied", "OPA's decision %s is undefined for this call",
                    json_get_string(line->opa->setting, "decision"));
    return fail(err, "opa_denied", "OPA does not allow it%s%.200s", reason ? ": " : "",
                reason ?: "");
}

static void take_decision(struct line *line)
{
    struct opa_query *query = line->query;
    struct error err;
    bool allowed = read_decision(line, &err);
    if (allowed && ++query->allowed < query->inputs.len) {
        send_input(line);
        return;
    }
    line->query = NULL;
    turn_defer(&line->opa->turn, &line->opa->dispatch);
    query->done(query->owner, allowed ? NULL : &err);
}

/* False if it makes no sense. */
static bool read_answer(struct line *line)
{
    struct cursor *in = &line->transport->input, data;
    struct http_head head;
    struct error err;
    if (line->status == 0) {
        enum http_parse parsed = http_parse_response(*in, &head, &err);
        if (parsed != HTTP_COMPLETE || !cursor_skip(in, head.len))
            return parsed == HTTP_PARTIAL;
        line->status = head.status;
        line->body =
            (struct http_body){ head.chunked ? HTTP_CHUNKED : HTTP_SIZED, head.content_length };
    }
    enum http_body_read read;
    while ((read = http_body_read(&line->body, in, &data, &head, &err)) == HTTP_BODY_DATA &&
           line->answer.len + data.len <= MAX_ANSWER)
        buf_add(&line->answer, data.data, data.len);
    if (read == HTTP_BODY_END && cursor_empty(in)) {
        take_decision(line);
        return true;
    }
    return read == HTTP_BODY_PARTIAL;
}

/* An answer that came late must never be taken for the next query's. */
static void hang_up(struct line *line)
{
    line->query = NULL;
    LIST_REMOVE(line, link);
    line->opa->line_count--;
    transport_abort(line->transport);
    turn_defer(&line->opa->turn, &line->opa->dispatch);
}

static void serve(void *owner)
{
    struct line *line = owner;
    const struct transport *transport = line->transport;
    bool sound = cursor_empty(&transport->input) || (line->query && read_answer(line));
    if (sound && transport->state == TRANSPORT_OPEN && !transport->deaf)
        return;
    if (line->query)
        give_up(line->query,
                sound ? "it is not listening, or has hung up" : "its answer is malformed");
    else
        hang_up(line);
}

static void on_closed(void *owner)
{
    struct line *line = owner;
    transport_free(line->transport);
    buf_free(&line->answer);
    free(line);
}

static void add_line(struct opa *opa, int fd)
{
    static const struct transport_handler handler = { serve, on_closed };
    struct line *line = xnew(struct line);
    *line = (struct line){ opa, transport_new(&opa->turn, fd, &handler, line) };
    LIST_INSERT_HEAD(&opa->lines, line, link);
    opa->line_count++;
    turn_defer(&opa->turn, &opa->dispatch);
}

void opa_connected(struct opa *opa, int fd)
{
    opa->asked -= opa->asked > 0;
    if (fd >= 0)
        add_line(opa, fd);
    else
        give_up_if_cut_off(opa, "it is not listening");
}

static void connect_another(struct opa *opa)
{
    struct in6_addr address;
    if (address_parse(json_get_string(opa->setting, "address") ?: "", &address))
        opa_connected(opa, socket_dial(&address, (uint16_t)json_get_integer(opa->setting, "port")));
    else if (opa->asked == 0 && opa->ask_node(opa->owner))
        opa->asked++;
    else
        give_up_if_cut_off(opa, "only a node can reach its socket, and none is running");
}

static void dispatch(void *arg)
{
    struct opa *opa = arg;
    for (struct line *line = LIST_FIRST(&opa->lines); line && !TAILQ_EMPTY(&opa->waiting);
         line = LIST_NEXT(line, link)) {
        if (line->query)
            continue;
        line->query = TAILQ_FIRST(&opa->waiting);
        line->query->line = line;
        TAILQ_REMOVE(&opa->waiting, line->query, link);
        send_input(line);
    }
    if (!TAILQ_EMPTY(&opa->waiting) && opa->line_count < MAX_CONNECTIONS)
        connect_another(opa);
}

void opa_greet(struct opa *opa)
{
    opa->asked = 0;
    if (opa->line_count == 0 && json_object_get(opa->setting, "socket"))
        connect_another(opa);
}

struct opa *opa_new(struct event_base *loop, const json_t *setting, bool (*ask_node)(void *owner),
                    void *owner)
{
    struct opa *opa = xnew(struct opa);
    *opa = (struct opa){ setting, ask_node, owner, .dispatch = { dispatch, opa } };
    turn_init(&opa->turn, loop);
    TAILQ_INIT(&opa->waiting);
    opa_greet(opa);
    return opa;
}

static void on_due(int fd, short what, void *query)
{
    give_up(query, "it did not answer in time");
}

struct opa_query *opa_query_new(struct opa *opa,
                                void (*done)(void *owner, const struct error *objection),
                                void *owner)
{
    struct opa_query *query = xnew(struct opa_query);
    *query =
        (struct opa_query){ opa, .due = loop_timer(opa->turn.loop, on_due, query), done, owner };
    loop_after(query->due, json_get_integer(opa->setting, "timeout_ms"));
    TAILQ_INSERT_TAIL(&opa->waiting, query, link);
    turn_defer(&opa->turn, &opa->dispatch);
    return query;
}

void opa_query_add(struct opa_query *query, struct cursor input)
{
    strv_add_owned(&query->inputs, xasprintf("{\"input\":%.*s}", (int)input.len, input.data));
}

void opa_query_free(struct opa_query *query)
{
    if (!query)
        return;
    if (!query->line)
        TAILQ_REMOVE(&query->opa->waiting, query, link);
    else if (query->line->query == query)
        hang_up(query->line);
    loop_drop(&query->due);
    strv_free(&query->inputs);
    free(query);
}
