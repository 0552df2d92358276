/* Taking turns at the host that refreshes a login, for an agent that has no lock around that.
 *
 * Such an agent reads the login, connects, spends the refresh token, and writes the new one. A
 * second sandbox that connects meanwhile has read the token that is being spent. So it waits, and
 * is refused once the new one is written: the agent then reads the file again, and finds nothing
 * left to refresh. Only the times of two files are looked at. */
#pragma once

#include <netinet/in.h>

#include "init/call.h"

void turns_set_host(uint32_t address); /* IPv4, in host order */

/* For any connection: 0 to go on, CALL_RETRY, or a negated errno. */
long turns_take(const struct call *call, const struct in6_addr *to);
