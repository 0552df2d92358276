/* The ports of this host's loopback that an envoy connects its station to. The supervisor decides
 * on each connection, but it is in the place, so this bounds what a false one could reach. */
#pragma once

#include "node/box.h"

/* What a supervisor's settings add, for `loopback` in the record's objects:
 *
 *     names   those that lead to loopback
 *     ports   of OPA and of upstream proxies, which it dials whatever the policy
 */
must_check json_t *loopback_describe(const json_t *settings);

/* Sends ENVOY_LOOPBACK for the policy on record. One that cannot be read allows nothing. */
void loopback_bound(const struct box *box);
