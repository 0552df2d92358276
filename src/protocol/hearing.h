/* The steps that the judges of outgoing requests (protocol/judge.c) and of incoming calls
 * (inbound/judge.c) share. Each fills in the judgement, and returns whether to go on. */
#pragma once

#include "protocol/classify.h"
#include "protocol/judge.h"

struct judge_state {
    struct target target;
    struct classification found;
    struct error why; /* what the judgement's code, reason and hint point into */
    struct buf replacement;

    /* For outgoing requests only. */
    struct buf upgrade;             /* a copy of a WebSocket's target */
    struct buf parameters, decoded; /* of the query */
    uint32_t withheld;              /* the ceilings that refused the request */
};

/* Starts afresh: allowed by `rule`, and to be refused in the shape of `protocol`. `head` is NULL
 * for a WebSocket message. */
struct judge_state *hearing_begin(struct judgement *judgement, enum protocol protocol,
                                  const struct http_head *head, const char *rule);

/* Denies, for the reason in `state->why`. */
bool hearing_refuse(struct judgement *judgement, unsigned status);

/* Denies a "body" or a "message" that is longer than `body_limit`. */
bool hearing_refuse_size(struct judgement *judgement, const char *what, const char *hint);

/* Names the operation that the judgement is about. */
static inline void hearing_note(struct judgement *judgement, const struct operation *operation)
{
    judgement->operation = operation->name;
    judgement->subject = operation->target;
}

/* Gives request_denied as the reason: the noted operation, and then `phrase`. It does not deny. */
void hearing_blame(struct judgement *judgement, const char *phrase);

/* Refuses CONNECT, and any upgrade but a well-formed one to WebSocket. */
must_check bool hearing_check_switch(struct judgement *judgement, const struct http_head *head);

/* Fills `state->target`, and the judgement's target and subject. */
must_check bool hearing_read_target(struct judgement *judgement, struct cursor raw,
                                    bool allow_encoded_slash);

/* Fills `state->found`. */
must_check bool hearing_classify(struct judgement *judgement, const struct classify_input *input);
