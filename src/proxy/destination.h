/* Where a workload's connection is meant to go. */
#pragma once

#include "policy/network.h"
#include "proxy/audit.h"
#include "proxy/dialer.h"
#include "proxy/names.h"

struct destination {
    struct host host;
    uint16_t port;
    struct in6_addr dialled; /* as the workload gave it to connect() */
};

/* False for a synthetic address that no name has; `host` is then that address. */
must_check bool destination_init(struct destination *to, const struct names *names,
                                 const struct in6_addr *dialled, uint16_t port);

/* The addresses that the policy or the operator chose outright. False if the name must be looked
 * up, and each address checked. */
must_check bool destination_fixed(const struct destination *to, const json_t *settings,
                                  struct addresses *ret);

/* Whether those all lie on this machine's loopback. */
bool destination_is_local(const struct destination *to, const json_t *settings);

/* Whether a client that calls its peer `name`, in SNI or Host, means this destination. */
bool destination_agrees(const struct destination *to, struct cursor name);

/* Whether clients there speak HTTP, and so can be told of a refusal. */
bool destination_is_web(const struct destination *to);

/* For the audit log, without a rule or reason yet. `address` is the one at fault, or NULL. */
struct audit_connection destination_event(const struct destination *to, const struct actor *actor,
                                          const char *address);

/* The flag or policy line that would lift a refusal, or NULL. `address` is the one refused. */
must_check char *destination_remedy(const struct network_policy *policy,
                                    const struct destination *to, enum network_reason reason,
                                    const char *address);
