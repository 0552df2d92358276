/* What a workload may ask for by itself: a host, and a verdict on what its agent is about to do.
 * docs/api.md describes the requests. */
#pragma once

#include "proxy/approval/asks.h"

/* All borrowed. */
struct gate {
    struct asks *asks;
    struct audit *audit;
    struct policy *const *policy; /* wherever the present revision is kept */

    /* Only for gate_ask. */
    bool (*is_watched)(void *owner); /* a person is at the workload's terminal */
    void *owner;
};

/* Gives the pending approval, or {"state": "allowed", "rule"} if none is needed. */
must_check json_t *gate_propose(const struct gate *gate, const json_t *request,
                                const struct actor *actor, struct error *err);

struct inquiry;

/* Gives the verdict, or sets *ret_inquiry if a person is being asked, or does neither and fails.
 * `done` frees the inquiry, and freeing it earlier gives up. It borrows `gate` and `actor`. */
must_check json_t *gate_ask(const struct gate *gate, const json_t *request,
                            const struct actor *actor,
                            void (*done)(void *owner, const json_t *verdict), void *owner,
                            struct inquiry **ret_inquiry, struct error *err);
void inquiry_free(struct inquiry *inquiry);
