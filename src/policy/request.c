/* Every endpoint that holds a request's path has a say. Any of them can deny. Those of the selected
 * protocol can allow: otherwise a broad `POST` beside a GraphQL or MCP endpoint would lift it. */
#include "policy/request.h"

#include <string.h>
#include <sys/param.h>

#include "policy/a2a.h"
#include "policy/route.h"

static const char *const reason_texts[] = {
    [REQUEST_ALLOWED] = "is allowed",
    [REQUEST_NO_PATH] = "is outside the paths of this host's endpoints",
    [REQUEST_NEAR_PATH] =
        "may reach a GraphQL, JSON-RPC, MCP or A2A endpoint by another path than its own",
    [REQUEST_NO_RULE] = "matches no rule that allows it",
    [REQUEST_DENY_RULE] = "matches a deny rule",
    [REQUEST_ENCODED_SLASH] = "has an encoded slash, and the endpoint lacks allow_encoded_slash",
    [REQUEST_UPGRADE] = "asks for a WebSocket, where the endpoint's rules could not follow it",
    [REQUEST_NO_UPGRADE] = "is not an upgrade, and the endpoint is for WebSockets only",
    [REQUEST_UNREGISTERED] = "is a query that graphql_persisted_queries does not register",
    [REQUEST_MCP_VERSION] = "uses a revision of MCP that mcp.versions does not list",
};

const char *request_reason_text(enum request_reason reason)
{
    return reason_texts[reason];
}

const struct host *route_host(const struct route *route)
{
    return &route->host;
}

const char *route_rule(const struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        if (route->members[i].grants)
            return route->members[i].rule;
    return NETWORK_DEFAULT_RULE;
}

const struct route *route_ceiling(const struct route *route, size_t index)
{
    return index < route->ceiling_count ? &route->ceilings[index] : NULL;
}

bool route_reads_query(const struct route *route)
{
    return route->reads_query;
}

static bool holds(const struct inspection *inspection, const struct request_facts *request)
{
    return inspection->path.count == 0 ||
           pattern_matches(&inspection->path, request->path, PATTERN_PATH);
}

static bool reads_bodies(enum protocol protocol)
{
    return protocol >= PROTOCOL_GRAPHQL;
}

/* Many servers answer /GraphQL/, /graphql.json and /graphql/x as they do /graphql. That is enough
 * to restrict, not to allow. */
static bool may_hold(const struct inspection *inspection, const struct request_facts *request)
{
    unsigned flags = PATTERN_PATH | PATTERN_LOOSE;
    if (!reads_bodies(inspection->protocol))
        flags |= request->format_named ? 0 : PATTERN_FORMAT;
    else if (!inspection->audit && inspection->specificity >= request->specificity)
        flags |= PATTERN_FORMAT | PATTERN_BELOW;
    return holds(inspection, request) || pattern_matches(&inspection->path, request->path, flags);
}

static struct request_verdict refusal(enum request_reason reason, const char *rule)
{
    return (struct request_verdict){ false, reason, rule };
}

/* Selecting */

static void place(const struct route *route, struct request_facts *request)
{
    request->specificity = 0;
    request->format_named = false;
    for (size_t i = 0; i < route->count; i++) {
        const struct inspection *inspection = route->members[i].inspection;
        if (inspection->path.count == 0 || !route->members[i].grants ||
            inspection->role != ROLE_RULED || !holds(inspection, request))
            continue;
        const char *dot = memrchr(request->path.data, '.', request->path.len);
        request->specificity = MAX(request->specificity, inspection->specificity);
        request->format_named |=
            dot && pattern_prefix(&inspection->path).len > (size_t)(dot - request->path.data);
    }
}

static void add_options(const struct member *member, bool withheld,
                        struct endpoint_options *options, size_t *signing_specificity)
{
    const struct inspection *inspection = member->inspection;
    options->body_rewrite |= member->rewrites && inspection->body_rewrite;
    options->websocket_rewrite |= member->rewrites && inspection->websocket_rewrite;
    if (inspection->signing &&
        (!options->signing || inspection->specificity > *signing_specificity)) {
        *signing_specificity = inspection->specificity;
        options->signing = inspection->signing;
        options->signing_service = inspection->signing_service;
        options->signing_region = inspection->signing_region;
    }
    if (!inspection->provider || withheld)
        return;
    for (size_t i = 0; i < options->provider_count; i++)
        if (strcmp(options->providers[i], inspection->provider) == 0)
            return;
    if (options->provider_count < POLICY_MAX_PROVIDERS)
        options->providers[options->provider_count++] = inspection->provider;
}

/* Returns a member that holds the path, or NULL. The list of providers is not cleared. */
static const struct member *gather_options(const struct route *route,
                                           const struct request_facts *request,
                                           struct endpoint_options *options)
{
    const struct member *first = NULL;
    size_t signing_specificity = 0;
    memset(options, 0, offsetof(struct endpoint_options, providers));
    options->redact = route->redaction != REDACTION_NONE;
    options->redact_fails_open = route->redaction == REDACTION_OPTIONAL;
    options->lent = route->lent;
    for (size_t i = 0; i < route->total; i++) {
        const struct member *member = &route->members[i];
        bool decides = i < route->count, withheld = member->ceiling & request->withheld;
        if (!member->grants || (withheld && !decides) || !holds(member->inspection, request))
            continue;
        if (decides && !first)
            first = member;
        add_options(member, withheld, options, &signing_specificity);
    }
    return first;
}

/* Of equally specific paths, the protocol that reads more is chosen. A WebSocket endpoint is there
 * for upgrades, and for those it is chosen over any REST endpoint. */
static size_t rank(const struct inspection *inspection, const struct request_facts *request)
{
    if (inspection->protocol == PROTOCOL_WEBSOCKET)
        return request->upgrade ? inspection->specificity << 3 | 7 : 0;
    return inspection->specificity << 3 | inspection->protocol;
}

static const struct member *find_governor(const struct route *route,
                                          const struct request_facts *request)
{
    const struct member *best = NULL, *websocket = NULL;
    for (size_t i = 0; i < route->count; i++) {
        const struct member *member = &route->members[i];
        const struct inspection *inspection = member->inspection;
        if (!member->grants || inspection->role != ROLE_RULED ||
            !(inspection->protocol == PROTOCOL_REST ? holds : may_hold)(inspection, request))
            continue;
        if (inspection->protocol == PROTOCOL_WEBSOCKET && request->upgrade)
            websocket = member;
        if (!best || rank(inspection, request) > rank(best->inspection, request))
            best = member;
    }
    return websocket && best->inspection->protocol == PROTOCOL_REST ? websocket : best;
}

static bool is_held_as(const struct route *route, const struct request_facts *request,
                       enum protocol protocol)
{
    for (const struct member *at = route->members; at < route->members + route->count; at++)
        if (at->grants && at->inspection->protocol == protocol && holds(at->inspection, request))
            return true;
    return false;
}

/* Adds what one member needs read, whether or not it can allow the request. */
static bool add_needs(const struct inspection *inspection, const struct request_facts *request,
                      struct selection *selection)
{
    if (inspection->body_limit)
        selection->body_limit = MIN(selection->body_limit, inspection->body_limit);
    if (inspection->protocol == PROTOCOL_MCP && !inspection->lax_tool_names)
        selection->strict_tool_names = true;
    selection->arguments |= inspection->allows.where || inspection->denies.where;
    if (inspection->denies.http)
        selection->also |= 1 << PROTOCOL_REST;
    if (inspection->denies.graphql &&
        (request->upgrade ? request->message : inspection->protocol == PROTOCOL_GRAPHQL))
        selection->also |= 1 << PROTOCOL_GRAPHQL;
    if (request->message && selection->protocol == PROTOCOL_WEBSOCKET &&
        inspection->protocol == PROTOCOL_WEBSOCKET && inspection->allows.graphql)
        selection->by_operation = true;
    if (inspection->protocol <= PROTOCOL_GRAPHQL || inspection->denies.count == 0)
        return true;
    selection->also |= 1 << inspection->protocol;
    return !request->upgrade;
}

/* A server that decodes the slash would find a path that these rules never saw. */
static bool minds_encoded_slash(const struct member *member)
{
    const struct inspection *inspection = member->inspection;
    return !inspection->allow_encoded_slash &&
           (inspection->denies.count > 0 ||
            (reads_bodies(inspection->protocol) && inspection->path.count > 0));
}

struct request_verdict route_select(const struct route *route, struct request_facts *request,
                                    struct selection *ret, struct endpoint_options *ret_options)
{
    place(route, request);
    const struct member *holder = gather_options(route, request, ret_options);
    const struct member *governor = route->ruled ? find_governor(route, request) : holder;
    *ret = (struct selection){ PROTOCOL_REST, .body_limit = SIZE_MAX };
    if (!governor)
        return refusal(REQUEST_NO_PATH, route_rule(route));
    ret->protocol = governor->inspection->protocol ?: PROTOCOL_REST;
    if (reads_bodies(ret->protocol) && !is_held_as(route, request, ret->protocol))
        return refusal(REQUEST_NEAR_PATH, governor->rule);
    if (request->upgrade && reads_bodies(ret->protocol))
        return refusal(REQUEST_UPGRADE, governor->rule);
    if (!request->upgrade && ret->protocol == PROTOCOL_WEBSOCKET)
        return refusal(REQUEST_NO_UPGRADE, governor->rule);

    for (size_t i = 0; i < route->count; i++) {
        const struct member *member = &route->members[i];
        if (request->encoded_slash && minds_encoded_slash(member))
            return refusal(REQUEST_ENCODED_SLASH, member->rule);
        if (may_hold(member->inspection, request) && !add_needs(member->inspection, request, ret))
            return refusal(REQUEST_UPGRADE, member->rule);
    }
    if (ret->by_operation)
        ret->protocol = PROTOCOL_GRAPHQL;
    if (ret->body_limit == SIZE_MAX)
        ret->body_limit = INSPECTION_BODY_BYTES;
    ret->also &= ~(1U << (reads_bodies(ret->protocol) ? ret->protocol : PROTOCOL_REST));
    return (struct request_verdict){ true, REQUEST_ALLOWED, governor->rule };
}

/* Deciding */

/* A client proposes a revision in `initialize` and names the agreed one from then on. The two
 * oldest have no way to. */
static bool has_version(const json_t *versions, const struct request_facts *request,
                        const struct operation *operation)
{
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const char *version = json_string_value(json_array_get(versions, i)) ?: "";
        if (request->mcp_version.len > 0 ? cursor_is(request->mcp_version, version)
                                         : strcmp(version, "2025-03-26") <= 0)
            return true;
    }
    return !versions || cursor_is(operation->name, "initialize");
}

/* What needs no rule of its own. */
static bool is_implied(const struct inspection *inspection, const struct request_facts *request,
                       const struct operation *operation)
{
    if (inspection->protocol == PROTOCOL_MCP && operation->kind == OPERATION_CALL)
        return inspection->all_methods &&
               !(inspection->allows.tool && cursor_is(operation->name, "tools/call"));
    if (inspection->protocol == PROTOCOL_MCP)
        return operation->kind == OPERATION_TRANSPORT || operation->kind == OPERATION_RESPONSE;
    if (inspection->protocol == PROTOCOL_A2A)
        return operation->kind == OPERATION_CALL &&
               cursor_is(operation->name, a2a_operation_names[A2A_CARD]);
    if (!request->message)
        return false;
    if (operation->kind == OPERATION_TRANSPORT)
        return inspection->allows.graphql;

    /* To REST, sending on a WebSocket is writing to its path. */
    const struct operation post = { OPERATION_HTTP, { "POST", 4 }, operation->target };
    return inspection->protocol == PROTOCOL_REST &&
           (inspection->websocket_rewrite || matchers_find(&inspection->allows, request, &post));
}

static enum request_reason consult(const struct inspection *inspection,
                                   const struct request_facts *request,
                                   const struct operation *operation, const json_t **ret_matcher)
{
    if (inspection->role == ROLE_OPEN)
        return REQUEST_ALLOWED;
    if (operation->kind == OPERATION_PERSISTED)
        return REQUEST_UNREGISTERED;
    *ret_matcher = matchers_find(&inspection->allows, request, operation);
    if (!*ret_matcher && !is_implied(inspection, request, operation))
        return REQUEST_NO_RULE;
    if (request->encoded_slash && !inspection->allow_encoded_slash)
        return REQUEST_ENCODED_SLASH;
    return has_version(inspection->mcp_versions, request, operation) ? REQUEST_ALLOWED
                                                                     : REQUEST_MCP_VERSION;
}

static bool can_allow(const struct route *route, const struct member *member,
                      const struct request_facts *request, enum protocol selected,
                      const struct operation *operation)
{
    enum protocol own = member->inspection->protocol;
    if (!member->grants || !holds(member->inspection, request))
        return false;
    if (own == PROTOCOL_TCP)
        return !route->ruled;
    if (own == PROTOCOL_WEBSOCKET)
        return request->upgrade;
    if (own == PROTOCOL_REST)
        return operation->kind == OPERATION_HTTP && (!request->message || selected == own);
    return own == selected && !request->upgrade;
}

/* Audit mode lets through only what no endpoint that enforces has a say in. */
static struct request_verdict find_allowance(const struct route *route,
                                             const struct request_facts *request,
                                             enum protocol selected,
                                             const struct operation *operation)
{
    struct request_verdict nearest = refusal(REQUEST_NO_PATH, route_rule(route));
    bool enforced = false;
    for (size_t i = 0; i < route->count; i++) {
        const struct member *member = &route->members[i];
        if (!can_allow(route, member, request, selected, operation))
            continue;
        const json_t *matcher = NULL;
        enum request_reason reason = consult(member->inspection, request, operation, &matcher);
        if (reason == REQUEST_ALLOWED)
            return (struct request_verdict){ true, reason, member->rule, matcher };
        bool audit = member->inspection->audit;
        if (enforced ? !audit && reason > nearest.reason : !audit || reason > nearest.reason)
            nearest = (struct request_verdict){ audit, reason, member->rule };
        enforced |= !audit;
    }
    return nearest;
}

static struct request_verdict find_denial(const struct route *route,
                                          const struct request_facts *request,
                                          enum protocol protocol, const struct operation *operation)
{
    struct request_verdict verdict = { true, REQUEST_ALLOWED };
    for (size_t i = 0; i < route->count; i++) {
        const struct member *member = &route->members[i];
        const struct inspection *inspection = member->inspection;
        if (inspection->denies.count == 0 || !may_hold(inspection, request) ||
            (operation->kind == OPERATION_CALL && inspection->protocol != protocol))
            continue;
        const json_t *matcher = matchers_find(&inspection->denies, request, operation);
        bool unknown = operation->kind == OPERATION_PERSISTED && inspection->denies.graphql;
        if (!matcher && !unknown)
            continue;
        verdict = (struct request_verdict){ inspection->audit,
                                            unknown ? REQUEST_UNREGISTERED : REQUEST_DENY_RULE,
                                            member->rule, matcher };
        if (!verdict.allowed)
            break;
    }
    return verdict;
}

static const struct operation *look_up(const struct route *route,
                                       const struct request_facts *request,
                                       const struct operation *persisted)
{
    for (size_t i = 0; i < route->count; i++) {
        const struct member *member = &route->members[i];
        const struct operation *found =
            inspection_find_registered(member->inspection, persisted->target);
        if (found && member->grants && holds(member->inspection, request))
            return found;
    }
    return persisted;
}

struct request_verdict route_decide(const struct route *route, const struct request_facts *request,
                                    const struct selection *selection, enum protocol protocol,
                                    const struct operation *operation)
{
    if (operation->kind == OPERATION_PERSISTED)
        operation = look_up(route, request, operation);
    struct request_verdict denial = find_denial(route, request, protocol, operation);
    if (!denial.allowed || protocol != selection->protocol)
        return denial;
    struct request_verdict allowance = find_allowance(route, request, protocol, operation);
    return allowance.allowed && denial.reason != REQUEST_ALLOWED ? denial : allowance;
}
