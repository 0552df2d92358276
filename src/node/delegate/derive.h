/* A ward's launch request and policy, from its owner's. */
#pragma once

#include "node/box.h"

/* The launch request that a delegate's wards start from. It has no name. */
must_check json_t *derive_request(const struct client *client, struct error *err);

/* Makes that the request of a courier. */
void derive_courier(json_t *request);

/* Gives a child, as a revision, what its parent has come to have of all that can change live. What
 * was approved for the child, and what its parent wished to deny it, stays. */
must_check bool derive_follow(struct box *child, const struct box *parent, struct error *err);
