/* Work that may take long, done by a child so that the node goes on serving. It is carried through
 * even if the client or the node leaves meanwhile. */
#pragma once

#include "node/client.h"

/* Runs in the child, which has the node's memory and none of its descriptors. */
typedef bool errand_work(void *arg, struct buf *answer, struct error *err);

/* In the child: whether the client has left. Work that changes nothing may then stop. */
bool errand_is_abandoned(void);

/* If it is true, the client will be answered. */
must_check bool errand_run(struct client *client, const char *content_type, errand_work *work,
                           void *arg, struct error *err);

/* For work whose answer nobody reads: a descriptor that turns readable once it is done, or -1. */
must_check int errand_start(errand_work *work, void *arg, struct error *err);
