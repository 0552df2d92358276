/* Endpoints are sorted by a key: an exact host's name, the labels after a pattern's last wildcard,
 * or "" where there is no host. A query searches for each suffix of its name, so its cost follows
 * the number of labels and not the size of the policy. */
#include "policy/network.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/action.h"
#include "policy/glob.h"
#include "policy/network_index.h"
#include "policy/route.h"
#include "policy/rules.h"

static const char *const reason_texts[] = {
    [NETWORK_NO_HOST] = "no rule allows this host",
    [NETWORK_NO_PORT] = "the host is allowed, but not this port",
    [NETWORK_NO_PROGRAM] = "the host is allowed, but not for this program",
    [NETWORK_ADDRESS_UNLISTED] = "the address is outside the rule's allowed_ips",
    [NETWORK_ADDRESS_PRIVATE] = "a wildcard reaches a private address only with allowed_ips",
    [NETWORK_ADDRESS_RULED] = "the address has request rules, which this host's own would lift",
    [NETWORK_ADDRESS_FORBIDDEN] = "loopback, link-local and metadata addresses are never allowed",
    [NETWORK_DENY_RULE] = "a rule denies this host",
    [NETWORK_ASK_RULE] = "a rule asks for a person's approval",
    [NETWORK_ALLOWED] = "allowed",
};

const char *network_reason_text(enum network_reason reason)
{
    return reason_texts[reason];
}

static bool has_port(const struct endpoint *endpoint, uint16_t port)
{
    return !endpoint->ports || rules_have_port(endpoint->ports, port);
}

static bool has_program(const struct endpoint *endpoint, const struct strv *programs)
{
    for (size_t i = 0; i < json_array_size(endpoint->binaries); i++) {
        const char *pattern = json_get_string(json_array_get(endpoint->binaries, i), "path");
        strv_foreach (program, programs)
            if (pattern && glob_matches(pattern, program, '/'))
                return true;
    }
    return !endpoint->binaries;
}

static bool has_address(const struct endpoint *endpoint, const struct in6_addr *address)
{
    for (size_t i = 0; i < endpoint->range_count; i++)
        if (cidr_contains(&endpoint->ranges[i], address))
            return true;
    return false;
}

/* Whether it allows names that no person has seen. */
static bool is_vague(const struct endpoint *endpoint)
{
    return endpoint->wildcard && !endpoint->asks;
}

static enum network_reason judge_address(const struct endpoint *endpoint,
                                         const struct in6_addr *address)
{
    enum address_scope scope = address_classify(address).scope;
    if (scope == ADDRESS_FORBIDDEN)
        return NETWORK_ADDRESS_FORBIDDEN;
    if (endpoint->range_count > 0)
        return has_address(endpoint, address) ? NETWORK_ALLOWED : NETWORK_ADDRESS_UNLISTED;
    return scope == ADDRESS_PRIVATE && is_vague(endpoint) ? NETWORK_ADDRESS_PRIVATE
                                                          : NETWORK_ALLOWED;
}

static bool has_host(const struct endpoint *endpoint, const struct host *host)
{
    if (!endpoint->host)
        return host->kind == HOST_NAME || host->kind == HOST_ADDRESS;
    if (!endpoint->wildcard)
        return strcmp(endpoint->host, host->name) == 0;
    bool fits = host->kind == HOST_INTERNAL  ? text_ends_with(endpoint->host, HOST_SANDBOX_SUFFIX)
                : host->kind == HOST_ADDRESS ? !endpoint->key[0]
                                             : host->kind == HOST_NAME;
    return fits && host_matches(endpoint->host, host->name);
}

static enum network_reason judge(const struct endpoint *endpoint, const struct network_query *query,
                                 const struct in6_addr *address)
{
    if (!has_host(endpoint, query->host))
        return NETWORK_NO_HOST;
    if (!has_port(endpoint, query->port))
        return endpoint->host ? NETWORK_NO_PORT : NETWORK_NO_HOST;
    if (!has_program(endpoint, query->programs))
        return NETWORK_NO_PROGRAM;
    return address ? judge_address(endpoint, address) : NETWORK_ALLOWED;
}

static size_t first_with_key(const struct network_policy *policy, const char *key)
{
    size_t low = 0, high = policy->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(policy->endpoints[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The endpoints whose key fits a name, from the most exact to those without a host. */
struct walk {
    const struct network_policy *policy;
    const char *key;
    size_t at;
};

static struct walk walk_start(const struct network_policy *policy, const struct host *host)
{
    return (struct walk){ policy, host->name, first_with_key(policy, host->name) };
}

static const struct endpoint *walk_next(struct walk *walk)
{
    const struct network_policy *policy = walk->policy;
    while (walk->at == policy->count || strcmp(policy->endpoints[walk->at].key, walk->key) != 0) {
        if (!walk->key[0])
            return NULL;
        walk->key = host_next_suffix(walk->key);
        walk->at = first_with_key(policy, walk->key);
    }
    return &policy->endpoints[walk->at++];
}

/* The next that is for this connection, as far as can be told before a look-up. */
static const struct endpoint *walk_next_for(struct walk *walk, const struct network_query *query)
{
    const struct endpoint *endpoint;
    while ((endpoint = walk_next(walk)))
        if (judge(endpoint, query, NULL) == NETWORK_ALLOWED &&
            (endpoint->host || query->host->kind != HOST_ADDRESS ||
             has_address(endpoint, &query->host->address)))
            break;
    return endpoint;
}

/* Whether an author has requests to this host and port inspected, for whichever program. Providers'
 * endpoints then allow nothing there. `address` is NULL until it is known. */
static bool is_governed(const struct network_policy *policy, const struct network_query *query,
                        const struct in6_addr *address)
{
    if (query->host->kind == HOST_ADDRESS)
        address = &query->host->address;
    struct walk walk = walk_start(policy, query->host);
    for (const struct endpoint *endpoint; (endpoint = walk_next(&walk));)
        if (!endpoint->supplied && !endpoint->bounded && asks_inspection(inspection_of(endpoint)) &&
            has_host(endpoint, query->host) && has_port(endpoint, query->port) &&
            (endpoint->host || (address && has_address(endpoint, address))))
            return true;
    return false;
}

/* What the endpoints for one connection say together. */
struct survey {
    bool named; /* one names the host, so those with only allowed_ips may be about other places */
    bool governed;
    bool capped;            /* by rules that are locked, to which bounded ones add nothing */
    bool locked_key;        /* a secret goes here by an endpoint that is not bounded */
    bool authored;          /* it is governed, or an author's endpoint grants */
    bool ruled, type_ruled; /* by an author, and by a provider's type */
    bool denies, keyed, waived, skips_tls;
    enum redaction redaction;
};

static bool grants(const struct endpoint *endpoint, const struct survey *survey)
{
    return inspection_of(endpoint)->role != ROLE_LIMIT && (endpoint->host || !survey->named) &&
           !(endpoint->bounded && !endpoint->supplied && survey->capped);
}

static bool is_capped(const struct network_policy *policy, const struct network_query *query)
{
    struct walk walk = walk_start(policy, query->host);
    for (const struct endpoint *endpoint; (endpoint = walk_next_for(&walk, query));)
        if (!endpoint->bounded && inspection_of(endpoint)->role == ROLE_RULED)
            return true;
    return false;
}

static struct survey take_survey(const struct network_policy *policy,
                                 const struct network_query *query)
{
    bool governed = is_governed(policy, query, NULL);
    struct survey survey = { .governed = governed,
                             .authored = governed,
                             .capped = policy->has_bounded && is_capped(policy, query) };
    struct walk walk = walk_start(policy, query->host);
    for (const struct endpoint *endpoint; (endpoint = walk_next_for(&walk, query));) {
        const struct inspection *inspection = inspection_of(endpoint);
        survey.denies |= inspection->denies.count > 0;
        if (!grants(endpoint, &survey))
            continue;
        survey.named |= endpoint->host && query->host->kind != HOST_ADDRESS &&
                        !(endpoint->supplied && governed);
        survey.authored |= !endpoint->supplied;
        *(endpoint->supplied ? &survey.type_ruled : &survey.ruled) |=
            inspection->role == ROLE_RULED;
        survey.keyed |= inspection->provider || inspection->signing;
        survey.locked_key |= inspection->provider && !endpoint->bounded;
        survey.waived |= inspection->allow_uninspected;
        survey.skips_tls |= inspection->skips_tls && !endpoint->bounded;
    }
    survey.redaction = middlewares_select(policy->middlewares, query->host->name);
    return survey;
}

static bool is_inspected(const struct survey *survey)
{
    return survey->ruled || survey->type_ruled || survey->denies ||
           (survey->keyed && !survey->waived) ||
           survey->redaction > (survey->skips_tls ? REDACTION_OPTIONAL : REDACTION_NONE);
}

/* Requests are judged before their address is known. So it must suit every endpoint that had a say
 * in them, and must not belong to one with rules that had none. */
static void check_inspected_address(const struct network_policy *policy,
                                    const struct network_query *query, const struct survey *survey,
                                    const struct in6_addr *address, struct network_verdict *verdict)
{
    struct walk walk = walk_start(policy, query->host);
    for (const struct endpoint *endpoint; (endpoint = walk_next_for(&walk, query));) {
        const struct inspection *inspection = inspection_of(endpoint);
        bool ruled = inspection->role == ROLE_RULED;
        if (endpoint->range_count == 0 || !(ruled || inspection->provider))
            continue;
        if (grants(endpoint, survey) && !has_address(endpoint, address))
            *verdict = (struct network_verdict){ false, NETWORK_ADDRESS_UNLISTED, endpoint->rule };
        else if (ruled && !endpoint->supplied && !survey->ruled && has_address(endpoint, address))
            *verdict = (struct network_verdict){ false, NETWORK_ADDRESS_RULED, endpoint->rule };
    }
}

/* Deny beats ask, and ask beats allow. A deny also holds for a name that leads to its address. */
static void apply_rules(const struct network_policy *policy, const struct network_query *query,
                        const struct in6_addr *address, struct network_verdict *verdict)
{
    struct action_verdict ruled = rulebook_decide_host(policy->book, query->host, query->port);
    if (address && query->host->kind != HOST_ADDRESS && ruled.effect != ACTION_DENY) {
        struct host found;
        host_from_address(address, &found);
        struct action_verdict there = rulebook_decide_host(policy->book, &found, query->port);
        ruled = there.effect == ACTION_DENY ? there : ruled;
    }
    bool asks = ruled.effect == ACTION_ASK && verdict->allowed && !query->approved;
    if (asks || ruled.effect == ACTION_DENY)
        *verdict = (struct network_verdict){ false, asks ? NETWORK_ASK_RULE : NETWORK_DENY_RULE,
                                             ruled.rule, .ask = asks, .locked = ruled.locked };
    else if (verdict->allowed && ruled.rule && ruled.effect == ACTION_ASK)
        verdict->rule = ruled.rule;
}

struct network_verdict network_decide_address(const struct network_policy *policy,
                                              const struct network_query *query,
                                              const struct in6_addr *address)
{
    struct network_verdict best = { false, NETWORK_NO_HOST, NETWORK_DEFAULT_RULE };
    struct walk walk = walk_start(policy, query->host);
    for (const struct endpoint *endpoint; !best.allowed && (endpoint = walk_next(&walk));) {
        if (endpoint->bounded || (endpoint->supplied && is_governed(policy, query, address)))
            continue;
        enum network_reason reason = judge(endpoint, query, address);
        if (reason > best.reason && inspection_of(endpoint)->role != ROLE_LIMIT)
            best = (struct network_verdict){ reason == NETWORK_ALLOWED, reason, endpoint->rule };
    }

    if (best.allowed && policy->inspects) {
        struct survey survey = take_survey(policy, query);
        best.inspected = is_inspected(&survey);
        if (address)
            check_inspected_address(policy, query, &survey, address, &best);
    }

    if (policy->book)
        apply_rules(policy, query, address, &best);

    /* Whatever else is wrong, say so: no change to the policy would help. */
    if (!best.allowed && address && address_classify(address).scope == ADDRESS_FORBIDDEN)
        best.reason = NETWORK_ADDRESS_FORBIDDEN;
    return best;
}

struct network_verdict network_decide(const struct network_policy *policy,
                                      const struct network_query *query)
{
    const struct host *host = query->host;
    return network_decide_address(policy, query,
                                  host->kind == HOST_ADDRESS ? &host->address : NULL);
}

enum network_addresses network_addresses(const struct network_policy *policy,
                                         const struct network_query *query)
{
    struct survey survey = take_survey(policy, query);
    struct walk walk = walk_start(policy, query->host);
    bool exact = false;
    for (const struct endpoint *endpoint; (endpoint = walk_next_for(&walk, query));) {
        if (!grants(endpoint, &survey))
            continue;
        if (endpoint->range_count > 0)
            return NETWORK_LISTED_ADDRESSES;
        if (endpoint->bounded)
            continue;
        exact |= !is_vague(endpoint) && !(endpoint->supplied && survey.governed);
    }
    return exact ? NETWORK_ANY_ADDRESS : NETWORK_PUBLIC_ADDRESSES;
}

void network_lenders(const struct network_policy *policy, const struct network_query *query,
                     struct strv *names)
{
    struct survey survey = take_survey(policy, query);
    struct walk walk = walk_start(policy, query->host);
    for (const struct endpoint *endpoint;
         !survey.authored && (endpoint = walk_next_for(&walk, query));)
        if (grants(endpoint, &survey))
            strv_add(names, endpoint->inspection->provider);
}

bool network_covers(const struct network_policy *policy, const char *pattern, uint16_t port)
{
    const char *name = pattern ?: "";
    struct walk walk = { policy, name, first_with_key(policy, name) };
    for (const struct endpoint *endpoint; (endpoint = walk_next(&walk));) {
        const char *own = endpoint->host ?: "**";
        if (!endpoint->bounded && inspection_of(endpoint)->role != ROLE_LIMIT &&
            has_port(endpoint, port) && host_matches(own, name) &&
            (strstr(own, "**") || !strstr(name, "**")))
            return true;
    }
    return false;
}

void network_ports(const struct network_policy *policy, const struct host *host, json_t *ports)
{
    struct walk walk = walk_start(policy, host);
    for (const struct endpoint *endpoint; (endpoint = walk_next(&walk));) {
        if (endpoint->bounded || inspection_of(endpoint)->role == ROLE_LIMIT ||
            !has_host(endpoint, host))
            continue;
        if (endpoint->ports)
            json_array_extend(ports, (json_t *)endpoint->ports);
        else
            json_array_append_new(ports, json_integer(0));
    }
}

static void add_member(struct route *route, struct member member)
{
    route->reads_query |= member.inspection->allows.query || member.inspection->denies.query;
    route->members = xreallocarray(route->members, route->total + 1, sizeof member);
    route->members[route->total++] = member;
}

static bool is_for(const struct member *member, const char *provider)
{
    return member->inspection->provider && strcmp(member->inspection->provider, provider) == 0;
}

/* `own` holds the endpoints of every provider. One whose type has rules here gets a route of its
 * own endpoints alone, unless that would be the whole route again. */
static void add_ceiling(struct route *route, const struct route *own, const char *provider)
{
    struct route ceiling = { route->host };
    for (size_t i = 0; i < own->total; i++) {
        if (is_for(&own->members[i], provider)) {
            add_member(&ceiling, own->members[i]);
            ceiling.ruled |= own->members[i].inspection->role == ROLE_RULED;
        }
    }
    ceiling.count = ceiling.total;
    if ((route->lent && ceiling.total == own->total) ||
        route->ceiling_count == POLICY_MAX_PROVIDERS) {
        free(ceiling.members);
        return;
    }
    for (size_t i = 0; i < route->total; i++)
        if (is_for(&route->members[i], provider))
            route->members[i].ceiling = 1U << route->ceiling_count;
    route->ceilings = xreallocarray(route->ceilings, route->ceiling_count + 1, sizeof ceiling);
    route->ceilings[route->ceiling_count++] = ceiling;
}

static void add_providers(struct route *route, const struct route *own)
{
    size_t first = route->total;
    for (size_t i = 0; i < own->total; i++)
        if (!own->members[i].yields)
            add_member(route, own->members[i]);
    route->count = route->total;
    for (size_t i = 0; i < own->total; i++)
        if (own->members[i].yields)
            add_member(route, own->members[i]);
    for (const struct member *at = route->members + first; first < route->total; first++, at++)
        if (at->inspection->role == ROLE_RULED && !at->ceiling)
            add_ceiling(route, own, at->inspection->provider);
}

struct route *route_new(const struct network_policy *policy, const struct network_query *query)
{
    struct route *route = xnew(struct route), own = { 0 };
    route->host = *query->host;
    if (!network_decide(policy, query).inspected)
        return route;
    struct survey survey = take_survey(policy, query);
    struct walk walk = walk_start(policy, query->host);
    route->lent = !survey.authored;
    route->ruled = route->lent ? survey.type_ruled : survey.ruled;
    route->redaction = survey.redaction;
    for (const struct endpoint *endpoint; (endpoint = walk_next_for(&walk, query));) {
        struct member member = { inspection_of(endpoint), endpoint->rule, grants(endpoint, &survey),
                                 .yields = !route->lent || (endpoint->bounded && survey.capped),
                                 .rewrites = !(endpoint->bounded && survey.locked_key) };
        if (member.grants || member.inspection->denies.count > 0)
            add_member(endpoint->supplied && member.grants ? &own : route, member);
    }
    add_providers(route, &own);
    free(own.members);
    return route;
}

void route_free(struct route *route)
{
    if (!route)
        return;
    for (size_t i = 0; i < route->ceiling_count; i++)
        free(route->ceilings[i].members);
    free(route->ceilings);
    free(route->members);
    free(route);
}
