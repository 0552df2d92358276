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
    struct opa_connection *conn; /* NULL while it waits for one */
    struct event *due;
    void (*done)(void *owner, const struct error *objection);
    void *owner;
    TAILQ_ENTRY(opa_query) link;
};

struct opa_connection {
    struct opa *opa;
    struct transport *transport;
    struct opa_query *query;
    unsigned status; /* 0 until the answer's head has come */
    struct http_body body;
    struct buf answer;
    LIST_ENTRY(opa_connection) link;
};

struct opa {
    const json_t *setting;
    bool (*ask_node)(void *owner);
    void *owner;
    struct turn turn;
    struct task dispatch;
    TAILQ_HEAD(, opa_query) waiting;
    LIST_HEAD(, opa_connection) connections;
    size_t connection_count, asked;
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
    while (opa->connection_count + opa->asked == 0 && !TAILQ_EMPTY(&opa->waiting))
        give_up(TAILQ_FIRST(&opa->waiting), why);
}

static void send_input(struct opa_connection *conn)
{
    const char *input = conn->query->inputs.items[conn->query->allowed];
    conn->status = 0;
    conn->answer.len = 0;
    buf_printf(transport_output(conn->transport),
               "POST /v1/data/%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\n\r\n%s",
               json_get_string(conn->opa->setting, "decision"), strlen(input), input);
}

/* `true`, or an object whose `allow` is. An undefined decision has no result at all. */
static bool read_decision(const struct opa_connection *conn, struct error *err)
{
    scoped_json json_t *answer = json_parse(buf_view(&conn->answer), err);
    const json_t *result = json_object_get(answer, "result");
    const char *reason = json_get_string(result, "reason");
    if (conn->status != 200 || !answer)
        return fail(err, "opa_failed", "OPA gave no decision, but status %u", conn->status);
    if (json_is_true(result) || json_get_bool(result, "allow"))
        return true;
    if (!result)
        return fail(err, "opa_denied", "OPA's decision %s is undefined for this call",
                    json_get_string(conn->opa->setting, "decision"));
    return fail(err, "opa_denied", "OPA does not allow it%s%.200s", reason ? ": " : "",
                reason ?: "");
}

static void take_decision(struct opa_connection *conn)
{
    struct opa_query *query = conn->query;
    struct error err;
    bool allowed = read_decision(conn, &err);
    if (allowed && ++query->allowed < query->inputs.len) {
        send_input(conn);
        return;
    }
    conn->query = NULL;
    turn_defer(&conn->opa->turn, &conn->opa->dispatch);
    query->done(query->owner, allowed ? NULL : &err);
}

/* False if it makes no sense. */
static bool read_answer(struct opa_connection *conn)
{
    struct cursor *in = &conn->transport->input, data;
    struct http_head head;
    struct error err;
    if (conn->status == 0) {
        enum http_parse parsed = http_parse_response(*in, &head, &err);
        if (parsed != HTTP_COMPLETE || !cursor_skip(in, head.len))
            return parsed == HTTP_PARTIAL;
        conn->status = head.status;
        conn->body =
            (struct http_body){ head.chunked ? HTTP_CHUNKED : HTTP_SIZED, head.content_length };
    }
    enum http_body_read read;
    while ((read = http_body_read(&conn->body, in, &data, &head, &err)) == HTTP_BODY_DATA &&
           conn->answer.len + data.len <= MAX_ANSWER)
        buf_add(&conn->answer, data.data, data.len);
    if (read == HTTP_BODY_END && cursor_empty(in)) {
        take_decision(conn);
        return true;
    }
    return read == HTTP_BODY_PARTIAL;
}

/* An answer that came late must never be taken for the next query's. */
static void hang_up(struct opa_connection *conn)
{
    conn->query = NULL;
    LIST_REMOVE(conn, link);
    conn->opa->connection_count--;
    transport_abort(conn->transport);
    turn_defer(&conn->opa->turn, &conn->opa->dispatch);
}

static void serve(void *owner)
{
    struct opa_connection *conn = owner;
    const struct transport *transport = conn->transport;
    bool sound = cursor_empty(&transport->input) || (conn->query && read_answer(conn));
    if (sound && transport->state == TRANSPORT_OPEN && !transport->write_failed)
        return;
    if (conn->query)
        give_up(conn->query,
                sound ? "it is not listening, or has hung up" : "its answer is malformed");
    else
        hang_up(conn);
}

static void on_closed(void *owner)
{
    struct opa_connection *conn = owner;
    transport_free(conn->transport);
    buf_free(&conn->answer);
    free(conn);
}

static void add_connection(struct opa *opa, int fd)
{
    static const struct transport_handler handler = { serve, on_closed };
    struct opa_connection *conn = xnew(struct opa_connection);
    *conn = (struct opa_connection){ opa, transport_new(&opa->turn, fd, &handler, conn) };
    LIST_INSERT_HEAD(&opa->connections, conn, link);
    opa->connection_count++;
    turn_defer(&opa->turn, &opa->dispatch);
}

void opa_connected(struct opa *opa, int fd)
{
    opa->asked -= opa->asked > 0;
    if (fd >= 0)
        add_connection(opa, fd);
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
    for (struct opa_connection *conn = LIST_FIRST(&opa->connections);
         conn && !TAILQ_EMPTY(&opa->waiting); conn = LIST_NEXT(conn, link)) {
        if (conn->query)
            continue;
        conn->query = TAILQ_FIRST(&opa->waiting);
        conn->query->conn = conn;
        TAILQ_REMOVE(&opa->waiting, conn->query, link);
        send_input(conn);
    }
    if (!TAILQ_EMPTY(&opa->waiting) && opa->connection_count < MAX_CONNECTIONS)
        connect_another(opa);
}

void opa_greet(struct opa *opa)
{
    opa->asked = 0;
    if (opa->connection_count == 0 && json_object_get(opa->setting, "socket"))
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
    if (!query->conn)
        TAILQ_REMOVE(&query->opa->waiting, query, link);
    else if (query->conn->query == query)
        hang_up(query->conn);
    loop_drop(&query->due);
    strv_free(&query->inputs);
    free(query);
}
