/* A second opinion from Open Policy Agent, through its Data API. It is asked only about what the
 * policy allows, and anything but a timely yes is a no. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

#define OPA_RULE "opa"

struct opa;

/* `setting` is `opa` of compiler/settings.h, and is borrowed. A supervisor cannot reach a Unix
 * socket by itself: `ask_node` leads to opa_connected, unless it is false for want of a node. */
must_check struct opa *opa_new(struct event_base *loop, const json_t *setting,
                               bool (*ask_node)(void *owner), void *owner);

/* Takes over `fd`, which is -1 if the node could not connect. */
void opa_connected(struct opa *opa, int fd);

/* Connects ahead of any query, while there is a node to ask. Forgets the requests for a socket that
 * an earlier node left unanswered. */
void opa_greet(struct opa *opa);

struct opa_query;

/* Add one input or more, as JSON, before returning to the loop. `done` is called once, from there,
 * and frees the query. It gets NULL if every input was allowed, or else opa_denied
 * or opa_failed. */
must_check struct opa_query *opa_query_new(struct opa *opa,
                                           void (*done)(void *owner, const struct error *objection),
                                           void *owner);
void opa_query_add(struct opa_query *query, struct cursor input);
void opa_query_free(struct opa_query *query);
