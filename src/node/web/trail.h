/* A sandbox's audit events, by their sequence numbers. A `record` needs only a name and an id. */
#pragma once

#include "node/node.h"

struct trail_event {
    const char *json; /* one valid line, without its LF */
    json_int_t sequence, time, class, count;
    bool denied;
    struct cursor reason;
    struct cursor host, caller; /* of a connection out; of a call in. Else empty. */
    json_int_t port;
};

/* 0 if there is none. */
json_int_t trail_last(const struct node *node, const json_t *record);

typedef bool trail_visitor(const struct trail_event *event, void *owner);

/* Calls `each` with those after a number, oldest first, for as long as it is true. A line that is
 * no event, and a log that cannot be read, are passed over: the numbers show it. */
void trail_read(const struct node *node, const json_t *record, json_int_t after,
                trail_visitor *each, void *owner);

/* The same, but most events whose line lacks `clue`, in any letter case, are passed over unread.
 * The first is not, nor one in every few hundred, so `each` can tell how far it has got. */
void trail_skim(const struct node *node, const json_t *record, json_int_t after, const char *clue,
                trail_visitor *each, void *owner);

/* Most logs have a few events, and finding a place in one costs more than reading it. This is
 * trail_read for such a log, by its sandbox's id; for any other it is false, and calls nothing. */
must_check bool trail_read_short(const struct node *node, const char *id, json_int_t after,
                                 trail_visitor *each, void *owner);

/* `"sandbox":NAME,"sandbox_id":ID`, for the object that carries one of its events. */
must_check char *trail_members(const json_t *record);
