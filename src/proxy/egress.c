/* For each connection, two things proceed side by side. Outward: decide, record, look up, check,
 * dial. Inward: give the verdict, and wait to be joined. The verdict waits for the outward outcome,
 * but not for long. When both sides are ready, hand_over gives the sockets to whatever will carry
 * the connection. */
#include <poll.h>
#include <string.h>

#include "proxy/connection.h"
#include "proxy/dns.h"
#include "proxy/socket.h"

enum {
    HOLD_BLOCKING_MS = 2000,
    HOLD_NONBLOCKING_MS = 5,
    HTTPS_PORT = 443,
};

void connection_free(struct connection *conn)
{
    TAILQ_REMOVE(&conn->egress->all, conn, link);
    if (conn->expected)
        TAILQ_REMOVE(&conn->egress->expected, conn, expected_link);
    conn->egress->count--;
    loop_drop(&conn->hold);
    loop_drop(&conn->hang_up);
    if (conn->ask)
        ask_wait_free(conn->ask);
    reach_free(conn->reach);
    peer_call_free(conn->call);
    tunnel_free(conn->tunnel);
    interception_free(conn->interception);
    rebuff_free(conn->rebuff);
    socket_reset(&conn->client);
    socket_reset(&conn->server);
    strv_free(&conn->way.actor.programs);
    free(conn->notice.text);
    free(conn);
}

static void on_finished(void *conn)
{
    connection_free(conn);
}

static void start_rebuff(struct connection *conn, int client)
{
    conn->rebuff = rebuff_new(conn->egress->config.loop, client, &conn->notice, on_finished, conn);
}

static unsigned status_for(const char *code)
{
    if (strcmp(code, "http_too_large") == 0)
        return 431;
    return strcmp(code, "http_malformed") == 0 ? 400 : 403;
}

static void on_tunnel_refused(void *owner, const struct error *why, enum rebuff_protocol protocol)
{
    struct connection *conn = owner;
    struct objection objection = { why->code, conn->rule, why->message, .hint = why->hint };
    connection_record(conn, &objection);
    conn->notice =
        (struct notice){ protocol, status_for(why->code), connection_explain(conn, &objection) };
}

static void on_tunnel_done(void *owner, int client)
{
    struct connection *conn = owner;
    tunnel_free(move_ptr(&conn->tunnel));
    if (client >= 0)
        start_rebuff(conn, client);
    else
        connection_free(conn);
}

struct pipeline *egress_pipeline(struct egress *egress)
{
    if (!egress->pipeline)
        egress->pipeline = pipeline_new(egress->config.loop, egress->config.audit);
    return egress->pipeline;
}

static void start_interception(struct connection *conn)
{
    struct egress *egress = conn->egress;
    conn->interception = interception_new(&(struct interception_config){
        .pipeline = egress_pipeline(egress),
        .audit = egress->config.audit,
        .tls = egress->config.tls,
        .reach = &egress->reach,
        .way = &conn->way,
        .rule = conn->rule ?: NETWORK_DEFAULT_RULE,
        .notice = conn->notice.text,
        .client = move_fd(&conn->client),
        .server = move_fd(&conn->server),
        .done = on_finished,
        .owner = conn,
    });
}

/* Its bytes stay unread, so only an edge tells of its leaving. */
static void on_client_stirred(int fd, short what, void *conn)
{
    if (poll(&(struct pollfd){ fd, POLLRDHUP }, 1, 0) > 0)
        connection_free(conn);
}

static void watch_waiting_client(struct connection *conn)
{
    conn->hang_up = loop_event(conn->egress->config.loop, conn->client,
                               EV_READ | EV_ET | EV_PERSIST, on_client_stirred, conn);
    event_add(conn->hang_up, NULL);
}

static void enter_portal(struct connection *conn)
{
    const struct egress_config *config = &conn->egress->config;
    config->portal(config->owner, move_fd(&conn->client), &conn->way.actor);
    connection_free(conn);
}

/* The one place that chooses how a connection is carried. An inspected one whose dial failed late
 * is carried all the same: its first request dials again, and can be told what went wrong. */
static void hand_over(struct connection *conn)
{
    bool reached = conn->server >= 0 || conn->error != 0 || conn->undialled;
    if (conn->ask)
        watch_waiting_client(conn);
    else if (conn->portal)
        enter_portal(conn);
    else if (conn->notice.text ? conn->egress->config.tls && conn->way.to.port == HTTPS_PORT
                               : conn->inspected && reached)
        start_interception(conn);
    else if (conn->error != 0)
        connection_free(conn);
    else if (conn->notice.text)
        start_rebuff(conn, move_fd(&conn->client));
    else if (conn->peer_ready)
        peer_call_carry(conn->call, move_fd(&conn->client));
    else if (conn->server >= 0)
        conn->tunnel = tunnel_new(&(struct tunnel_config){
            .pipes = &conn->egress->pipes,
            .to = &conn->way.to,
            .client = move_fd(&conn->client),
            .server = move_fd(&conn->server),
            .refused = on_tunnel_refused,
            .done = on_tunnel_done,
            .owner = conn,
        });
}

/* The owner may join the connection from its callback, so nothing may follow that. */
static void give_verdict(struct connection *conn)
{
    struct egress *egress = conn->egress;
    uint32_t id = conn->id;
    int error = conn->error;
    if (error != 0) {
        connection_free(conn);
    } else {
        loop_drop(&conn->hold);
        conn->answered = conn->expected = true;
        TAILQ_INSERT_TAIL(&egress->expected, conn, expected_link);
    }
    egress->config.verdict(egress->config.owner, id, error);
}

static void on_hold_over(int fd, short what, void *conn)
{
    give_verdict(conn);
}

void connection_settle(struct connection *conn, int error)
{
    conn->error = error;
    if (!conn->answered)
        give_verdict(conn);
    else if (conn->client >= 0)
        hand_over(conn);
}

/* An errno cannot tell anyone that the operator's proxy, or another sandbox, is at fault. */
static void explain_failure(struct connection *conn, const struct reach_outcome *outcome)
{
    const struct error *why = outcome->why;
    struct objection objection = { why->code, conn->rule, why->message, .hint = why->hint };
    connection_record(conn, &objection);
    if (destination_is_web(&conn->way.to))
        conn->notice = (struct notice){ REBUFF_UNKNOWN, outcome->error == EACCES ? 403 : 502,
                                        connection_explain(conn, &objection) };
    connection_settle(conn, conn->notice.text ? 0 : outcome->error);
}

static void refuse_as_too_many(struct connection *conn)
{
    connection_record(conn,
                      &(struct objection){ .rule = "limit", .reason = "too many connections" });
    connection_settle(conn, ENOBUFS);
}

static void fail_as_unresolved(struct connection *conn)
{
    connection_record(
        conn, &(struct objection){ .rule = conn->rule, .reason = "the name does not resolve" });
    connection_settle(conn, EHOSTUNREACH);
}

static void on_reached(void *owner, const struct reach_outcome *outcome)
{
    struct connection *conn = owner;
    reach_free(move_ptr(&conn->reach));
    conn->server = outcome->fd;
    if (outcome->error == EACCES)
        connection_refuse_by_policy(conn, outcome->verdict, outcome->address);
    else if (outcome->error == ENOBUFS)
        refuse_as_too_many(conn);
    else if (outcome->unresolved)
        fail_as_unresolved(conn);
    else if (outcome->why)
        explain_failure(conn, outcome);
    else
        connection_settle(conn, outcome->error);
}

static void on_peer_answered(void *owner, int error, const struct error *why)
{
    struct connection *conn = owner;
    conn->peer_ready = error == 0;
    if (error == ECONNRESET && conn->answered && !conn->expected)
        connection_free(conn);
    else if (why)
        explain_failure(conn, &(struct reach_outcome){ -1, error, .why = why });
    else
        connection_settle(conn, error);
}

static void hold_verdict(struct connection *conn)
{
    if (conn->answered || conn->hold)
        return;
    conn->hold = loop_timer(conn->egress->config.loop, on_hold_over, conn);
    loop_after(conn->hold, conn->blocking ? HOLD_BLOCKING_MS : HOLD_NONBLOCKING_MS);
}

/* A program that would wait in connect() waits there. Any other has more to do meanwhile. */
void connection_await_person(struct connection *conn)
{
    if (!conn->blocking)
        hold_verdict(conn);
}

void connection_reach_out(struct connection *conn)
{
    struct egress *egress = conn->egress;
    hold_verdict(conn);
    if (conn->way.to.host.kind == HOST_INTERNAL && !conn->inspected)
        conn->call = peer_call_new(&egress->peers, &conn->way.to, on_peer_answered, conn);
    else
        conn->reach = reach_new(&egress->reach, &conn->way, on_reached, conn);
}

void egress_add_peer(struct egress *egress, const char *sandbox, int fd)
{
    peers_add(&egress->peers, sandbox, fd);
}

void egress_connect(struct egress *egress, const struct dial *dial)
{
    struct connection *conn = xnew(struct connection);
    conn->egress = egress;
    conn->id = dial->id;
    conn->blocking = dial->blocking;
    conn->client = conn->server = -1;
    conn->way.actor.pid = dial->actor.pid;
    strv_foreach (program, &dial->actor.programs)
        strv_add(&conn->way.actor.programs, program);
    TAILQ_INSERT_TAIL(&egress->all, conn, link);
    egress->count++;

    bool known = destination_init(&conn->way.to, &egress->names, &dial->address, dial->port);
    if (egress->count > EGRESS_MAX_CONNECTIONS) {
        refuse_as_too_many(conn);
    } else if (!known) {
        connection_refuse(conn, &(struct objection){ "network_denied", NETWORK_DEFAULT_RULE,
                                                     "no name in this sandbox has this address",
                                                     .hint = "Look the name up again." });
    } else if (dial->program_fault) {
        connection_refuse(
            conn, &(struct objection){ "binary_changed", "binary-pin", dial->program_fault,
                                       .hint = "If that was meant, start the sandbox again." });
    } else {
        connection_judge(conn);
    }
}

void egress_joined(struct egress *egress, uint32_t id, int fd)
{
    struct connection *conn = TAILQ_FIRST(&egress->expected);
    while (conn && conn->id != id)
        conn = TAILQ_NEXT(conn, expected_link);
    if (!conn) {
        socket_reset(&fd);
    } else if (fd < 0 || socket_crowds(fd, SOCKET_SECOND)) {
        socket_reset(&fd);
        connection_free(conn);
    } else {
        TAILQ_REMOVE(&egress->expected, conn, expected_link);
        conn->expected = false;
        conn->client = fd;
        hand_over(conn);
    }
}

static bool connection_busy(const struct connection *conn)
{
    if (conn->tunnel)
        return tunnel_busy(conn->tunnel);
    if (conn->interception)
        return interception_busy(conn->interception);
    return !conn->ask && conn->client >= 0 && socket_has_unread(conn->client);
}

bool egress_busy(const struct egress *egress)
{
    const struct connection *conn;
    TAILQ_FOREACH (conn, &egress->all, link)
        if (connection_busy(conn))
            return true;
    return false;
}

struct egress *egress_new(const struct egress_config *config)
{
    struct egress *egress = xnew(struct egress);
    egress->config = *config;
    egress->reach = (struct reach_config){ &egress->resolver, config->policy->network,
                                           config->settings, &egress->peers };
    egress->resolver.loop = egress->pipes.loop = egress->peers.loop = config->loop;
    TAILQ_INIT(&egress->all);
    TAILQ_INIT(&egress->expected);
    return egress;
}

bool egress_address_of(struct egress *egress, const char *name, struct in_addr *ret)
{
    return names_address(&egress->names, name, ret);
}

void egress_serve_names(struct egress *egress, int udp, int tcp)
{
    dns_free(egress->dns);
    egress->dns = dns_new(egress->config.loop, &egress->names, udp, tcp);
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    for (struct connection *conn = TAILQ_FIRST(&egress->all), *next; conn; conn = next) {
        next = TAILQ_NEXT(conn, link);
        connection_free(conn);
    }
    pipeline_free(egress->pipeline);
    peers_close(&egress->peers);
    resolver_close(&egress->resolver);
    pipes_close(&egress->pipes);
    dns_free(egress->dns);
    names_free(&egress->names);
    free(egress);
}
