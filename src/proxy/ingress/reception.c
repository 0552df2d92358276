/* A visit that speaks HTTP: a conversation, with the way in as its owner. */
#include <stdio.h>

#include "http/target.h"
#include "inbound/reply.h"
#include "proxy/destination.h"
#include "proxy/ingress/credentials.h"
#include "proxy/ingress/forward.h"
#include "proxy/ingress/visit.h"
#include "proxy/socket.h"

enum {
    MAX_PARTIES = 256,
};

/* One caller, and the name by which it knows us. A connection has several only if its requests bear
 * different tokens. */
struct party {
    char *id;
    struct buf origin;
    struct cursor authority; /* the end of that */
    struct admission *admission, *former;
    struct inbound_call call;
    struct audit_memo memo;
    struct party *next;
};

struct reception {
    struct visit *visit;
    struct conversation *conversation;
    struct host host;
    char loopback[sizeof "127.0.0.1:65535"];
    struct credentials credentials;
    struct party *parties;
    size_t party_count;
    struct buf location;
};

static const struct ingress_config *config_of(const struct reception *reception)
{
    return &reception->visit->ingress->config;
}

/* Who calls */

static void admit_party(struct party *party, const struct visit *visit)
{
    party->admission = admission_new(visit->ingress->policy, visit->service, party->id);
    party->call.admission = party->admission;
    party->call.revision = audit_revision(visit->ingress->config.audit);
}

static struct party *party_new(struct reception *reception, const char *id, struct cursor authority)
{
    const struct visit *visit = reception->visit;
    struct party *party = xnew(struct party);
    party->id = xstrdup(id);
    buf_add_text(&party->origin, visit->caller ? "http://" : "https://");
    buf_add(&party->origin, authority.data, authority.len);
    party->authority =
        (struct cursor){ party->origin.data + party->origin.len - authority.len, authority.len };
    party->call = (struct inbound_call){
        .sessions = ingress_sessions(visit->ingress, visit->service->port),
        .caller = party->id,
        .origin = buf_view(&party->origin),
        .read_all = config_of(reception)->opa,
        .sandbox = config_of(reception)->sandbox,
    };
    admit_party(party, visit);
    party->next = reception->parties;
    reception->parties = party;
    reception->party_count++;
    return party;
}

/* The server's own defence against DNS rebinding is lost with its Host, so this stands in for it. A
 * listener has whatever names its machine has, and no page can show it an SVID. */
static unsigned check_host(const struct reception *reception, const struct http_head *head,
                           struct error *err)
{
    struct http_hosts hosts;
    struct host named;
    if (!http_request_hosts(head, &hosts, err))
        return 400;
    if (host_parse(hosts.field, &named, NULL) &&
        (!reception->visit->caller || strcasecmp(named.name, reception->host.name) == 0))
        return 0;
    error_set(err, "host_mismatch", "the request names another host than this service's");
    error_set_hint(err, "Connect to the host that the request is for.");
    return 403;
}

static const char *identify(struct reception *reception, const struct petition *petition,
                            struct error *err)
{
    const struct ingress_config *config = config_of(reception);
    if (reception->visit->caller)
        return reception->visit->caller->id;
    return credentials_check(&reception->credentials, config->verifier(config->owner),
                             petition->ssl, petition->head, err);
}

static unsigned check(void *owner, struct petition *petition, struct error *err)
{
    struct reception *reception = owner;
    if (petition->party)
        return 0;
    const char *id = identify(reception, petition, err);
    if (!id) {
        petition->judgement->rule = AUDIT_IDENTITY_RULE;
        return 401;
    }
    struct cursor authority = http_field_value(petition->head, "host");
    struct party *party = reception->parties;
    while (party && (!cursor_equal(party->authority, authority) || strcmp(party->id, id) != 0))
        party = party->next;
    if (!party) {
        unsigned status = check_host(reception, petition->head, err);
        if (status != 0)
            return status;
        if (reception->party_count == MAX_PARTIES) {
            error_set(err, "proxy_busy", "one connection has carried %d callers", MAX_PARTIES);
            error_set_hint(err, "Open another.");
            return 503;
        }
        party = party_new(reception, id, authority);
    }
    petition->party = party;
    return 0;
}

static SSL *accept_tls(void *owner)
{
    const struct reception *reception = owner;
    const struct ingress_config *config = config_of(reception);
    struct verifier *verifier = reception->visit->caller ? NULL : config->verifier(config->owner);
    return verifier ? verifier_accept(verifier) : NULL;
}

/* What it may do */

static void check_admission(const struct party *party, struct judgement *judgement)
{
    struct admission_verdict verdict = admission_admit(party->admission);
    struct error why;
    judgement->rule = verdict.rule;
    if (verdict.allowed)
        return;
    error_set(&why, "caller_denied", "connecting %s", verdict.reason);
    judge_overrule(judgement, verdict.rule, &why);
}

static void judge(void *owner, struct petition *petition)
{
    struct reception *reception = owner;
    const struct party *party = petition->party;
    struct inbound_call call = party->call;
    call.again = petition->again;
    if (petition->body)
        inbound_judge_body(&call, petition->head, *petition->body, petition->judgement);
    else
        inbound_judge_head(&call, petition->head, petition->judgement);
    if (reception->visit->service->protocol == PROTOCOL_TCP &&
        petition->judgement->outcome != JUDGE_DENY)
        check_admission(party, petition->judgement);
    if (petition->edit)
        reply_edit_revise(petition->edit, &call);
}

/* A WebSocket is let in only where no operation is judged, and a revision reviews its upgrade. */
static void let_message_pass(void *owner, bool text, struct cursor message,
                             struct petition *petition)
{
}

static void on_opinion(void *owner, const struct error *objection)
{
    struct petition *petition = owner;
    const struct party *party = petition->party;
    if (objection)
        inbound_overrule(&party->call, petition->head, petition->judgement, OPA_RULE, objection);
    petition_resume(petition);
}

static void *consult(void *owner, struct petition *petition)
{
    struct opa *opa = config_of(owner)->opa;
    const struct party *party = petition->party;
    if (!opa || petition->judgement->code)
        return NULL;
    size_t count;
    judge_operations(petition->judgement, &count);
    struct opa_query *query = opa_query_new(opa, on_opinion, petition);
    for (size_t i = 0; i == 0 || i < count; i++) {
        scoped_buf struct buf input = { 0 };
        inbound_write_input(&party->call, petition->judgement, i, &input);
        opa_query_add(query, buf_view(&input));
    }
    return query;
}

static void drop_consultation(void *query)
{
    opa_query_free(query);
}

/* Each call of an allowed batch gets an event. */
static void record_calls(const struct reception *reception, const struct petition *petition,
                         const struct audit_request *event)
{
    struct party *party = petition->party;
    struct audit *audit = config_of(reception)->audit;
    struct audit_caller caller = visit_describe(reception->visit, party->id);
    audit_call(audit, &caller, event, &party->memo);
    if (event->outcome == AUDIT_REFUSED)
        return;
    size_t count;
    const struct operation *operations = judge_operations(petition->judgement, &count);
    visit_note_identified(reception->visit);
    for (size_t i = 1; i < count; i++) {
        struct audit_request next = *event;
        next.operation = operations[i].name;
        next.target = operations[i].target;
        audit_call(audit, &caller, &next, &party->memo);
    }
}

static void record(void *owner, const struct petition *petition, const struct audit_request *event)
{
    const struct reception *reception = owner;
    const struct visit *visit = reception->visit;
    struct audit_caller caller = visit_describe(visit, visit->caller ? visit->caller->id : NULL);
    if (petition && petition->party)
        record_calls(reception, petition, event);
    else if (caller.id)
        audit_call(config_of(reception)->audit, &caller, event, NULL);
    else
        audit_unidentified(config_of(reception)->audit, &caller, event->reason);
}

/* What the server sees */

static bool prepare(void *owner, struct petition *petition, struct error *err)
{
    const struct reception *reception = owner;
    const struct party *party = petition->party;
    petition->edit = reply_edit_new(&party->call, petition->judgement, petition->head);
    return forward_request(petition->head, cursor_of(party->id), cursor_of(reception->loopback)) ||
           http_too_large(err, HTTP_MAX_FIELDS - 1, "fields");
}

static void amend(void *owner, struct petition *petition, struct http_head *response)
{
    struct reception *reception = owner;
    const struct party *party = petition->party;
    forward_response(response, cursor_of(reception->loopback), party->call.origin,
                     &reception->location);
}

struct redial {
    const struct visit *visit;
    struct upstream_attempt *attempt;
    struct inward_dial *dial;
};

static void on_dialled(void *owner, int fd)
{
    const struct redial *redial = owner;
    struct error why;
    if (fd < 0)
        visit_explain_absence(redial->visit, &why);
    upstream_dialled(redial->attempt, fd, &why);
}

static void *dial(void *owner, struct upstream_attempt *attempt)
{
    const struct visit *visit = ((struct reception *)owner)->visit;
    struct redial *redial = xnew(struct redial);
    *redial = (struct redial){ visit, attempt,
                               inward_dial(config_of(owner)->inward, visit->service->port,
                                           on_dialled, redial) };
    return redial;
}

static void drop_dial(void *redial)
{
    inward_dial_free(((struct redial *)redial)->dial);
    free(redial);
}

static void on_done(void *owner)
{
    visit_free(((struct reception *)owner)->visit);
}

struct reception *reception_new(struct visit *visit)
{
    static const struct conversation_ops ops = {
        judge,
        let_message_pass,
        record,
        dial,
        drop_dial,
        on_done,
        accept_tls,
        NULL,
        check,
        consult,
        drop_consultation,
        prepare,
        forward_strip,
        amend,
    };
    const struct ingress_config *config = &visit->ingress->config;
    struct reception *reception = xnew(struct reception);
    reception->visit = visit;
    snprintf(reception->host.name, sizeof reception->host.name, "%s" HOST_SANDBOX_SUFFIX,
             config->sandbox);
    snprintf(reception->loopback, sizeof reception->loopback, "127.0.0.1:%u", visit->service->port);
    if (visit->caller)
        socket_keep_backlog_short(visit->client);
    reception->conversation = conversation_new(&(struct conversation_config){
        .pipeline = config->pipeline,
        .client = move_fd(&visit->client),
        .server = move_fd(&visit->server),
        .host = &reception->host,
        .port = visit->service->port,
        .rule = NETWORK_DEFAULT_RULE,
        .ops = &ops,
        .owner = reception,
    });
    return reception;
}

void reception_revise(struct reception *reception)
{
    for (struct party *party = reception->parties; party; party = party->next) {
        party->former = party->admission;
        admit_party(party, reception->visit);
    }
    conversation_revise(reception->conversation, NETWORK_DEFAULT_RULE);
    for (struct party *party = reception->parties; party; party = party->next)
        admission_free(move_ptr(&party->former));
}

void reception_free(struct reception *reception)
{
    if (!reception)
        return;
    conversation_free(reception->conversation);
    for (struct party *party; (party = reception->parties); free(party)) {
        reception->parties = party->next;
        admission_free(party->admission);
        audit_memo_free(&party->memo);
        buf_free(&party->origin);
        free(party->id);
    }
    credentials_free(&reception->credentials);
    buf_free(&reception->location);
    free(reception);
}

bool reception_busy(const struct reception *reception)
{
    return conversation_owes_client(reception->conversation);
}
