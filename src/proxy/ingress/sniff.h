/* A service without a protocol may speak HTTP, and is then told who calls, or anything else, and is
 * then relayed as it is. The caller chooses its first bytes, and servers are lenient about theirs.
 * So what is relayed is watched, lest it reach an HTTP server with a caller of its own choosing.
 *
 * This does no I/O. */
#pragma once

#include "base/cursor.h"

#define CALLER_FIELD "Cordon-Caller"

/* By a client's first bytes, and by those of a server that speaks first. */
bool sniff_is_http(struct cursor start);
bool sniff_is_http2_server(struct cursor start);

/* Zero-initialized is at the start of a client's stream. */
struct sniff_watch {
    bool begun;
    bool binary;             /* no HTTP server would read on, so there is no need to watch */
    unsigned field, preface; /* how much of each has just gone by */
};

/* False once the stream has had a line that starts like CALLER_FIELD, or HTTP/2's preface, behind
 * which fields are compressed. The verdict does not depend on how the bytes were cut up. */
must_check bool sniff_watch(struct sniff_watch *watch, struct cursor in);
