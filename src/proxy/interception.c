#include "proxy/interception.h"

#include <string.h>

#include "proxy/socket.h"

struct interception {
    struct interception_config config;
    struct route *route;
    struct audit_memo memo;
    struct conversation *conversation;
};

struct redial {
    struct interception *interception;
    struct upstream_attempt *attempt;
    struct reach *reach;
};

static bool agrees(void *owner, struct cursor name)
{
    return destination_agrees(&((struct interception *)owner)->config.way->to, name);
}

static SSL *accept_tls(void *owner)
{
    const struct interception_config *config = &((struct interception *)owner)->config;
    return config->tls ? tls_accept(config->tls, &config->way->to.host, TLS_HTTP1 | TLS_HTTP2)
                       : NULL;
}

static void judge(void *owner, struct petition *petition)
{
    const struct route *route = ((struct interception *)owner)->route;
    if (petition->body)
        judge_body(route, petition->head, *petition->body, petition->judgement);
    else
        judge_head(route, petition->head, petition->judgement);
}

static void judge_one(void *owner, bool text, struct cursor message, struct petition *petition)
{
    judge_message(((struct interception *)owner)->route, text, message, petition->judgement);
}

static void record(void *owner, const struct petition *petition, const struct audit_request *event)
{
    struct interception *interception = owner;
    const struct interception_config *config = &interception->config;
    struct audit_connection connection =
        destination_event(&config->way->to, &config->way->actor, NULL);
    audit_request(config->audit, &connection, event, &interception->memo);
}

static void explain(const struct interception_config *config, const struct reach_outcome *outcome,
                    struct error *ret)
{
    const struct destination *to = &config->way->to;
    if (outcome->error == EACCES) {
        struct audit_connection event =
            destination_event(to, &config->way->actor, outcome->address);
        event.rule = outcome->verdict.rule;
        event.reason = network_reason_text(outcome->verdict.reason);
        audit_connection_refused(config->audit, &event);
        error_set(ret, "network_denied", "refused %s at %s: %s", to->host.name, outcome->address,
                  event.reason);
    } else if (outcome->why) {
        *ret = *outcome->why;
    } else {
        error_set(ret, "upstream_unreachable", "cannot connect to %s port %u: %s", to->host.name,
                  to->port, strerror(outcome->error));
        error_set_hint(ret, "Check the name, and that the server is up.");
    }
}

static void on_reached(void *owner, const struct reach_outcome *outcome)
{
    struct redial *redial = owner;
    struct error why;
    if (outcome->fd < 0)
        explain(&redial->interception->config, outcome, &why);
    upstream_dialled(redial->attempt, outcome->fd, &why);
}

static void *dial(void *owner, struct upstream_attempt *attempt)
{
    struct interception *interception = owner;
    const struct interception_config *config = &interception->config;
    struct redial *redial = xnew(struct redial);
    *redial = (struct redial){ interception, attempt };
    redial->reach = reach_new(config->reach, config->way, on_reached, redial);
    return redial;
}

static void drop_dial(void *redial)
{
    reach_free(((struct redial *)redial)->reach);
    free(redial);
}

static void on_done(void *owner)
{
    const struct interception_config *config = &((struct interception *)owner)->config;
    config->done(config->owner);
}

static struct route *find_route(const struct interception_config *config)
{
    struct network_query query = way_query(config->way);
    return route_new(config->reach->policy, &query);
}

void interception_revise(struct interception *interception, const char *rule)
{
    struct route *old = interception->route;
    interception->route = find_route(&interception->config);
    conversation_revise(interception->conversation, rule);
    route_free(old);
}

struct interception *interception_new(const struct interception_config *config)
{
    static const struct conversation_ops ops = {
        judge, judge_one, record, dial, drop_dial, on_done, accept_tls, agrees,
    };
    const struct destination *to = &config->way->to;
    struct interception *interception = xnew(struct interception);
    interception->config = *config;
    if (!config->notice)
        interception->route = find_route(config);
    socket_tune_for_loopback(config->client);
    socket_keep_backlog_short(config->client);
    interception->conversation = conversation_new(&(struct conversation_config){
        .pipeline = config->pipeline,
        .client = config->client,
        .server = config->server,
        .tls = config->tls,
        .host = &to->host,
        .port = to->port,
        .local = destination_is_local(to, config->reach->settings),
        .rule = config->rule,
        .notice = config->notice,
        .ops = &ops,
        .owner = interception,
    });
    return interception;
}

void interception_free(struct interception *interception)
{
    if (!interception)
        return;
    conversation_free(interception->conversation);
    route_free(interception->route);
    audit_memo_free(&interception->memo);
    free(interception);
}

bool interception_busy(const struct interception *interception)
{
    return conversation_busy(interception->conversation);
}
