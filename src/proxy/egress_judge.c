/* The decisions on a connection out: the first, a person's, and those of later revisions. */
#include <string.h>

#include "proxy/connection.h"

static struct audit_connection describe(const struct connection *conn, const char *rule,
                                        const char *reason, const char *address)
{
    struct audit_connection event = destination_event(&conn->way.to, &conn->way.actor, address);
    event.rule = rule;
    event.reason = reason;
    return event;
}

void connection_record(const struct connection *conn, const struct objection *objection)
{
    struct audit_connection event =
        describe(conn, objection->rule, objection->reason, objection->address);
    event.remedy = objection->remedy;
    audit_connection_refused(conn->egress->config.audit, &event);
}

char *connection_explain(const struct connection *conn, const struct objection *objection)
{
    scoped_free char *cited = audit_cite(conn->egress->config.audit, objection->rule);
    struct buf text = { 0 };
    buf_printf(&text, "cordon: %s: refused %s port %u: %s (%s)\n", objection->code,
               conn->way.to.host.name, conn->way.to.port, objection->reason, cited);
    if (objection->remedy)
        buf_printf(&text, "To allow it, start the sandbox with: %s\n", objection->remedy);
    if (objection->hint && objection->hint[0])
        buf_printf(&text, "%s\n", objection->hint);
    return buf_take(&text);
}

void connection_refuse(struct connection *conn, const struct objection *objection)
{
    connection_record(conn, objection);
    if (destination_is_web(&conn->way.to))
        conn->notice = (struct notice){ REBUFF_UNKNOWN, 403, connection_explain(conn, objection) };
    connection_settle(conn, conn->notice.text ? 0 : EACCES);
}

/* For a host that no rule allows: the ways to it that need no new start, or why there is none. */
static char *advise(const struct connection *conn)
{
    const struct destination *to = &conn->way.to;
    const char *locked_by = network_locked_by(conn->egress->reach.policy);
    if (locked_by)
        return xasprintf("The %s layer has locked the network, so only that layer can allow it.",
                         locked_by);
    scoped_free char *server = host_with_port(to->host.name, to->port);
    return xasprintf("A person can allow it now with: cordon allow %s %s\n"
                     "To ask for that, and wait: curl 'http://cordon.internal/v1/proposals?wait' "
                     "-d '{\"host\": \"%s\", \"port\": %u, \"reason\": \"WHY\"}'",
                     conn->egress->config.sandbox, server, to->host.name, to->port);
}

void connection_refuse_by_policy(struct connection *conn, struct network_verdict verdict,
                                 const char *address)
{
    scoped_free char *remedy =
        destination_remedy(conn->egress->reach.policy, &conn->way.to, verdict.reason, address);
    scoped_free char *hint = verdict.reason <= NETWORK_NO_PROGRAM ? advise(conn) : NULL;
    connection_refuse(conn, &(struct objection){ "network_denied", verdict.rule,
                                                 network_reason_text(verdict.reason), address,
                                                 remedy, hint });
}

/* Whether only providers allowed it, and none of them is enabled now. */
static bool is_withdrawn(const struct connection *conn, struct error *err)
{
    const struct egress *egress = conn->egress;
    struct network_query query = way_query(&conn->way);
    scoped_strv struct strv lenders = { 0 };
    if (egress->keyring)
        network_lenders(egress->reach.policy, &query, &lenders);
    return lenders.len > 0 &&
           !keyring_any_enabled(egress->keyring, (const char *const *)lenders.items, lenders.len,
                                err);
}

static void on_answer(void *owner, const struct ask_answer *answer)
{
    struct connection *conn = owner;
    ask_wait_free(move_ptr(&conn->ask));
    loop_drop(&conn->hang_up);
    struct network_query query = way_query(&conn->way);
    struct network_verdict verdict = network_decide(conn->egress->reach.policy, &query);
    /* If a revision has settled it, the approval must not outlast that revision. */
    conn->way.approved = answer->approved && verdict.ask;
    if (answer->approved || !verdict.ask)
        connection_judge(conn);
    else
        connection_refuse(conn, &(struct objection){ answer->code, verdict.rule, answer->reason });
}

static void ask_person(struct connection *conn, struct network_verdict verdict)
{
    const struct egress_config *config = &conn->egress->config;
    scoped_json json_t *subject =
        json_pack("{s:s, s:i}", "host", conn->way.to.host.name, "port", conn->way.to.port);
    conn->ask = asks_raise(config->asks(config->owner),
                           &(struct ask){ ASK_NETWORK, subject, verdict.rule, &conn->way.actor,
                                          .locked = verdict.locked },
                           on_answer, conn);
    connection_await_person(conn);
}

static void allow(struct connection *conn, struct network_verdict verdict)
{
    struct error why;
    conn->rule = verdict.rule;
    conn->inspected = verdict.inspected;
    conn->undialled = is_withdrawn(conn, &why);
    if (conn->undialled && !conn->inspected) {
        connection_refuse(
            conn, &(struct objection){ why.code, conn->rule, why.message, .hint = why.hint });
        return;
    }
    struct audit_connection event = describe(
        conn, verdict.rule,
        conn->way.approved ? "a person approved it" : network_reason_text(verdict.reason), NULL);
    if (!audit_connection_allowed(conn->egress->config.audit, &event))
        connection_refuse(
            conn, &(struct objection){ "audit_failed", AUDIT_FAILURE_RULE, AUDIT_FAILURE_REASON });
    else if (conn->undialled)
        connection_settle(conn, 0);
    else
        connection_reach_out(conn);
}

void connection_judge(struct connection *conn)
{
    const struct destination *to = &conn->way.to;
    struct network_query query = way_query(&conn->way);
    struct network_verdict verdict = network_decide(conn->egress->reach.policy, &query);
    conn->portal = to->port == 80 && strcmp(to->host.name, PORTAL_NAME) == 0;
    if (conn->portal)
        connection_settle(conn, 0);
    else if (verdict.allowed)
        allow(conn, verdict);
    else if (verdict.ask)
        ask_person(conn, verdict);
    else
        connection_refuse_by_policy(conn, verdict,
                                    to->host.kind == HOST_ADDRESS ? to->host.name : NULL);
}

static void cut(struct connection *conn, const struct objection *objection)
{
    connection_record(conn, objection);
    if (conn->answered)
        connection_free(conn);
    else
        connection_settle(conn, EACCES);
}

static void cut_if_withdrawn(struct connection *conn)
{
    struct error why;
    if (conn->rule && !conn->inspected && !conn->notice.text && is_withdrawn(conn, &why))
        cut(conn, &(struct objection){ why.code, conn->rule, why.message });
}

void egress_set_keyring(struct egress *egress, const struct keyring *keyring)
{
    egress->keyring = keyring;
    pipeline_set_keyring(egress_pipeline(egress), keyring);
    for (struct connection *conn = TAILQ_FIRST(&egress->all), *next; conn; conn = next) {
        next = TAILQ_NEXT(conn, link);
        cut_if_withdrawn(conn);
    }
}

static void review(struct connection *conn, const struct network_policy *old)
{
    struct network_verdict verdict = way_review(&conn->egress->reach, &conn->way, old);
    conn->rule = verdict.rule;
    if (!verdict.allowed)
        cut(conn, &(struct objection){ .rule = verdict.rule,
                                       .reason = network_reason_text(verdict.reason) });
    else if (verdict.inspected != conn->inspected)
        cut(conn,
            &(struct objection){ .rule = verdict.rule,
                                 .reason = "a new revision carries this connection differently" });
    else if (conn->interception)
        interception_revise(conn->interception, verdict.rule);
    else
        cut_if_withdrawn(conn);
}

/* A client that keeps a refused connection in its pool has to connect again to be heard. */
void egress_revise(struct egress *egress, const struct policy *policy, struct tls *tls)
{
    const struct network_policy *old = egress->reach.policy;
    egress->reach.policy = policy->network;
    egress->config.tls = tls;
    for (struct connection *conn = TAILQ_FIRST(&egress->all), *next; conn; conn = next) {
        next = TAILQ_NEXT(conn, link);
        /* An inspected one is carried even though its dial failed: see hand_over. */
        bool dead = conn->error != 0 && !conn->inspected;
        if (conn->notice.text && conn->interception)
            connection_free(conn);
        else if (conn->notice.text || dead)
            conn->rule = NULL;
        else if (conn->rule)
            review(conn, old);
    }
}
