/* The decision on a connection: a pure function of the effective policy and the query.
 *
 * network_decide comes before any look-up. If it allows a HOST_NAME, each address that the name
 * resolves to must pass network_decide_address before it is dialled. HOST_ADDRESS needs no second
 * step, and neither do HOST_MACHINE and the operator's pins, which lead where the
 * operator chose. */
#pragma once

#include "base/json.h"
#include "policy/host.h"

#define NETWORK_DEFAULT_RULE "default-deny"

struct network_policy;
struct rulebook;

struct network_query {
    const struct host *host;
    uint16_t port;
    const struct strv *programs; /* the executable that connects, then each ancestor's */
    bool approved;               /* by a person, which satisfies an ask and nothing else */
};

/* The refusals are in order of how near the query came to being allowed. */
enum network_reason {
    NETWORK_NO_HOST,           /* no endpoint names the host */
    NETWORK_NO_PORT,           /* one does, with other ports */
    NETWORK_NO_PROGRAM,        /* one has host and port, for other binaries */
    NETWORK_ADDRESS_UNLISTED,  /* the address is outside the endpoint's allowed_ips */
    NETWORK_ADDRESS_PRIVATE,   /* a wildcard led to a private address */
    NETWORK_ADDRESS_RULED,     /* a tunnel led into the allowed_ips of an endpoint with rules */
    NETWORK_ADDRESS_FORBIDDEN, /* loopback, link-local, metadata...: no policy allows it */
    NETWORK_DENY_RULE,         /* one of `rules` denies it */
    NETWORK_ASK_RULE,          /* one of them asks */
    NETWORK_ALLOWED,
};

struct network_verdict {
    bool allowed;
    enum network_reason reason;
    const char *rule; /* the id that allowed or came nearest, or NETWORK_DEFAULT_RULE; borrowed */
    bool inspected;   /* allowed, but never as a tunnel: each request goes to protocol/judge.h */
    bool ask;         /* not allowed, but it would be with `approved` */
    bool locked;      /* the rule that denies or asks is */
};

struct network_verdict network_decide(const struct network_policy *policy,
                                      const struct network_query *query);
struct network_verdict network_decide_address(const struct network_policy *policy,
                                              const struct network_query *query,
                                              const struct in6_addr *address);

/* How far network_decide_address could narrow what network_decide allows. */
enum network_addresses {
    NETWORK_ANY_ADDRESS,      /* but those that nothing allows */
    NETWORK_PUBLIC_ADDRESSES, /* only wildcards name the host */
    NETWORK_LISTED_ADDRESSES, /* an endpoint for it has allowed_ips */
};

enum network_addresses network_addresses(const struct network_policy *policy,
                                         const struct network_query *query);

/* If nothing but providers' own endpoints allows the connection, appends those providers' names. */
void network_lenders(const struct network_policy *policy, const struct network_query *query,
                     struct strv *names);

bool network_has_rule(const struct network_policy *policy, const char *id);

/* Appends each host or pattern that could let another sandbox be reached, once. */
void network_sandbox_hosts(const struct network_policy *policy, struct strv *patterns);

/* Appends each pattern that any rule has in `binaries`, once. */
void network_binaries(const struct network_policy *policy, struct strv *patterns);

/* Whether an endpoint that is not bounded names every host of the pattern on this port, for
 * whatever program and requests. A NULL pattern stands for an endpoint with only allowed_ips. */
bool network_covers(const struct network_policy *policy, const char *pattern, uint16_t port);

/* Appends each port of the host that some program could be allowed, if only by a person's approval.
 * 0 stands for any. */
void network_ports(const struct network_policy *policy, const struct host *host, json_t *ports);

/* A phrase for people, such as "no rule allows this host". */
const char *network_reason_text(enum network_reason reason);

/* Whether any verdict could be `inspected`. */
bool network_inspects(const struct network_policy *policy);

/* Indexes the `network_policies` of an effective policy, which may be NULL. Keeps a reference. */
must_check struct network_policy *network_policy_new(const json_t *rules, struct error *err);

/* Adds its `rules`: the list, and what policy/action.h made of it. Borrows both. */
void network_policy_rule(struct network_policy *policy, const json_t *list,
                         const struct rulebook *book);

/* Adds its `network_middlewares`, likewise. */
void network_policy_filter(struct network_policy *policy, const json_t *middlewares);

/* The layer that has locked the section, or NULL. It decides nothing, but words refusals. */
void network_policy_lock(struct network_policy *policy, const char *layer);
const char *network_locked_by(const struct network_policy *policy);

void network_policy_free(struct network_policy *policy);
