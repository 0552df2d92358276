/* Every call starts from the route again and keeps nothing of the policy, so a reload holds from
 * the next body or message on. */
#include "protocol/judge.h"

#include <string.h>
#include <sys/param.h>

#include "http/target.h"
#include "protocol/hearing.h"
#include "protocol/mcp_arguments.h"

/* One call's work. */
struct hearing {
    const struct route *route;
    struct classify_input input;
    struct request_facts request;
    struct selection selection;
    struct judgement *judgement;
    struct judge_state *state;
};

/* Outcomes. Each step of a hearing returns whether to go on. */

static bool refuse_size(struct hearing *h)
{
    return hearing_refuse_size(h->judgement, h->input.head ? "body" : "message",
                               "Send less, or raise the endpoint's limit in the policy.");
}

/* For a verdict that refuses, or would if it were enforced. */
static bool object(struct hearing *h, const struct request_verdict *verdict)
{
    struct judgement *judgement = h->judgement;
    hearing_blame(judgement, request_reason_text(verdict->reason));
    judgement->rule = verdict->rule;
    judgement->matcher = verdict->matcher;
    if (!verdict->allowed)
        return hearing_refuse(judgement, 403);
    return judgement->audited = true;
}

/* Routing */

static struct hearing begin(const struct route *route, const struct http_head *head,
                            struct cursor body, struct judgement *judgement)
{
    struct judge_state *state = hearing_begin(judgement, PROTOCOL_REST, head, route_rule(route));
    return (struct hearing){ route,
                             { .head = head, .target = &state->target, .body = body },
                             .request.apply = arguments_apply,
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
        return hearing_refuse(h->judgement, 400);
    if (names_host(hosts.field, host) && names_host(hosts.target, host))
        return true;
    error_set(&h->state->why, "host_mismatch", "the request names another host than %s",
              host->name);
    error_set_hint(&h->state->why, "Connect to the host that the request is for.");
    return hearing_refuse(h->judgement, 403);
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
    if (!hearing_read_target(judgement, raw_target, true))
        return false;
    h->request.path = target->path;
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
    h->input.arguments = h->selection.arguments;
    h->input.strict_tool_names = h->selection.strict_tool_names;
    classification_expect(&h->state->found, h->selection.protocol, h->input.head);
    return verdict.allowed || object(h, &verdict);
}

static bool route_head(struct hearing *h)
{
    const struct http_head *head = h->input.head;
    const struct cursor *upgrade =
        cursor_is(head->method, "GET") ? http_find_field(head, "upgrade") : NULL;
    h->judgement->websocket = h->request.upgrade = upgrade && http_text_is(*upgrade, "websocket");
    return find_endpoints(h, head->target);
}

/* Deciding */

static bool read_as(struct hearing *h, enum protocol protocol)
{
    struct judgement *judgement = h->judgement;
    struct classification *found = &h->state->found;
    h->input.protocol = protocol;
    if (!hearing_classify(judgement, &h->input))
        return false;
    h->request.mcp_version = found->mcp_version;
    for (size_t i = 0; i < found->count; i++) {
        const struct operation *operation = &found->operations[i];
        struct request_verdict verdict =
            route_decide(h->route, &h->request, &h->selection, protocol, operation);
        bool objects =
            verdict.reason != REQUEST_ALLOWED && !(verdict.allowed && judgement->audited);
        if (i == 0 || objects)
            hearing_note(judgement, operation);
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
    judgement->websocket = false;
    if (!check_hosts(&h) || !hearing_check_switch(judgement, head))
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
    return hearing_refuse(h->judgement, 403);
}

static void hear_message(const struct route *route, bool text, struct cursor message,
                         uint32_t withheld, struct judgement *judgement)
{
    struct hearing h = begin(route, NULL, message, judgement);
    h.request.upgrade = h.request.message = true;
    h.request.withheld = withheld;
    if (find_endpoints(&h, buf_view(&h.state->upgrade)) &&
        (text ? message.len <= h.selection.body_limit || refuse_size(&h) : check_binary(&h)))
        decide(&h);
    if (!text)
        judgement->operation = (struct cursor)CURSOR_OF("WEBSOCKET_BINARY");
}

/* A secret that could go with the upgrade stands behind every message. */
void judge_message(const struct route *route, bool text, struct cursor message,
                   struct judgement *judgement)
{
    uint32_t withheld = judgement->state->withheld;
    const struct route *ceiling;
    for (size_t i = 0; (ceiling = route_ceiling(route, i)); i++) {
        if (withheld >> i & 1)
            continue;
        hear_message(ceiling, text, message, 0, judgement);
        if (judgement->outcome == JUDGE_DENY)
            return;
    }
    hear_message(route, text, message, withheld, judgement);
}
