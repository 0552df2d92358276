/* Sending a sandbox's audit log or kept output, as fast as the client takes it. */
#pragma once

#include "node/client.h"

enum tail_kind {
    TAIL_AUDIT,
    TAIL_OUTPUT,
};

/* With `follow`, it goes on for as long as the sandbox runs. */
must_check bool tail_begin(struct client *client, const json_t *record, enum tail_kind kind,
                           bool follow, struct error *err);
