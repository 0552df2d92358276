/* An exchange is one request and its response. It has two legs, towards the client and towards the
 * upstream, and each is a turn on an HTTP/1.1 connection or a stream of HTTP/2.
 *
 * A leg tells its exchange of things only while its transport is served. What an exchange does to a
 * leg only fills buffers and wakes that transport, so no call ever comes back to its caller. Any
 * call to an exchange may release the leg. */
#pragma once

#include "http/message.h"

struct conversation;
struct exchange;
struct leg;

struct leg_ops {
    /* A message: any interim heads, a final one, its data if `has_body`, and always an end. After a
     * 101 the data is the new protocol's, both ways, and each way ends a second time. */
    void (*head)(struct leg *leg, const struct http_head *head, bool has_body);
    void (*data)(struct leg *leg, struct cursor data);
    void (*end)(struct leg *leg, const struct http_head *trailers); /* which may be NULL */

    /* Once that is no longer so, the leg calls exchange_drained. */
    bool (*congested)(const struct leg *leg);

    /* Follows a true answer from exchange_blocked. */
    void (*resume)(struct leg *leg);

    /* For an upstream's leg: the client has sent all it ever will, and may well have gone. */
    void (*hang_up)(struct leg *leg);

    /* The exchange is done with it. The peer must not take an unfinished message as whole. */
    void (*release)(struct leg *leg);
};

struct leg {
    const struct leg_ops *ops;
    struct exchange *exchange; /* NULL once released */
};

/* What may have become of a request whose upstream leg was lost. */
enum leg_loss {
    LEG_FAILED,
    LEG_STALE,      /* a connection that had been idle closed without a word */
    LEG_UNTOUCHED,  /* the server says that it has not acted */
    LEG_NEEDS_HTTP1 /* likewise, and it asks for HTTP/1.1 */
};

/* From a client's leg. Heads are without their hop fields, and are copied. */
void exchange_begin(struct conversation *conversation, struct leg *leg,
                    const struct http_head *head, bool has_body);

/* The request is malformed or too slow, before or after exchange_begin. That is also its end. */
void exchange_reject(struct conversation *conversation, struct leg *leg, const struct error *why);
void exchange_hang_up(struct leg *leg);
void exchange_abandon(struct leg *leg);

/* From an upstream's leg. The head is the exchange's to change. */
void exchange_response(struct leg *leg, struct http_head *head, bool has_body);
void exchange_lose(struct leg *leg, enum leg_loss loss, const struct error *why);

/* From either. Data is always taken, and may be changed in place; the leg should let no more come
 * while it is blocked. */
void exchange_data(struct leg *leg, struct cursor data);
void exchange_end(struct leg *leg, struct http_head *trailers);
bool exchange_blocked(struct leg *leg);
void exchange_drained(struct leg *leg);
