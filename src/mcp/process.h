/* A process in a sandbox, with its streams in memory (base/stream.h). */
#pragma once

#include "base/wire.h"
#include "mcp/excerpt.h"

#define PROCESS_TIMED_OUT "timed_out" /* an error's code */

struct process {
    struct wire wire;
    struct buf input; /* yet to be sent */
    bool input_goes_on, input_ended;
    uint32_t unacknowledged;
    struct buf *sink; /* if set, takes all of standard output, which waits while that is full */
    struct excerpt out, err;
    json_int_t pending; /* how many asks of its sandbox wait for a person */
    json_t *exit;       /* STREAM_EXIT */
};

#define scoped_process scoped(process_free)
#define PROCESS_INIT .wire = { .fd = -1 }

/* From here on SIGTERM is no longer fatal, but makes process_step fail. */
void process_defer_cancellation(void);

/* `action` is "/exec" or "/copy". */
must_check bool process_start(struct process *process, const char *sandbox, const char *action,
                              json_t *request, struct error *err);

/* Waits until one of them, of which `other` may be NULL, has got further. The deadline is on
 * CLOCK_MONOTONIC, or 0 for none. */
must_check bool process_step(struct process *process, struct process *other, int64_t deadline,
                             struct error *err);

/* Both then wait a moment for it to exit. The first drops the input that is not sent yet. */
void process_end_input(struct process *process);
void process_kill(struct process *process);

/* For one that has ended: fails if Cordon could not run it, or unless `code` is NULL, with that
 * code and the process's own words if its status is not 0. */
must_check bool process_check(const struct process *process, const char *code, struct error *err);

void process_free(struct process *process); /* kills it if need be */
