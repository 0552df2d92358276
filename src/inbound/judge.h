/* What becomes of a call to one of the sandbox's services: the counterpart of protocol/judge.h,
 * for the proxy and for `policy explain` alike. Nothing in inbound/ does I/O.
 *
 *     inbound_judge_head ─▶ JUDGE_NEED_BODY ─▶ inbound_judge_body ─▶ JUDGE_ALLOW or JUDGE_DENY
 *
 * A refusal has the status that the caller's client makes the most of, which may be 200 or 202. */
#pragma once

#include "inbound/sessions.h"
#include "policy/inbound/inbound.h"
#include "protocol/judge.h"

struct inbound_call {
    const struct admission *admission;
    struct mcp_sessions *sessions; /* the service's, which outlast revisions; NULL checks none */
    const char *caller;
    struct cursor origin; /* scheme://authority, as the caller reached the service */
    bool read_all;        /* find the operations even without an `inbound_policy` */
    bool again;           /* it was allowed under an earlier revision; its session may have ended */
    uint64_t revision;    /* for a refusal that goes by a stream */
    const char *sandbox;  /* the one that is called, if its card is to name it; outlasts the call */
};

/* The head has been through http_take_hop_fields. Its Host is not looked at. */
void inbound_judge_head(const struct inbound_call *call, const struct http_head *head,
                        struct judgement *judgement);

/* As judge_body. */
void inbound_judge_body(const struct inbound_call *call, const struct http_head *head,
                        struct cursor body, struct judgement *judgement);

/* judge_overrule, and then what the caller's client needs to hear of it. The outcome may be
 * JUDGE_ALLOW with a `replacement`. */
void inbound_overrule(const struct inbound_call *call, const struct http_head *head,
                      struct judgement *judgement, const char *rule, const struct error *why);

/* Appends the decision input of docs/services.md as JSON, for one of judge_operations. Past the
 * last of those, it describes the request itself. */
void inbound_write_input(const struct inbound_call *call, const struct judgement *judgement,
                         size_t index, struct buf *out);

/* The same for a connection that is not HTTP. */
void inbound_write_connection(const struct service *service, const char *caller, struct buf *out);
