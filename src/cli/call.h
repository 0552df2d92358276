/* One request to the node, and its answer (docs/api.md). */
#pragma once

#include <signal.h>

#include "base/json.h"
#include "base/wire.h"

struct call {
    const char *method;
    const char *sandbox; /* if set, `path` follows /v1/sandboxes/NAME */
    const char *path;
    const json_t *body;
    bool never_start; /* with no node, fail with the code NODE_ABSENT */
    bool upgrade;     /* ask for a stream */
    bool pass_stdin;
    bool secret;                       /* wipe the copies of the body */
    int (*connect)(struct error *err); /* in place of node_connect */

    /* Signals to block from just before the request is sent, so that none falls between a
     * workload's start and our readiness to forward it. *unheld is given the mask from before. */
    const sigset_t *hold;
    sigset_t *unheld;
};

#define scoped_wire scoped(wire_close)

/* Whether a name can be part of a path as it is. */
bool call_name_is_plain(const char *name);

/* Succeeds once the node has agreed. *ret is then at the body or the first frame, and is the
 * caller's to close in any case. Start it as { .fd = -1 }. */
must_check bool call_open(const struct call *call, struct wire *ret, struct error *err);

/* The whole answer. The node has closed the connection by then. */
must_check bool call_bytes(const struct call *call, struct buf *ret, struct error *err);
must_check json_t *call_json(const struct call *call, struct error *err);
