/* The request pipeline: carries HTTP between a client and one upstream, a request at a time.
 *
 *     transport ─▶ codec ─▶ exchange: check, judge, rewrite, record ─▶ codec ─▶ transport
 *
 * It knows nothing of who the client is or how the upstream is reached. docs/requests.md says what
 * each peer sees. */
#pragma once

#include "credential/keyring.h"
#include "policy/request.h"
#include "proxy/audit.h"
#include "proxy/loop.h"
#include "tls/tls.h"

enum {
    PIPELINE_MAX_EXCHANGES = 16384,
    PIPELINE_MAX_HELD = 256 << 20, /* bodies and messages being read whole, and HTTP/2 backlogs */
};

/* What the conversations of a sandbox share. */
struct pipeline;

/* `audit` is borrowed. */
must_check struct pipeline *pipeline_new(struct event_base *loop, struct audit *audit);

/* After its conversations. */
void pipeline_free(struct pipeline *pipeline);

/* Borrows `keyring`. Call it after each change: it ends what used a provider that is now disabled.
 */
void pipeline_set_keyring(struct pipeline *pipeline, const struct keyring *keyring);

/* One connection from a client, with the upstream connections made for it. */
struct conversation;

/* A connection to the upstream that has been asked for. */
struct upstream_attempt;

struct conversation_ops {
    /* Whether a client that calls its peer `name`, in SNI means the upstream. */
    bool (*agrees)(void *owner, struct cursor name);

    /* One call for each decision. What is allowed is stored by audit_commit. */
    void (*record)(void *owner, const struct audit_request *event);

    /* Leads to upstream_dialled, from the loop. `drop_dial` frees the result, then or earlier. */
    void *(*dial)(void *owner, struct upstream_attempt *attempt);
    void (*drop_dial)(void *dial);

    void (*done)(void *owner); /* once, from the loop; the owner frees the conversation */
};

/* Pointers are borrowed. */
struct conversation_config {
    struct pipeline *pipeline;
    int client, server; /* taken over; the server is -1 if there is no connection yet */
    struct tls *tls;    /* NULL if no TLS is to be spoken */
    const struct host *host;
    uint16_t port;
    bool local; /* the upstream is on this machine, so secrets need no TLS */

    const struct route *route;
    const char *rule; /* that allowed the connection */
    unsigned revision;

    /* In place of a route: every request is answered with a 403 and this text. */
    const char *notice;

    const struct conversation_ops *ops;
    void *owner;
};

must_check struct conversation *conversation_new(const struct conversation_config *config);
void conversation_free(struct conversation *conversation);

/* Whether bytes from the client have yet to leave this machine. */
bool conversation_busy(const struct conversation *conversation);

/* Takes over `fd`, or has -1 and the reason. */
void upstream_dialled(struct upstream_attempt *attempt, int fd, const struct error *why);
