/* An exchange, from the inside. exchange.c is its life, request.c and response.c the two ways
 * through it, refusal.c its own answers, revise.c its judging under a new revision, and websocket.c
 * what follows an upgrade.
 *
 * Only exchange_settle and exchange_free free one, and each entry from outside ends with one of
 * them. */
#pragma once

#include "credential/rewrite.h"
#include "inbound/reply.h"
#include "proxy/pipeline/conversation.h"

enum exchange_stage {
    EXCHANGE_HOLDING,    /* the body, which the decision or the credentials need whole */
    EXCHANGE_WAITING,    /* for a second opinion, the audit log, and then a connection */
    EXCHANGE_FORWARDING, /* there is an upstream leg */
    EXCHANGE_DISCARDING, /* there will be none */
    EXCHANGE_BROKEN,     /* nor can the response be finished */
};

/* Trailers that have to wait for the bytes before them. */
struct kept_head {
    struct http_head head;
    struct buf storage;
};

struct request {
    bool has_body;
    bool ended, end_sent;
    bool blocked, hung_up;
    bool repeatable; /* `held` has all of the body that was sent */
    unsigned repeats;
    struct buf held;
    struct cursor replacement; /* of `held`, by the rewrite */
    size_t sent, limit, charged;
    bool judged_body; /* so it is kept to the end, for a revision to judge: */
    struct buf evidence;
    void *consultation;
    struct kept_head *trailers;
    struct alarm stall;
};

struct response {
    bool begun, ended; /* towards the client */
    bool has_body;
    unsigned interim_count;
    bool complete; /* from the upstream */
    bool blocked;
    bool expanding; /* the rewrite has more to give, from `unread` or from nothing */
    struct buf unread;
    struct kept_head *trailers;
};

struct exchange {
    struct conversation *conversation;
    struct leg *client, *upstream;
    enum exchange_stage stage;
    bool needs_http1;
    struct petition petition;
    struct request request;
    struct response response;
    struct websocket *websocket;
    struct cursor path; /* for the audit log: canonical once it is known, and never rewritten */
    struct rewrite rewrite;
    struct exchange_queue *queue;
    TAILQ_ENTRY(exchange) queue_link;
    LIST_ENTRY(exchange) link;

    /* These outlast it, in a spare. */
    struct judgement judgement;
    struct buf head_storage;
    struct http_head head;
};

/* Frees it if it is over. */
void exchange_settle(struct exchange *exchange);
void exchange_free(struct exchange *exchange);
void exchange_free_spares(void *pipeline);

/* Moves it to the end of `queue`, or out of any if that is NULL. */
void exchange_enqueue(struct exchange *exchange, struct exchange_queue *queue);

/* No more of the request will go upstream. */
void exchange_discard(struct exchange *exchange);

must_check struct kept_head *kept_head_new(const struct http_head *head); /* NULL for NULL */
void kept_head_free(struct kept_head *kept);

void request_begin(struct exchange *exchange);
void request_judge_head(struct exchange *exchange);
struct cursor request_judged_body(const struct exchange *exchange);
void request_free(struct exchange *exchange);
void request_data(struct exchange *exchange, struct cursor data);
void request_end(struct exchange *exchange, struct http_head *trailers);
bool request_blocked(const struct exchange *exchange);
void request_recorded(struct exchange *exchange, bool stored);
void request_forward(struct exchange *exchange, struct leg *upstream);
void request_pump(struct exchange *exchange);
void request_drop_body(struct exchange *exchange);

void response_head(struct exchange *exchange, struct http_head *head, bool has_body);
void response_data(struct exchange *exchange, struct cursor data);
void response_end(struct exchange *exchange, struct http_head *trailers);
void response_pump(struct exchange *exchange);

/* These record the judgement as it stands, and a refusal for another reason. */
void exchange_record(struct exchange *exchange);
void exchange_record_error(struct exchange *exchange, const struct error *why);

/* Each answers in place of the upstream or, if the response has begun, breaks it off. All but
 * exchange_fail, which is for what is no decision of ours, also record that. */
void refuse_as_judged(struct exchange *exchange);
void refuse_with_error(struct exchange *exchange, unsigned status, const struct error *why);
void exchange_fail(struct exchange *exchange, unsigned status, const struct error *why);
void refuse_as_busy(struct exchange *exchange);
void refuse_as_unrecorded(struct exchange *exchange);

bool exchange_is_grpc(const struct exchange *exchange);

/* Only answers. */
void refuse_with_notice(struct exchange *exchange);

must_check struct websocket *websocket_new(const struct exchange *exchange);
void websocket_free(struct exchange *exchange);
void websocket_from_client(struct exchange *exchange, struct cursor data);
void websocket_from_server(struct exchange *exchange, struct cursor data);

/* Tells both peers why, in a Close frame, and ends the exchange. */
void websocket_close(struct exchange *exchange, enum websocket_status status, const char *code,
                     const char *reason);
