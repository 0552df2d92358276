/* Starting cordon-envoy, which stands in for a supervisor that runs in its place. tether.h keeps
 * the link from then on. */
#pragma once

#include "bridge/bridge.h"
#include "node/node.h"

/* Refuses a driver that is not trusted with secrets, and a policy that needs a supervisor here. */
must_check bool envoy_admit(const struct node *node, const struct policy *policy,
                            struct error *err);

/* In place of a bridge and a supervisor: gives the wire to the latter, or -1. The others are as
 * from bridge_start, and *ret_objects is for the record. */
must_check int envoy_launch(const json_t *settings, const struct bridge_order *order,
                            int *ret_bridge, int *ret_ended, json_t **ret_objects,
                            struct error *err);

/* One envoy, by the record's `objects`. Gives the wire for enum bridge_frame, or -1. *ret_ended
 * turns readable when it has gone. */
must_check int envoy_start(const json_t *objects, int supervisor, int order, int *ret_ended,
                           struct error *err);

/* Both ends of a wire between a box and its envoy. */
must_check bool envoy_make_wire(int ret[2], struct error *err);
