/* A place that shares no files is sent a copy of the project, and sends back what has changed.
 * Files are read and written by a porter at each end: a process of its own, which may wait. */
#pragma once

#include "base/error.h"
#include "base/wire.h"

/* The channels of PACKET_ORDER, in that order. Without the last two, no change is kept. */
enum cargo {
    CARGO_PROJECT, /* an archive with it: see ORDER_PROJECT */
    CARGO_EARLIER, /* the changes that an earlier start has made to it: bridge/changes.h */
    CARGO_CHANGES, /* those and the new ones, on their way back */
    CARGO_COUNT,
};

/* On the wire between a porter and its end of the stream. */
enum porter_frame {
    PORTER_FAILED = 1, /* error */
    PORTER_READY,      /* the outpost's has unpacked: string, where */
    PORTER_RETURN,     /* to the outpost's: no process is left */
    PORTER_STORED,     /* the host's has the changes */
};

/* cordon-porter PROJECT [REVIEW_STORE [PORTER_SENT]] is the host's, and starts with these. With the
 * last word, another has sent the project, and it uses only its wire and CARGO_CHANGES. */
#define PORTER_SENT "--sent"
enum porter_fd {
    PORTER_FD_WIRE = 3,
    PORTER_FD_ORDER,
    PORTER_FD_CARGO, /* and onwards */
};

void porter_say(struct wire *wire, enum porter_frame type, struct cursor body);
void porter_report(struct wire *wire, const struct error *err);

/* Always false. Makes *err the error for changes that could not be brought back. */
must_check bool porter_lost_changes(struct error *err);
