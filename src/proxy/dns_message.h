/* The answer to a DNS query (RFC 1035) from inside a sandbox. It never depends on the policy or on
 * anything outside, so a query neither carries data out nor learns any.
 *
 * Types other than A get an empty answer. `localhost` and the names beneath it are 127.0.0.1. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "proxy/names.h"

/* Appends the reply, which always fits a 512-byte datagram. False if none is due. */
must_check bool dns_answer(struct names *names, struct cursor query, struct buf *out);
