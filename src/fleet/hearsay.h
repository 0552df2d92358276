/* What an envoy takes from a station. No I/O. */
#pragma once

#include <netinet/in.h>

#include "fleet/protocol.h"

/* Whether a station may send that, with so many channels and such a body. What only the packet's
 * taker can judge is left to it. */
must_check bool station_may_say(const struct packet *packet);

/* The body of a SUPERVISOR_LOOPBACK. False for any address but loopback. */
must_check bool station_read_loopback(struct cursor body, struct in6_addr *ret_address,
                                      uint16_t *ret_port);
