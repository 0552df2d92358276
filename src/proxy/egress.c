/* For each connection, two things proceed side by side. Outward: decide, record, look up, check,
 * dial. Inward: give the verdict, and wait to be joined. The verdict waits for the outward outcome,
 * but not for long. When both sides are ready, hand_over gives the sockets to whatever will carry
 * the connection. */
#include "proxy/egress.h"

#include <string.h>

#include "base/text.h"
#include "proxy/dns.h"
#include "proxy/interception.h"
#include "proxy/socket.h"
#include "proxy/tunnel.h"

enum {
    HOLD_BLOCKING_MS = 2000,
    HOLD_NONBLOCKING_MS = 5,
    HTTPS_PORT = 443,
};

struct egress {
    struct egress_config config;
    struct names names;
    struct dns *dns;
    struct resolver resolver;
    struct pipes pipes;
    const struct keyring *keyring; /* NULL without providers */
    struct pipeline *pipeline;     /* made when first needed */
    TAILQ_HEAD(, connection) all;
    TAILQ_HEAD(, connection) expected; /* given a verdict of 0 and not yet joined, oldest first */
    size_t count;
};

struct connection {
    struct egress *egress;
    uint32_t id;
    struct actor actor;
    struct destination to;
    const char *rule; /* that allowed it */
    bool inspected;
    bool undialled; /* on purpose: it is left to a request that is allowed */

    struct event *hold;
    bool answered, expected;
    int client;

    struct reach *reach;

    /* The outward outcome: one of these. */
    int server;
    int error;
    struct notice notice;

    struct tunnel *tunnel;
    struct interception *interception;
    struct rebuff *rebuff;
    TAILQ_ENTRY(connection) link, expected_link;
};

struct refusal {
    const char *code, *rule, *reason;
    const char *address; /* if that, and not the name, is at fault */
    const char *remedy;  /* what would allow it */
    const char *hint;    /* or else, what the client could do */
};

static void connection_free(struct connection *conn)
{
    TAILQ_REMOVE(&conn->egress->all, conn, link);
    if (conn->expected)
        TAILQ_REMOVE(&conn->egress->expected, conn, expected_link);
    conn->egress->count--;
    loop_drop(&conn->hold);
    reach_free(conn->reach);
    tunnel_free(conn->tunnel);
    interception_free(conn->interception);
    rebuff_free(conn->rebuff);
    socket_reset(&conn->client);
    socket_reset(&conn->server);
    strv_free(&conn->actor.programs);
    free(conn->notice.text);
    free(conn);
}

static struct audit_connection describe(const struct connection *conn, const char *rule,
                                        const char *reason, const char *address)
{
    struct audit_connection event = destination_event(&conn->to, &conn->actor, address);
    event.rule = rule;
    event.reason = reason;
    return event;
}

static void record_refusal(const struct connection *conn, const struct refusal *refusal)
{
    struct audit_connection event =
        describe(conn, refusal->rule, refusal->reason, refusal->address);
    event.remedy = refusal->remedy;
    audit_connection_refused(conn->egress->config.audit, &event);
}

static char *explain(const struct connection *conn, const struct refusal *refusal)
{
    scoped_free char *rule = text_escaped(refusal->rule);
    struct buf text = { 0 };
    buf_printf(&text, "cordon: %s: refused %s port %u: %s (rule %s, revision %u)\n", refusal->code,
               conn->to.host.name, conn->to.port, refusal->reason, rule,
               conn->egress->config.revision);
    if (refusal->remedy)
        buf_printf(&text, "To allow it, start the sandbox with: %s\n", refusal->remedy);
    else if (refusal->hint && refusal->hint[0])
        buf_printf(&text, "%s\n", refusal->hint);
    return buf_take(&text);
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
    struct refusal refusal = { why->code, conn->rule, why->message, .hint = why->hint };
    record_refusal(conn, &refusal);
    conn->notice = (struct notice){ protocol, status_for(why->code), explain(conn, &refusal) };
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

static struct pipeline *pipeline_of(struct egress *egress)
{
    if (!egress->pipeline)
        egress->pipeline = pipeline_new(egress->config.loop, egress->config.audit);
    return egress->pipeline;
}

static struct reach_config reach_config_of(struct egress *egress)
{
    return (struct reach_config){ &egress->resolver, egress->config.policy->network,
                                  egress->config.settings };
}

static void start_interception(struct connection *conn)
{
    struct egress *egress = conn->egress;
    conn->interception = interception_new(&(struct interception_config){
        .pipeline = pipeline_of(egress),
        .audit = egress->config.audit,
        .tls = egress->config.tls,
        .reach = reach_config_of(egress),
        .revision = egress->config.revision,
        .to = &conn->to,
        .actor = &conn->actor,
        .rule = conn->rule ?: NETWORK_DEFAULT_RULE,
        .notice = conn->notice.text,
        .client = move_fd(&conn->client),
        .server = move_fd(&conn->server),
        .done = on_finished,
        .owner = conn,
    });
}

/* The one place that chooses how a connection is carried. An inspected one whose dial failed late
 * is carried all the same: its first request dials again, and can be told what went wrong. */
static void hand_over(struct connection *conn)
{
    bool reached = conn->server >= 0 || conn->error != 0 || conn->undialled;
    if (conn->notice.text ? conn->egress->config.tls && conn->to.port == HTTPS_PORT
                          : conn->inspected && reached)
        start_interception(conn);
    else if (conn->error != 0)
        connection_free(conn);
    else if (conn->notice.text)
        start_rebuff(conn, move_fd(&conn->client));
    else if (conn->server >= 0)
        conn->tunnel = tunnel_new(&(struct tunnel_config){
            .pipes = &conn->egress->pipes,
            .to = &conn->to,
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

/* The outward outcome is known. This may free the connection. */
static void settle(struct connection *conn, int error)
{
    conn->error = error;
    if (!conn->answered)
        give_verdict(conn);
    else if (conn->client >= 0)
        hand_over(conn);
}

static void refuse(struct connection *conn, const struct refusal *refusal)
{
    record_refusal(conn, refusal);
    if (destination_is_web(&conn->to))
        conn->notice = (struct notice){ REBUFF_UNKNOWN, 403, explain(conn, refusal) };
    settle(conn, conn->notice.text ? 0 : EACCES);
}

static void refuse_by_policy(struct connection *conn, struct network_verdict verdict,
                             const char *address)
{
    scoped_free char *remedy = destination_remedy(&conn->to, verdict.reason, address);
    refuse(conn, &(struct refusal){ "network_denied", verdict.rule,
                                    network_reason_text(verdict.reason), address, remedy });
}

/* An errno cannot tell anyone that the operator's proxy is at fault. */
static void explain_failure(struct connection *conn, const struct reach_outcome *outcome)
{
    const struct error *why = outcome->why;
    struct refusal refusal = { why->code, conn->rule, why->message, .hint = why->hint };
    record_refusal(conn, &refusal);
    if (destination_is_web(&conn->to))
        conn->notice = (struct notice){ REBUFF_UNKNOWN, 502, explain(conn, &refusal) };
    settle(conn, conn->notice.text ? 0 : outcome->error);
}

static void on_reached(void *owner, const struct reach_outcome *outcome)
{
    struct connection *conn = owner;
    reach_free(move_ptr(&conn->reach));
    conn->server = outcome->fd;
    if (outcome->error == EACCES)
        refuse_by_policy(conn, outcome->verdict, outcome->address);
    else if (outcome->why)
        explain_failure(conn, outcome);
    else
        settle(conn, outcome->error);
}

static void reach_out(struct connection *conn, bool blocking)
{
    struct egress *egress = conn->egress;
    conn->hold = loop_timer(egress->config.loop, on_hold_over, conn);
    loop_after(conn->hold, blocking ? HOLD_BLOCKING_MS : HOLD_NONBLOCKING_MS);

    struct reach_config config = reach_config_of(egress);
    conn->reach = reach_new(&config, &conn->to, &conn->actor.programs, on_reached, conn);
}

/* Whether only providers allowed it, and none of them is enabled now. */
static bool is_withdrawn(const struct connection *conn, struct error *err)
{
    const struct egress *egress = conn->egress;
    struct network_query query = { &conn->to.host, conn->to.port, &conn->actor.programs };
    scoped_strv struct strv lenders = { 0 };
    if (egress->keyring)
        network_lenders(egress->config.policy->network, &query, &lenders);
    return lenders.len > 0 &&
           !keyring_any_enabled(egress->keyring, (const char *const *)lenders.items, lenders.len,
                                err);
}

static void judge(struct connection *conn, bool blocking)
{
    const struct egress_config *config = &conn->egress->config;
    struct network_query query = { &conn->to.host, conn->to.port, &conn->actor.programs };
    struct network_verdict verdict = network_decide(config->policy->network, &query);
    if (!verdict.allowed) {
        refuse_by_policy(conn, verdict,
                         conn->to.host.kind == HOST_ADDRESS ? conn->to.host.name : NULL);
        return;
    }
    conn->rule = verdict.rule;
    conn->inspected = verdict.inspected;
    struct error why;
    conn->undialled = is_withdrawn(conn, &why);
    if (conn->undialled && !conn->inspected) {
        refuse(conn, &(struct refusal){ why.code, conn->rule, why.message, .hint = why.hint });
        return;
    }
    struct audit_connection event =
        describe(conn, verdict.rule, network_reason_text(verdict.reason), NULL);
    if (!audit_connection_allowed(config->audit, &event))
        refuse(conn, &(struct refusal){ "audit_failed", AUDIT_FAILURE_RULE, AUDIT_FAILURE_REASON });
    else if (conn->undialled)
        settle(conn, 0);
    else
        reach_out(conn, blocking);
}

void egress_connect(struct egress *egress, const struct dial *dial)
{
    struct connection *conn = xnew(struct connection);
    conn->egress = egress;
    conn->id = dial->id;
    conn->client = conn->server = -1;
    conn->actor.pid = dial->actor.pid;
    strv_foreach (program, &dial->actor.programs)
        strv_add(&conn->actor.programs, program);
    TAILQ_INSERT_TAIL(&egress->all, conn, link);
    egress->count++;

    bool known = destination_init(&conn->to, &egress->names, &dial->address, dial->port);
    if (egress->count > EGRESS_MAX_CONNECTIONS) {
        record_refusal(conn,
                       &(struct refusal){ .rule = "limit", .reason = "too many connections" });
        settle(conn, ENOBUFS);
    } else if (!known) {
        refuse(conn, &(struct refusal){ "network_denied", NETWORK_DEFAULT_RULE,
                                        "no name in this sandbox has this address",
                                        .hint = "Look the name up again." });
    } else if (dial->program_fault) {
        refuse(conn, &(struct refusal){ "binary_changed", "binary-pin", dial->program_fault,
                                        .hint = "If that was meant, start the sandbox again." });
    } else {
        judge(conn, dial->blocking);
    }
}

void egress_joined(struct egress *egress, uint32_t id, int fd)
{
    struct connection *conn = TAILQ_FIRST(&egress->expected);
    while (conn && conn->id != id)
        conn = TAILQ_NEXT(conn, expected_link);
    if (!conn) {
        socket_reset(&fd);
    } else if (fd < 0) {
        connection_free(conn);
    } else {
        TAILQ_REMOVE(&egress->expected, conn, expected_link);
        conn->expected = false;
        conn->client = fd;
        hand_over(conn);
    }
}

void egress_set_keyring(struct egress *egress, const struct keyring *keyring)
{
    egress->keyring = keyring;
    pipeline_set_keyring(pipeline_of(egress), keyring);
    for (struct connection *conn = TAILQ_FIRST(&egress->all), *next; conn; conn = next) {
        struct error why;
        next = TAILQ_NEXT(conn, link);
        if (!conn->rule || conn->inspected || conn->notice.text || !is_withdrawn(conn, &why))
            continue;
        record_refusal(conn, &(struct refusal){ why.code, conn->rule, why.message });
        if (conn->answered)
            connection_free(conn);
        else
            settle(conn, EACCES);
    }
}

static bool connection_busy(const struct connection *conn)
{
    if (conn->tunnel)
        return tunnel_busy(conn->tunnel);
    if (conn->interception)
        return interception_busy(conn->interception);
    return conn->client >= 0 && socket_has_unread(conn->client);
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
    egress->resolver.loop = egress->pipes.loop = config->loop;
    egress->dns = dns_new(config->loop, &egress->names, config->dns_udp, config->dns_tcp);
    TAILQ_INIT(&egress->all);
    TAILQ_INIT(&egress->expected);
    return egress;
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
    resolver_close(&egress->resolver);
    pipes_close(&egress->pipes);
    dns_free(egress->dns);
    names_free(&egress->names);
    free(egress);
}
