/* What waits, in one sandbox, for a person's decision. The supervisor has the last word on an
 * approval's state, so none of this needs a node. docs/openapi.yaml describes an approval. */
#pragma once

#include <event2/event.h>

#include "proxy/approval/subject.h"
#include "proxy/audit.h"

enum {
    ASKS_DEFAULT_TIMEOUT_MS = 10 * 60 * 1000,
    ASKS_MAX_PENDING = 64,
    ASKS_MAX_SUBJECT = 1 << 20, /* see weight.h */
    ASKS_MAX_BYTES = 4 << 20,   /* in the pending subjects together; again in the settled ones */
    ASKS_MAX_SETTLED = 256,
    ASKS_MAX_PASSES = 256,
    APPROVAL_ID_LEN = 10,
};

/* Everything is copied. */
struct ask {
    enum ask_kind kind;
    const json_t *subject; /* all that a decision binds to; asks with equal ones are one approval */
    const char *rule;      /* that asks; NULL for a proposal, which only a new rule can satisfy */
    const struct actor *actor; /* may be NULL */
    const char *reason;        /* the workload's own, or NULL */
    bool locked;               /* the rule is */
    size_t script;             /* where in a command's argv the script that it runs is, or 0 */
    const json_t *aliases;     /* [{name, first}]: what else a command is; may be NULL */
};

/* Borrowed for the call. */
struct ask_answer {
    bool approved;
    const char *approval; /* its id; NULL if none could be made */
    const char *code;     /* if not approved: approval_rejected, approval_timeout... */
    const char *reason;   /* a phrase for the audit log and the workload, with the id in it */
    const char *text;     /* the person's answer to a question, or NULL */
};

struct asks;
struct ask_wait;

typedef void ask_done(void *owner, const struct ask_answer *answer);

/* `done` is called once, from the loop, and then the wait is gone; `done` may free it or not.
 * Freeing it earlier gives up. */
must_check struct ask_wait *asks_raise(struct asks *asks, const struct ask *ask, ask_done *done,
                                       void *owner);
void ask_wait_free(struct ask_wait *wait);

/* The rest is for the supervisor and cordon.internal. Approvals are borrowed. */

struct asks_config {
    struct event_base *loop;
    struct audit *audit;
    const char *sandbox;
    int64_t timeout_ms;

    /* `news` is false if only its counts have changed. */
    void (*changed)(void *owner, const json_t *approval, bool news);
    void *owner;
};

must_check struct asks *asks_new(const struct asks_config *config);
void asks_free(struct asks *asks); /* after every wait */

/* Makes or finds the pending approval, without waiting for it. */
const json_t *asks_open(struct asks *asks, const struct ask *ask, struct error *err);
const json_t *asks_find(const struct asks *asks, const char *id, struct error *err);
must_check json_t *asks_list(const struct asks *asks); /* the settled, then the pending */
size_t asks_pending(const struct asks *asks);

/* Waits for one that asks_find has, without being what it would let through. */
must_check struct ask_wait *asks_watch(struct asks *asks, const char *id, ask_done *done,
                                       void *owner);

/* Lets one later ask through, if a person has approved `id`, which must have shown it. */
void asks_pass(struct asks *asks, const char *id, const struct ask *ask);
bool asks_has_pass(struct asks *asks, const struct ask *ask);

/* `decision` is {approved, scope, by, answer, reason}. With asks_expect it takes effect only once a
 * revision allows the subject; NULL takes that back. */
const json_t *asks_decide(struct asks *asks, const char *id, const json_t *decision,
                          struct error *err);
void asks_expect(struct asks *asks, const char *id, const json_t *decision);

/* Settles what a new revision allows or denies. */
void asks_revise(struct asks *asks, const struct policy *policy);

/* The sandbox has ended. */
void asks_cancel(struct asks *asks);
