/* What the files of the A2A classifier share. a2a.c tells the bindings apart and reads JSON,
 * a2a_route.c reads the paths of HTTP+JSON, and a2a_grpc.c reads gRPC. */
#pragma once

#include "policy/a2a.h"
#include "protocol/classifier.h"

/* One call, while it is read. */
struct a2a_call {
    enum a2a_operation operation;
    struct cursor task;      /* empty if it names none */
    struct cursor arguments; /* as in struct operation */
    unsigned webhooks;       /* that a send registers, */
    struct cursor webhook;   /* and the last as JSON, if it is */
};

static inline bool a2a_is_send(enum a2a_operation operation)
{
    return operation == A2A_SEND || operation == A2A_STREAM;
}

/* A call may name its task in several places, which must agree. An empty `id` is none. */
must_check bool a2a_note_task(struct reading *reading, struct a2a_call *call, struct cursor id);

/* The same for a resource name of 0.3: `tasks/ID`, and whatever is beneath it. */
must_check bool a2a_note_resource(struct reading *reading, struct a2a_call *call,
                                  struct cursor name);

/* Whether the path ends as that of a card does, public or extended. */
bool a2a_route_ends_in_card(struct cursor path);

/* Whether the path has the form of a route that takes a POST, valid or not. */
bool a2a_route_takes_post(struct cursor path);

/* Reads the method and path. The operation is A2A_UNKNOWN for a request that no server takes for
 * one of HTTP+JSON or gRPC: a POST is then JSON-RPC. */
must_check bool a2a_route_read(struct reading *reading, struct a2a_call *ret);

/* The operation of a gRPC path, or of the last part of one; or A2A_UNKNOWN. */
enum a2a_operation a2a_grpc_find(struct cursor path);
enum a2a_operation a2a_grpc_find_method(struct cursor method);

/* Whether the Content-Type is any of gRPC's. */
bool a2a_is_grpc(const struct http_head *head);

must_check bool a2a_grpc_read(struct reading *reading, struct a2a_call *ret);
