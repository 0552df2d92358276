/* Sandboxes that are built ahead, each with a supervisor waiting, so that a launch pays only for
 * what its policy does not share with the last one's. A spare is used once. */
#pragma once

#include "driver/driver.h"

struct pool;

must_check struct pool *pool_new(const struct driver *driver, struct error *err);

/* Gives a wire to the supervisor of a sandbox that has exactly `layout`, or -1. */
must_check int pool_take(struct pool *pool, const struct layout *layout, struct error *err);

/* The same for a place that was made some other way. Takes over its descriptors. */
must_check int pool_supervise(struct pool *pool, struct place *place, struct error *err);

/* Once after each pool_take: that sandbox's kernel objects (see struct driver), or NULL. It can
 * have to wait for init, so ask late. */
must_check json_t *pool_name_taken(struct pool *pool);

/* Takes over `layout`, as the best guess at the next. */
void pool_expect(struct pool *pool, struct layout *layout);

/* Adds one spare. False if none is missing, or none can be made. */
bool pool_refill(struct pool *pool);
void pool_empty(struct pool *pool);

/* Has supervisors from now on start with the TLS library's tables built, and shared. */
void pool_expect_tls(struct pool *pool);

/* Takes over the reserve of a supervisor that has outlived a node, or -1. The first one becomes
 * this node's, so that the survivors' is refilled and no second one takes up room. */
void pool_inherit_reserve(struct pool *pool, int fd);
