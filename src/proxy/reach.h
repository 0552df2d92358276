/* The one way to an upstream that the policy has allowed: look its name up, check each address,
 * and dial, or else ask the operator's proxy to, or another sandbox's supervisor. */
#pragma once

#include "proxy/destination.h"
#include "proxy/peers.h"
#include "proxy/resolver.h"

/* What a sandbox's reaches share. All borrowed. */
struct reach_config {
    struct resolver *resolver; /* and its loop */
    const struct network_policy *policy;
    const json_t *settings;
    struct peers *peers;
};

/* Who goes where, and what a revision needs to know of how it got there. */
struct way {
    struct actor actor;
    struct destination to;
    bool approved;
    struct addresses checked; /* all that the name has led to */
};

struct network_query way_query(const struct way *way);

/* The verdict of a new policy on a way that an old one allowed. */
struct network_verdict way_review(const struct reach_config *config, const struct way *way,
                                  const struct network_policy *old);

/* One of three: connected, refused by the policy, or failed. */
struct reach_outcome {
    int fd;    /* connected to the upstream, with nothing read from it; or -1 */
    int error; /* 0, EACCES for a refusal, or ECONNREFUSED, ETIMEDOUT, EHOSTUNREACH or ENOBUFS */

    struct network_verdict verdict; /* with EACCES: why, and */
    const char *address;            /* at which address */

    const struct error *why; /* with another error, if errno does not say it all; else NULL */
    bool unresolved;         /* with EHOSTUNREACH: the name gave no address */
};

struct reach;

/* `config` and `way` must outlast the reach. `done` is called once, from the loop; it takes over
 * the descriptor and frees the reach. The rest of the outcome lasts until it returns. */
must_check struct reach *reach_new(const struct reach_config *config, struct way *way,
                                   void (*done)(void *owner, const struct reach_outcome *outcome),
                                   void *owner);
void reach_free(struct reach *reach);
