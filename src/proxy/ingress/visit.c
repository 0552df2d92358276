/* A visit's life. Another sandbox's is answered before its connection is handed over, so that the
 * caller's connect() can fail as it would if nothing stood between. */
#include "proxy/ingress/visit.h"

#include <sys/socket.h>

#include "proxy/socket.h"

enum {
    SNIFF_SIZE = 1024,
};

static const struct cursor connecting = CURSOR_OF("connect");

static struct visit *visit_new(struct ingress *ingress, const struct service *service)
{
    struct visit *visit = xnew(struct visit);
    *visit = (struct visit){ ingress, service, -1, -1 };
    TAILQ_INSERT_TAIL(&ingress->all, visit, link);
    ingress->count++;
    return visit;
}

void visit_note_identified(struct visit *visit)
{
    if (!visit->stranger_due)
        return;
    loop_drop(&visit->stranger_due);
    TAILQ_REMOVE(&visit->ingress->strangers, visit, group_link);
    visit->ingress->stranger_count--;
}

void visit_free(struct visit *visit)
{
    TAILQ_REMOVE(&visit->ingress->all, visit, link);
    visit->ingress->count--;
    inward_dial_free(visit->dial);
    loop_drop(&visit->client_spoke);
    loop_drop(&visit->server_spoke);
    opa_query_free(visit->query);
    relay_free(visit->relay);
    reception_free(visit->reception);
    socket_reset(&visit->client);
    close_fd(&visit->server);
    if (visit->caller)
        caller_forget(visit);
    visit_note_identified(visit);
    free(visit);
}

static void on_finished(void *visit)
{
    visit_free(visit);
}

/* Records */

static const char *protocol_of(const struct service *service, const char *without)
{
    return service->protocol == PROTOCOL_TCP ? without : protocol_names[service->protocol];
}

struct audit_caller visit_describe(const struct visit *visit, const char *id)
{
    return (struct audit_caller){
        .id = id,
        .sandbox = visit->caller ? visit->caller->sandbox : NULL,
        .address = visit->caller ? NULL : visit->address,
        .service = visit->service->name,
        .protocol = protocol_of(visit->service, "http"),
        .port = visit->service->port,
    };
}

/* A decision on another sandbox's connection as a whole. `reason` is NULL if it is allowed. */
static void record(const struct visit *visit, const char *rule, const char *reason)
{
    scoped(audit_memo_free) struct audit_memo memo = { 0 };
    struct audit_caller caller = visit_describe(visit, visit->caller->id);
    caller.protocol = protocol_of(visit->service, "tcp");
    audit_call(visit->ingress->config.audit, &caller,
               &(struct audit_request){ reason ? AUDIT_REFUSED : AUDIT_ALLOWED, rule, reason,
                                        .operation = connecting },
               &memo);
}

static struct admission_verdict judge_identity(const struct visit *visit)
{
    struct admission *admission =
        admission_new(visit->ingress->policy, visit->service, visit->caller->id);
    struct admission_verdict verdict = admission_admit(admission);
    admission_free(admission);
    return verdict;
}

/* From another sandbox */

static void turn_away(struct visit *visit, int error, const struct error *why)
{
    if (!visit->answered)
        caller_answer(visit->caller, visit->number, error, why);
    visit_free(visit);
}

static void refuse(struct visit *visit, const char *code, const char *rule, const char *reason)
{
    const struct ingress_config *config = &visit->ingress->config;
    scoped_free char *cited = audit_cite(config->audit, rule);
    struct error why;
    record(visit, rule, reason);
    error_set(&why, code, "%s refuses: %s (its %s)", config->sandbox, reason, cited);
    turn_away(visit, EACCES, &why);
}

static void refuse_identity(struct visit *visit, const struct admission_verdict *verdict)
{
    scoped_free char *reason = xasprintf("connecting %s", verdict->reason);
    refuse(visit, "caller_denied", verdict->rule, reason);
}

static void welcome(struct visit *visit)
{
    visit->answered = true;
    caller_answer(visit->caller, visit->number, 0, NULL);
}

void visit_explain_absence(const struct visit *visit, struct error *ret)
{
    error_set(ret, "service_down", "nothing listens on port %u in %s", visit->service->port,
              visit->ingress->config.sandbox);
    error_set_hint(ret, "Wait for its server to start, or see `cordon logs %s`.",
                   visit->ingress->config.sandbox);
}

static void on_dialled(void *owner, int fd)
{
    struct visit *visit = owner;
    struct error why;
    inward_dial_free(move_ptr(&visit->dial));
    visit->server = fd;
    if (socket_crowds(fd, SOCKET_FIRST)) {
        refuse(visit, "proxy_busy", "limit", "too many connections");
    } else if (fd >= 0) {
        welcome(visit);
    } else {
        visit_explain_absence(visit, &why);
        turn_away(visit, ECONNREFUSED, &why);
    }
}

void visit_from_sandbox(struct local_caller *caller, uint32_t number, uint16_t port)
{
    struct ingress *ingress = caller->ingress;
    const struct service *service = inbound_find_service(ingress->policy, port);
    if (!service || ingress->closed) {
        struct error why;
        error_set(&why, "service_absent", "%s does not expose port %u", ingress->config.sandbox,
                  port);
        caller_answer(caller, number, ECONNREFUSED, &why);
        return;
    }
    struct visit *visit = visit_new(ingress, service);
    visit->caller = caller;
    visit->number = number;
    TAILQ_INSERT_HEAD(&caller->visits, visit, group_link);
    caller->count++;

    struct admission_verdict verdict = judge_identity(visit);
    if (ingress->count > INGRESS_MAX_CONNECTIONS || caller->count > INGRESS_MAX_PER_SANDBOX)
        refuse(visit, "proxy_busy", "limit", "too many connections");
    else if (verdict.allowed)
        visit->dial = inward_dial(ingress->config.inward, port, on_dialled, visit);
    else if (service->protocol != PROTOCOL_TCP) /* it is told with each call, in that protocol */
        welcome(visit);
    else
        refuse_identity(visit, &verdict);
}

/* What is not HTTP */

static enum relay_gate watch_client(void *owner, struct cursor in, struct buf *out,
                                    uint64_t *ret_unseen)
{
    struct visit *visit = owner;
    if (!sniff_watch(&visit->watch, in)) {
        record(visit, AUDIT_IDENTITY_RULE,
               "what did not start as HTTP goes on as if to name a caller");
        return RELAY_ABORT;
    }
    buf_add(out, in.data, in.len);
    *ret_unseen = visit->watch.binary ? UINT64_MAX : 0;
    return RELAY_PASS;
}

static void start_relay(struct visit *visit)
{
    struct ingress *ingress = visit->ingress;
    record(visit, judge_identity(visit).rule, NULL);
    if (!pipeline_commit(ingress->config.pipeline)) {
        refuse(visit, "audit_failed", AUDIT_FAILURE_RULE, AUDIT_FAILURE_REASON);
        return;
    }
    visit->relay = relay_new(&(struct relay_config){
        .pipes = &ingress->pipes,
        .client = move_fd(&visit->client),
        .server = move_fd(&visit->server),
        .gate = watch_client,
        .done = on_finished,
        .owner = visit,
    });
}

static void on_opinion(void *owner, const struct error *objection)
{
    struct visit *visit = owner;
    opa_query_free(move_ptr(&visit->query));
    if (objection)
        refuse(visit, objection->code, OPA_RULE, objection->message);
    else
        start_relay(visit);
}

static void admit_stream(struct visit *visit)
{
    struct opa *opa = visit->ingress->config.opa;
    if (!opa) {
        start_relay(visit);
        return;
    }
    scoped_buf struct buf input = { 0 };
    inbound_write_connection(visit->service, visit->caller->id, &input);
    visit->query = opa_query_new(opa, on_opinion, visit);
    opa_query_add(visit->query, buf_view(&input));
}

static void on_first_bytes(int fd, short what, void *arg)
{
    struct visit *visit = arg;
    char bytes[SNIFF_SIZE];
    ssize_t len = recv(fd, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    struct cursor start = { bytes, len > 0 ? (size_t)len : 0 };
    loop_drop(&visit->server_spoke);
    if (fd == visit->server && sniff_is_http2_server(start))
        return;
    loop_drop(&visit->client_spoke);
    if (fd == visit->client && sniff_is_http(start))
        visit->reception = reception_new(visit);
    else
        admit_stream(visit);
}

static struct event *await_bytes(struct visit *visit, int fd)
{
    struct event *event =
        loop_event(visit->ingress->config.loop, fd, EV_READ, on_first_bytes, visit);
    event_add(event, NULL);
    return event;
}

void visit_carry(struct visit *visit, int fd)
{
    visit->client = fd;
    socket_tune_for_loopback(fd);
    if (socket_crowds(fd, SOCKET_SECOND)) {
        visit_free(visit);
    } else if (visit->service->protocol != PROTOCOL_TCP) {
        visit->reception = reception_new(visit);
    } else {
        visit->client_spoke = await_bytes(visit, visit->client);
        visit->server_spoke = await_bytes(visit, visit->server);
    }
}

/* From outside */

static void on_stranger_due(int fd, short what, void *visit)
{
    visit_free(visit);
}

static void note_address(struct visit *visit)
{
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } peer = { .six = { 0 } };
    getpeername(visit->client, &peer.any, &(socklen_t){ sizeof peer });
    struct in6_addr address =
        peer.any.sa_family == AF_INET ? address_from_v4(peer.four.sin_addr) : peer.six.sin6_addr;
    address_format(&address, visit->address);
}

/* The oldest stranger makes way, so that those who say nothing cannot shut out those who do. */
void visit_from_outside(struct ingress *ingress, const struct service *service, int fd)
{
    if (ingress->stranger_count == INGRESS_MAX_STRANGERS)
        visit_free(TAILQ_FIRST(&ingress->strangers));
    struct visit *visit = visit_new(ingress, service);
    visit->client = fd;
    note_address(visit);
    if (ingress->count > INGRESS_MAX_CONNECTIONS || socket_crowds(fd, SOCKET_FIRST)) {
        struct audit_caller caller = visit_describe(visit, NULL);
        audit_unidentified(ingress->config.audit, &caller, "too many connections");
        visit_free(visit);
        return;
    }
    TAILQ_INSERT_TAIL(&ingress->strangers, visit, group_link);
    ingress->stranger_count++;
    visit->stranger_due = loop_timer(ingress->config.loop, on_stranger_due, visit);
    loop_after(visit->stranger_due, INGRESS_STRANGER_SECONDS * 1000L);
    socket_keep_alive(fd);
    visit->reception = reception_new(visit);
}

/* Revisions */

static bool serves_as_before(const struct visit *visit, const struct service *now)
{
    const struct service *before = visit->service;
    return now && now->protocol == before->protocol &&
           (visit->caller || (now->listen_port == before->listen_port &&
                              IN6_ARE_ADDR_EQUAL(&now->listen, &before->listen)));
}

void visit_revise(struct visit *visit)
{
    const struct service *service =
        inbound_find_service(visit->ingress->policy, visit->service->port);
    if (!serves_as_before(visit, service)) {
        if (visit->caller)
            refuse(visit, "policy_changed", NETWORK_DEFAULT_RULE,
                   "a new revision has changed or removed the service");
        else
            visit_free(visit);
        return;
    }
    visit->service = service;
    if (visit->reception) {
        reception_revise(visit->reception);
    } else if (service->protocol == PROTOCOL_TCP) {
        struct admission_verdict verdict = judge_identity(visit);
        if (!verdict.allowed)
            refuse_identity(visit, &verdict);
    }
}
