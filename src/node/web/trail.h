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

/* Calls `each` with those after a number, oldest first, for as long as it is true. A line that is
 * no event, and a log that cannot be read, are passed over: the numbers show it. */
void trail_read(const struct node *node, const json_t *record, json_int_t after,
                bool (*each)(const struct trail_event *event, void *owner), void *owner);

/* `"sandbox":NAME,"sandbox_id":ID`, for the object that carries one of its events. */
must_check char *trail_members(const json_t *record);
