/* What must be seen or changed in a service's answer: MCP's sessions and lists, and A2A's agent
 * card. A stream is never held back beyond one event. */
#pragma once

#include "inbound/judge.h"

enum {
    REPLY_MAX_BYTES = 32 << 20, /* of a list, or of an event on a stream that may carry one */
};

struct reply_edit;

/* For an allowed request. NULL if its answer needs no look; else it may remove Accept-Encoding.
 * It borrows the call's admission and sessions, and nothing else. */
must_check struct reply_edit *reply_edit_new(const struct inbound_call *call,
                                             const struct judgement *judgement,
                                             struct http_head *request);
void reply_edit_free(struct reply_edit *edit);

/* Takes the admission of a new revision. */
void reply_edit_revise(struct reply_edit *edit, const struct inbound_call *call);

/* Each may fail with reply_unreadable, and the answer must then go no further. */

/* For the final head. It drops the length if the body may change. */
must_check bool reply_edit_head(struct reply_edit *edit, struct http_head *head, bool has_body,
                                struct error *err);

/* *ret is what to send now: `in` itself, or the edit's until the next call, or empty. */
must_check bool reply_edit_body(struct reply_edit *edit, struct cursor in, struct cursor *ret,
                                struct error *err);
must_check bool reply_edit_end(struct reply_edit *edit, struct cursor *ret, struct error *err);
