/* The name server inside a sandbox, over UDP and TCP. */
#pragma once

#include "base/loop.h"
#include "proxy/names.h"

struct dns;

/* Takes over both sockets. They are bound to one address, so replies come from the one asked. */
must_check struct dns *dns_new(struct event_base *loop, struct names *names, int udp, int tcp);
void dns_free(struct dns *dns);
