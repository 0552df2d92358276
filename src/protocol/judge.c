/* Every call starts from the route again and keeps nothing of the policy, so a reload holds from
 * the next body or message on. */
#include "protocol/judge.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "http/target.h"
#include "protocol/classify.h"

enum {
    MAX_QUOTED = 200,
};

struct judge_state {
    struct target target;
    struct buf upgrade;             /* a copy of a WebSocket's target */
    struct buf parameters, decoded; /* of the query */
    struct classification found;
    struct error why;
    uint32_t withheld; /* the ceilings that refused the request */
};

/* One call's work. */
struct hearing {
    const struct route *route;
    struct classify_input input;
    struct request_facts request;
    struct selection selection;
    struct judgement *judgement;
    struct judge_state *state;
};

void judgement_free(struct judgement *judgement)
{
    struct judge_state *state = judgement->state;
    if (state) {
        target_free(&state->target);
        buf_free(&state->upgrade);
        buf_free(&state->parameters);
        buf_free(&state->decoded);
        classification_free(&state->found);
    }
    free(state);
    *judgement = (struct judgement){ 0 };
}

/* Outcomes. Each step of a hearing returns whether to go on. */

static void give_reason(struct hearing *h)
{
    const struct error *why = &h->state->why;
    h->judgement->code = why->code;
    h->judgement->reason = why->message;
    h->judgement->hint = why->hint[0] ? why->hint : NULL;
}

static bool refuse(struct hearing *h, unsigned status)
{
    give_reason(h);
    h->judgement->outcome = JUDGE_DENY;
    h->judgement->audited = false;
    h->judgement->status = status;
    return false;
}

static bool refuse_size(struct hearing *h)
{
    error_set(&h->state->why, "body_too_large", "the %s is longer than the %zu bytes that are read",
              h->input.head ? "body" : "message", h->selection.body_limit);
    error_set_hint(&h->state->why, "Send less, or raise the endpoint's limit in the policy.");
    return refuse(h, 413);
}

static void note(struct judgement *judgement, struct cursor operation, struct cursor subject)
{
    judgement->operation = operation;
    judgement->subject = subject;
}

/* For a verdict that refuses, or would if it were enforced. */
static bool object(struct hearing *h, const struct request_verdict *verdict)
{
    struct judgement *judgement = h->judgement;
    struct cursor name = judgement->operation, subject = judgement->subject;
    error_set(&h->state->why, "request_denied", "%.*s%s%.*s %s", (int)MIN(name.len, MAX_QUOTED),
              name.data, subject.len ? " " : "", (int)MIN(subject.len, MAX_QUOTED),
              subject.data ?: "", request_reason_text(verdict->reason));
    judgement->rule = verdict->rule;
    judgement->matcher = verdict->matcher;
    if (!verdict->allowed)
        return refuse(h, 403);
    give_reason(h);
    return judgement->audited = true;
}

/* Routing */

static struct hearing begin(const struct route *route, const struct http_head *head,
                            struct cursor body, struct judgement *judgement)
{
    struct judge_state *state = judgement->state = judgement->state ?: xnew(struct judge_state);
    classification_reset(&state->found, PROTOCOL_REST);
    judgement->outcome = JUDGE_ALLOW;
    judgement->audited = false;
    judgement->rule = route_rule(route);
    judgement->code = judgement->reason = judgement->hint = NULL;
    judgement->matcher = NULL;
    judgement->protocol = PROTOCOL_REST;
    judgement->target = (struct cursor){ "", 0 };
    note(judgement, judgement->target, judgement->target);
    return (struct hearing){ route,
                             { .head = head, .target = &state->target, .body = body },
                             .judgement = judgement,
                             .state = state };
}

static bool names_host(struct cursor text, const struct host *host)
{
    struct host named;
    return !text.data || cursor_is(text, host->name) ||
           (host_parse(text, &named, NULL) && strcmp(named.name, host->name) == 0);
}

/* A server with several sites picks one by name, and the rules were for the one connected to. */
static bool check_hosts(struct hearing *h)
{
    const struct host *host = route_host(h->route);
    struct http_hosts hosts;
    if (!http_request_hosts(h->input.head, &hosts, &h->state->why))
        return refuse(h, 400);
    if (names_host(hosts.field, host) && names_host(hosts.target, host))
        return true;
    error_set(&h->state->why, "host_mismatch", "the request names another host than %s",
              host->name);
    error_set_hint(&h->state->why, "Connect to the host that the request is for.");
    return refuse(h, 403);
}

/* What followed any switch but to WebSocket could not be judged. */
static bool check_switch(struct hearing *h)
{
    const struct http_head *head = h->input.head;
    bool refused = http_text_is(head->method, "CONNECT");
    for (size_t i = 0; i < head->field_count; i++)
        if (http_text_is(head->fields[i].name, "upgrade"))
            refused |= !http_text_is(head->fields[i].value, "websocket") ||
                       !cursor_is(head->method, "GET") || head->chunked || head->content_length > 0;
    if (!refused)
        return true;
    error_set(&h->state->why, "upgrade_refused",
              "an inspected endpoint takes no CONNECT, and no upgrade but to WebSocket");
    error_set_hint(&h->state->why,
                   "Allow the endpoint as a tunnel, without `protocol` or a provider.");
    return refuse(h, 403);
}

static void read_parameters(struct hearing *h)
{
    struct buf *list = &h->state->parameters;
    struct cursor query = h->state->target.query, name, value;
    char *room = buf_reserve(&h->state->decoded, query.len);
    list->len = 0;
    while (target_query_next(&query, &name, &value)) {
        struct parameter parameter = { target_query_decode(name, room),
                                       target_query_decode(value, room + name.len) };
        room += name.len + value.len;
        buf_add(list, &parameter, sizeof parameter);
    }
    h->request.parameters = (const void *)list->data;
    h->request.parameter_count = list->len / sizeof(struct parameter);
}

/* Which endpoints hold the path decides whether it may have an encoded slash, so it is taken first
 * and refused later. */
static bool find_endpoints(struct hearing *h, struct cursor raw_target)
{
    struct target *target = &h->state->target;
    struct judgement *judgement = h->judgement;
    target_free(target);
    if (!target_canonicalize(raw_target, true, target, &h->state->why))
        return refuse(h, 400);
    judgement->target = target->text;
    judgement->subject = h->request.path = target->path;
    h->request.encoded_slash =
        target->storage.data && (memmem(target->path.data, target->path.len, "%2F", 3) ||
                                 memmem(target->path.data, target->path.len, "%5C", 3));
    if (route_reads_query(h->route))
        read_parameters(h);

    struct request_verdict verdict =
        route_select(h->route, &h->request, &h->selection, &judgement->options);
    judgement->rule = verdict.rule;
    judgement->protocol = h->selection.protocol;
    judgement->body_limit = h->selection.body_limit;
    h->input.strict_tool_names = h->selection.strict_tool_names;
    classification_reset(&h->state->found, h->selection.protocol);
    return verdict.allowed || object(h, &verdict);
}

static bool route_head(struct hearing *h)
{
    const struct http_head *head = h->input.head;
    const struct cursor *upgrade =
        cursor_is(head->method, "GET") ? http_find_field(head, "upgrade") : NULL;
    h->judgement->operation = head->method;
    h->judgement->websocket = h->request.upgrade = upgrade && http_text_is(*upgrade, "websocket");
    return find_endpoints(h, head->target);
}

/* Deciding */

static bool read_as(struct hearing *h, enum protocol protocol)
{
    struct judgement *judgement = h->judgement;
    struct classification *found = &h->state->found;
    h->input.protocol = protocol;
    if (!classify(&h->input, found, &h->state->why))
        return refuse(h, 400);
    h->request.mcp_version = found->mcp_version;
    for (size_t i = 0; i < found->count; i++) {
        const struct operation *operation = &found->operations[i];
        struct request_verdict verdict =
            route_decide(h->route, &h->request, &h->selection, protocol, operation);
        bool objects =
            verdict.reason != REQUEST_ALLOWED && !(verdict.allowed && judgement->audited);
        if (i == 0 || objects)
            note(judgement, operation->name, operation->target);
        if (objects && !object(h, &verdict))
            return false;
        if (i == 0 && !judgement->audited && verdict.rule) {
            judgement->rule = verdict.rule;
            judgement->matcher = verdict.matcher;
        }
    }
    return true;
}

/* The selected protocol comes last, so that it is the one that the audit log describes. */
static void decide(struct hearing *h)
{
    for (unsigned also = h->selection.also; also; also &= also - 1)
        if (!read_as(h, (enum protocol)__builtin_ctz(also)))
            return;
    read_as(h, h->selection.protocol);
}

static bool needs_body(const struct hearing *h)
{
    for (unsigned all = h->selection.also | 1U << h->selection.protocol; all; all &= all - 1)
        if (classify_needs_body((enum protocol)__builtin_ctz(all), h->input.head))
            return true;
    return false;
}

/* `body` is NULL if it has not been read. */
static void hear_request(const struct route *route, const struct http_head *head,
                         const struct cursor *body, uint32_t withheld, struct judgement *judgement)
{
    struct hearing h = begin(route, head, body ? *body : (struct cursor){ "", 0 }, judgement);
    h.request.withheld = withheld;
    if (!route_head(&h))
        return;
    bool reads = needs_body(&h);
    if (reads && (body ? body->len : head->content_length) > h.selection.body_limit)
        refuse_size(&h);
    else if (reads && !body)
        judgement->outcome = JUDGE_NEED_BODY;
    else
        decide(&h);
}

/* The ceilings come first, since they say which secrets the request may carry. The body is read as
 * far as any of them or the route needs it. */
static void judge_request(const struct route *route, const struct http_head *head,
                          const struct cursor *body, struct judgement *judgement)
{
    uint32_t withheld = 0;
    size_t wanted = 0;
    const struct route *ceiling;
    for (size_t i = 0; (ceiling = route_ceiling(route, i)); i++) {
        hear_request(ceiling, head, body, 0, judgement);
        if (judgement->outcome != JUDGE_ALLOW)
            withheld |= 1U << i;
        if (judgement->outcome == JUDGE_NEED_BODY)
            wanted = MAX(wanted, judgement->body_limit);
    }
    hear_request(route, head, body, withheld, judgement);
    judgement->state->withheld = withheld;
    if (wanted == 0 || judgement->outcome == JUDGE_DENY)
        return;
    if (judgement->outcome == JUDGE_ALLOW || judgement->body_limit < wanted)
        judgement->body_limit = wanted;
    judgement->outcome = JUDGE_NEED_BODY;
}

void judge_head(const struct route *route, const struct http_head *head,
                struct judgement *judgement)
{
    struct hearing h = begin(route, head, (struct cursor){ "", 0 }, judgement);
    judgement->operation = head->method;
    judgement->websocket = false;
    if (!check_hosts(&h) || !check_switch(&h))
        return;
    judge_request(route, head, NULL, judgement);
    if (judgement->websocket) {
        h.state->upgrade.len = 0;
        buf_add(&h.state->upgrade, judgement->target.data, judgement->target.len);
    }
}

void judge_body(const struct route *route, const struct http_head *head, struct cursor body,
                struct judgement *judgement)
{
    judge_request(route, head, &body, judgement);
}

/* A rule for messages that does not look into them gives a binary one nothing that a text one has
 * not. Where they are looked into, it would be a way round. */
static bool check_binary(struct hearing *h)
{
    const struct endpoint_options *options = &h->judgement->options;
    if (!h->selection.by_operation && !(h->selection.also & 1U << PROTOCOL_GRAPHQL) &&
        (!options->redact || options->redact_fails_open))
        return true;
    error_set(&h->state->why, "request_denied", "a binary message cannot be read, as it must here");
    error_set_hint(&h->state->why, "Send text messages.");
    return refuse(h, 403);
}

static void hear_message(const struct route *route, bool text, struct cursor message,
                         struct judgement *judgement)
{
    struct hearing h = begin(route, NULL, message, judgement);
    h.request.upgrade = h.request.message = true;
    judgement->operation = (struct cursor)CURSOR_OF("WEBSOCKET_TEXT");
    if (find_endpoints(&h, (struct cursor){ h.state->upgrade.data, h.state->upgrade.len }) &&
        (text ? message.len <= h.selection.body_limit || refuse_size(&h) : check_binary(&h)))
        decide(&h);
    if (!text)
        judgement->operation = (struct cursor)CURSOR_OF("WEBSOCKET_BINARY");
}

/* A secret that could go with the upgrade stands behind every message. */
void judge_message(const struct route *route, bool text, struct cursor message,
                   struct judgement *judgement)
{
    const struct route *ceiling;
    for (size_t i = 0; (ceiling = route_ceiling(route, i)); i++) {
        if (judgement->state->withheld >> i & 1)
            continue;
        hear_message(ceiling, text, message, judgement);
        if (judgement->outcome == JUDGE_DENY)
            return;
    }
    hear_message(route, text, message, judgement);
}

void judge_write_refusal(const struct judgement *judgement, const char *layer, uint64_t revision,
                         struct buf *out)
{
    struct refusal refusal = { judgement->code, judgement->reason, judgement->hint,
                               judgement->rule, revision,          layer };
    classify_write_refusal(&judgement->state->found, &refusal, out);
}

const struct operation *judge_operations(const struct judgement *judgement, size_t *ret_count)
{
    *ret_count = judgement->state->found.count;
    return judgement->state->found.operations;
}
