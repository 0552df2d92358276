/* Telling the person that an ask waits, without spoiling what the workload is writing. */
#pragma once

#include "base/json.h"
#include "base/tty/display.h"
#include "cli/output.h"
#include "cli/plan.h"

struct alert {
    const struct plan *plan;
    struct output *outputs; /* the workload's */
    size_t count;
    struct output *own_output; /* the one among them that our notices go to */

    struct display screen; /* of the output that goes to the same place */
    json_t *news;          /* not told yet */
    int64_t rang_ms;
};

/* Adds the workload's bytes to one of the outputs, and follows them. */
void alert_pass(struct alert *alert, struct output *output, struct cursor bytes);

/* Waits until all that goes to the same place as our words has been written. */
void alert_flush(struct alert *alert);

/* Takes a STREAM_PENDING. */
void alert_hear(struct alert *alert, struct cursor body);

/* Says what is to be said, if anything, and if this is a place to say it. */
void alert_speak(struct alert *alert);
