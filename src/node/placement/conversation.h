/* One run of a driver's program: JSON-RPC on its standard input and output, a call at a time. See
 * docs/driver-contract.md. Nothing here waits. */
#pragma once

#include "base/json.h"
#include "node/node.h"

struct conversation;

/* Exactly one of `result` and `failure` is NULL. Unless this makes another call, the conversation
 * is over when it returns. */
typedef void conversation_fn(struct conversation *talk, void *owner, const json_t *result,
                             const struct error *failure);

/* Starts the program, and asks for its capabilities. `then` gets them checked and in their normal
 * form (see capabilities.h), and never before this has returned. */
struct conversation *conversation_open(struct node *node, const char *name, int seconds,
                                       conversation_fn *then, void *owner);

/* The same, but `then` gets the result of a second call, unless `method` is NULL. Takes over
 * `params`. */
struct conversation *conversation_ask(struct node *node, const char *driver, const char *method,
                                      json_t *params, int seconds, conversation_fn *then,
                                      void *owner);

/* These two are for a conversation_fn that was given a result. The first takes over `params`. The
 * second gives the socket, and leaves the program to go on. */
void conversation_call(struct conversation *talk, const char *method, json_t *params, int seconds,
                       conversation_fn *then);
must_check int conversation_take_stream(struct conversation *talk);

/* For an owner that leaves before its answer. `talk` may be NULL. */
void conversation_abandon(struct conversation *talk);

/* Always false: the error for an answer that is not what the contract says. */
printf_like(3) bool conversation_nonsense(struct error *err, const char *driver, const char *format,
                                          ...);

enum {
    CAPABILITIES_SECONDS = 10,
};
