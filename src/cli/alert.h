/* Telling the person that an ask waits, without spoiling what the workload is writing. */
#pragma once

#include "base/json.h"
#include "base/tty/screen.h"

struct alert {
    bool to_terminal; /* else to a file or a pipe */
    bool has_panel;
    struct screen screen; /* of the output that goes to the same place */
    json_t *news;         /* not told yet */
    int64_t rang_ms;
};

/* Follows the workload's output. */
void alert_watch(struct alert *alert, struct cursor output);

/* Takes a STREAM_PENDING. */
void alert_hear(struct alert *alert, struct cursor body);

/* Appends what is to be said, if anything, and if this is a place to say it. */
void alert_speak(struct alert *alert, struct buf *out);
