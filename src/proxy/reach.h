/* The one way to an upstream that the policy has allowed: look its name up, check each address,
 * and dial, or else ask the operator's proxy to. */
#pragma once

#include "proxy/destination.h"
#include "proxy/resolver.h"

/* What a sandbox's reaches share. All borrowed. */
struct reach_config {
    struct resolver *resolver; /* and its loop */
    const struct network_policy *policy;
    const json_t *settings;
};

/* One of three: connected, refused by the policy, or failed. */
struct reach_outcome {
    int fd;    /* connected to the upstream, with nothing read from it; or -1 */
    int error; /* 0, EACCES for a refusal, or ECONNREFUSED, ETIMEDOUT or EHOSTUNREACH */

    struct network_verdict verdict; /* with EACCES: why, and */
    const char *address;            /* at which address */

    const struct error *why; /* with another error, if errno does not say it all; else NULL */
};

struct reach;

/* `to` and `programs` must outlast the reach. `done` is called once, from the loop; it takes over
 * the descriptor and frees the reach. The rest of the outcome lasts until it returns. */
must_check struct reach *reach_new(const struct reach_config *config, const struct destination *to,
                                   const struct strv *programs,
                                   void (*done)(void *owner, const struct reach_outcome *outcome),
                                   void *owner);
void reach_free(struct reach *reach);
