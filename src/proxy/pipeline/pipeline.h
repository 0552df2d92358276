/* The request pipeline: carries HTTP between a client and one upstream, a request at a time.
 *
 *     transport ─▶ codec ─▶ exchange: check, judge, rewrite, record ─▶ codec ─▶ transport
 *
 * It knows nothing of who the client is, what it may do or how the upstream is reached.
 * docs/protocols.md says what each peer sees.
 *
 * A slow reader slows only its own sender. About 600 KiB is then held, or up to 4 MiB more from an
 * HTTP/2 server. A body that is cut short goes on as a reset, never as a whole message. */
#pragma once

#include "base/loop.h"
#include "credential/keyring.h"
#include "protocol/judge.h"
#include "proxy/audit.h"
#include "tls/tls.h"

enum {
    PIPELINE_MAX_EXCHANGES = 16384,
    PIPELINE_MAX_HELD = 256 << 20, /* bodies and messages being read whole, and HTTP/2 backlogs */
};

/* What the conversations of a sandbox share, both outgoing and incoming. */
struct pipeline;

/* `audit` is borrowed. */
must_check struct pipeline *pipeline_new(struct event_base *loop, struct audit *audit);

/* After its conversations. */
void pipeline_free(struct pipeline *pipeline);

/* Borrows `keyring`. Call it after each change: it ends what used a provider now disabled. */
void pipeline_set_keyring(struct pipeline *pipeline, const struct keyring *keyring);

/* Stores the events of this turn now, and sends on the requests that waited for that. */
bool pipeline_commit(struct pipeline *pipeline);

/* One connection from a client, with the upstream connections made for it. */
struct conversation;

/* A connection to the upstream that has been asked for. */
struct upstream_attempt;

/* A request, as its conversation's owner is shown it. */
struct petition {
    struct http_head *head;
    const struct cursor *body; /* NULL unless it has been read whole */
    const SSL *ssl;            /* NULL in the clear */
    bool again;                /* it was allowed before, and may have been changed since */
    struct judgement *judgement;

    /* The owner's to set. They last as long as the exchange. */
    void *party;
    struct reply_edit *edit;
};

struct conversation_ops {
    /* As judge_head or, with a body, judge_body; and as judge_message. */
    void (*judge)(void *owner, struct petition *petition);
    void (*judge_message)(void *owner, bool text, struct cursor message, struct petition *petition);

    /* One call for each decision. What is allowed is stored by audit_commit. `petition` is NULL for
     * a connection that came to no request. */
    void (*record)(void *owner, const struct petition *petition, const struct audit_request *event);

    /* Leads to upstream_dialled, from the loop. `drop_dial` frees the result, then or earlier. */
    void *(*dial)(void *owner, struct upstream_attempt *attempt);
    void (*drop_dial)(void *dial);

    void (*done)(void *owner); /* once, from the loop; the owner frees the conversation */

    /* The rest are optional. */

    /* For a client that starts TLS. NULL refuses it. */
    SSL *(*accept_tls)(void *owner);

    /* Whether a client that calls its peer `name`, in SNI, means the upstream. */
    bool (*agrees)(void *owner, struct cursor name);

    /* Comes before each judging of a head. Gives the status to refuse it with, or 0. */
    unsigned (*check)(void *owner, struct petition *petition, struct error *err);

    /* A second opinion on what is allowed. Unless it gives NULL, it leads to petition_resume from
     * the loop. `drop_consultation` frees the result, then or earlier. */
    void *(*consult)(void *owner, struct petition *petition);
    void (*drop_consultation)(void *consultation);

    /* The last word on the head that goes upstream, on its trailers, and on the response's head. */
    bool (*prepare)(void *owner, struct petition *petition, struct error *err);
    void (*prepare_trailers)(struct http_head *trailers);
    void (*amend)(void *owner, struct petition *petition, struct http_head *response);
};

/* Pointers are borrowed. */
struct conversation_config {
    struct pipeline *pipeline;
    int client, server; /* taken over; the server is -1 if there is no connection yet */
    struct tls *tls;    /* towards the upstream, if the client speaks it too; else NULL */
    const struct host *host;
    uint16_t port;
    bool local; /* the upstream is on this machine, so secrets need no TLS */

    const char *rule; /* that allowed the connection */

    /* In place of judging: every request is answered with a 403 and this text. */
    const char *notice;

    const struct conversation_ops *ops;
    void *owner;
};

must_check struct conversation *conversation_new(const struct conversation_config *config);
void conversation_free(struct conversation *conversation);

/* After a revision, and while the old policy is still there: judges every request that is under way
 * again, and ends those that are no longer allowed. */
void conversation_revise(struct conversation *conversation, const char *rule);

/* Ends a consultation. The judgement may have been overruled. */
void petition_resume(struct petition *petition);

/* Whether bytes from the client have yet to leave this machine. */
bool conversation_busy(const struct conversation *conversation);

/* Whether the client still waits for an answer, or for some of its bytes. */
bool conversation_owes_client(const struct conversation *conversation);

/* Takes over `fd`, or has -1 and the reason. */
void upstream_dialled(struct upstream_attempt *attempt, int fd, const struct error *why);
