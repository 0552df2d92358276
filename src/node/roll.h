/* Going through the record of every sandbox. Each run leaves one, so they are read as text, a page
 * at a time, and the node does its other work between pages. */
#pragma once

#include "node/client.h"

/* What a record lacks is "". */
struct roll_name {
    const char *name, *id, *identity;
};

/* Appends those of the next page, for roll_take_name. `position` is as for store_page. */
must_check bool roll_read_names(struct store *store, json_int_t *position, struct buf *ret,
                                struct error *err);
must_check bool roll_find_name(struct store *store, const char *name, struct buf *ret,
                               struct error *err); /* of that one, if it is there */
must_check bool roll_take_name(struct cursor *in, struct roll_name *ret);

struct roll_reader {
    bool (*read_page)(void *state, json_int_t *position, struct error *err);
    bool (*answer)(void *state, struct client *client, struct error *err); /* as a route does */
    void (*release)(void *state);
};

/* Takes over `state`. The client will be answered, and may have been by the time this returns. */
void roll_call(struct client *client, const struct roll_reader *reader, void *state);
