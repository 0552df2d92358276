/* How a route gets a driver's answer without waiting for it. The first time, it is told that the
 * answer is pending, and fails with that error before it has changed anything. Its client is parked
 * and the drivers are asked. Then the same call is served again, and finds the answers there. */
#pragma once

#include "base/json.h"
#include "node/api.h"

/* The driver's result, which lasts while the call is served. `method` is NULL for its capabilities.
 * Takes over `params`. */
const json_t *consult(struct node *node, const char *driver, const char *method, json_t *params,
                      int seconds, struct error *err);
bool consult_is_pending(const struct error *err);

/* A sandbox that has just ended is given a moment for its driver to clear up, so that the client
 * finds the end on record. False, as pending, until then. `name` is NULL for any. */
must_check bool consult_ends(struct node *node, const char *name, struct error *err);
void consult_stir(struct node *node); /* one such end is on record */

/* For a call that has failed with `err`: true if it is now parked. */
must_check bool consult_park(const struct call *call, const struct error *err);
