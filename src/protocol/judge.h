/* What becomes of a request on an inspected connection: routing, classifying and deciding behind
 * one pure face, for the proxy and for `policy explain` alike.
 *
 *     judge_head ─▶ JUDGE_NEED_BODY ─▶ judge_body ─▶ JUDGE_ALLOW or JUDGE_DENY
 *                └▶ JUDGE_ALLOW with `websocket` ─▶ judge_message, for each of the client's
 *
 * Nothing is allocated for a request whose target is already canonical and whose body is
 * not read. */
#pragma once

#include "http/head.h"
#include "policy/request.h"

enum judge_outcome {
    JUDGE_DENY,
    JUDGE_ALLOW,
    JUDGE_NEED_BODY, /* all of it, without chunking, up to `body_limit` */
};

/* Zero-initialized is ready, and one serves request after request. Its views are into the head, the
 * body or message, the policy and its own storage, and last until the next call. */
struct judgement {
    enum judge_outcome outcome;
    bool audited;              /* allowed only because the endpoint says `enforcement: audit` */
    const char *rule;          /* the id that decided */
    const char *layer;         /* of the rule, for an incoming call; else NULL */
    const char *code;          /* if denied or audited: from docs/errors.md; else NULL */
    const char *reason;        /* likewise: a phrase for people, which may quote the request */
    const char *hint;          /* what to do about it, or NULL */
    const json_t *matcher;     /* that allowed or denied, as the policy has it, if one did */
    unsigned status;           /* if denied */
    unsigned overruled_status; /* what judge_overrule answers with; 0 for 403 */

    struct cursor target; /* path and query in canonical form: send this, not the head's */
    size_t body_limit;    /* for JUDGE_NEED_BODY, and for each message of a WebSocket */
    bool websocket;       /* an upgrade to WebSocket. No other upgrade may be passed on. */
    struct endpoint_options options;

    /* If it has data, send this as the body. With a `code`, what the caller sent was refused, and
     * this tells the server so. */
    struct cursor replacement;

    /* For the audit log; not escaped. Of a batch: the call that was refused, or else the first. */
    enum protocol protocol;
    struct cursor operation; /* GET, WEBSOCKET_TEXT, tools/call, mutation... */
    struct cursor subject;   /* the path without its query, the tool, the operation's name... */

    struct judge_state *state; /* the judge's own */
};

#define scoped_judgement scoped(judgement_free)

void judgement_free(struct judgement *judgement);

/* `fresh` is of the same request, under a new revision. Afterwards nothing in `kept` depends on the
 * old policy. */
void judgement_adopt(struct judgement *kept, const struct judgement *fresh);

/* The head has been through http_take_hop_fields. Its target is in origin form or absolute form,
 * and its Host field (for HTTP/2, made of :authority) must name the route's host. CONNECT, an
 * upgrade to anything but WebSocket and a length above the limit are refused here. */
void judge_head(const struct route *route, const struct http_head *head,
                struct judgement *judgement);

/* After JUDGE_NEED_BODY, with the same head, which may have moved. Once a body has grown past
 * `body_limit`, pass what there is: it is refused as too large. */
void judge_body(const struct route *route, const struct http_head *head, struct cursor body,
                struct judgement *judgement);

/* A whole message from the client, on the judgement that allowed the upgrade; the head may be gone.
 * A binary message is judged by its kind alone, so `message` may then be empty. */
void judge_message(const struct route *route, bool text, struct cursor message,
                   struct judgement *judgement);

/* Turns any judgement into a denial, for a reason from outside the rules. */
void judge_overrule(struct judgement *judgement, const char *rule, const struct error *why);

/* Appends the body of a refusal, application/json in the protocol's own shape. The body that was
 * judged must still be there. */
void judge_write_refusal(const struct judgement *judgement, const char *layer, uint64_t revision,
                         struct buf *out);

/* All that the last reading found, for `policy explain`. */
const struct operation *judge_operations(const struct judgement *judgement, size_t *ret_count);
