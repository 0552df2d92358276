/* What waits, in one sandbox, for a person's decision. */
#pragma once

#include "proxy/audit.h"

enum ask_kind {
    ASK_NETWORK, /* {"host", "port"} */
    ASK_COMMAND, /* {"program", "argv", "workdir"} */
    ASK_TOOL,
    ASK_PATCH,
    ASK_QUESTION,
};

/* Everything is copied. */
struct ask {
    enum ask_kind kind;
    const json_t *subject; /* all that a decision binds to; asks with equal ones are one approval */
    const char *rule;      /* that asks */
    const struct actor *actor;
};

/* Borrowed for the call. */
struct ask_answer {
    bool approved;
    const char *approval; /* its id; NULL if none could be made */
    const char *code;     /* if not approved: approval_rejected, approval_timeout... */
    const char *reason;   /* a phrase for the audit log and the workload, with the id in it */
};

struct asks;
struct ask_wait;

/* `done` is called once, from the loop, and frees the wait. Freeing it earlier gives up. */
must_check struct ask_wait *asks_raise(struct asks *asks, const struct ask *ask,
                                       void (*done)(void *owner, const struct ask_answer *answer),
                                       void *owner);
void ask_wait_free(struct ask_wait *wait);
