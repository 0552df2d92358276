/* A sandbox's services, and the decision on a call to one of them: a pure function of the effective
 * policy, the caller and the operation. inbound/judge.h turns HTTP into that input, and
 * docs/services.md gives the rules. */
#pragma once

#include "base/json.h"
#include "policy/inbound/condition.h"
#include "policy/request.h"

/* The operation of an MCP client that hands the server new roots, and of one that offers to. */
#define MCP_ROOTS "roots/list"
#define MCP_ROOTS_CHANGED "notifications/roots/list_changed"

struct inbound_policy;

struct service {
    const char *name;
    uint16_t port;
    enum protocol protocol; /* PROTOCOL_TCP for none */
    const char *path;       /* or NULL */
    struct in6_addr listen;
    uint16_t listen_port; /* 0 unless it takes callers from outside */
};

/* Reads `services` and `inbound_policy` of an effective policy. *ret is NULL without either. */
must_check bool inbound_load(const json_t *document, struct inbound_policy **ret,
                             struct error *err);
void inbound_free(struct inbound_policy *policy);

/* These four take NULL, which has nothing. */
const struct service *inbound_services(const struct inbound_policy *policy, size_t *ret_count);
const struct service *inbound_find_service(const struct inbound_policy *policy, uint16_t port);

/* Whether there is an `inbound_policy`, even an empty one. If not, every caller is admitted. */
bool inbound_has_entries(const struct inbound_policy *policy);

/* NULL if no entry has that name. */
const char *inbound_rule_layer(const struct inbound_policy *policy, const char *rule);

/* The entries that decide for one caller of one service. Found once for a connection, so that a
 * call pays nothing for other callers' entries. It borrows the policy and the service. */
struct admission;

must_check struct admission *admission_new(const struct inbound_policy *policy,
                                           const struct service *service, const char *caller);
void admission_free(struct admission *admission);

const struct service *admission_service(const struct admission *admission);
const struct inbound_policy *admission_policy(const struct admission *admission);
bool admission_has_entries(const struct admission *admission);

/* It lasts as long as the policy. */
struct admission_verdict {
    bool allowed;
    const char *rule, *layer;
    const char *reason;    /* a phrase to follow the operation, or the word "connecting" */
    const json_t *matcher; /* the item of `allow` or `deny` that decided, if one did */
};

/* By identity alone. On a service that has a protocol: whether the caller has an entry at all. */
struct admission_verdict admission_admit(const struct admission *admission);

/* Judges the conditions of an `allow` or a `deny` on the JSON of an operation's arguments. */
typedef bool conditions_judge(const struct conditions *conditions, struct cursor arguments);

struct admission_verdict admission_decide(const struct admission *admission,
                                          const struct operation *operation,
                                          conditions_judge *apply);

/* Whether the operation is allowed with some arguments or other, as far as can be told. */
bool admission_may_use(const struct admission *admission, const char *name, struct cursor target);
