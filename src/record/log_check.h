/* Checking an audit log's lines against each other, and against the links that the node has signed.
 * No I/O. */
#pragma once

#include "record/chain.h"
#include "record/findings.h"

/* Set `findings` and zero the rest. */
struct log_check {
    struct findings *findings;
    bool may_start_unchained; /* the sandbox is from a release without the chain */

    struct chain_link *pins;
    size_t pin_count, pins_passed;
    uint64_t highest_pin;

    uint64_t events, unchained;
    struct chain_link first, last;
    struct buf first_line;
    uint64_t explained_by; /* the rotation event that accounts for what precedes the first */
    struct hash_memory *memory;
};

/* An event that the log must have, unless rotation has dropped it. All come before the lines. */
void log_check_pin(struct log_check *check, const json_t *link);
void log_check_line(struct log_check *check, struct cursor text);

/* Gives {events, unchained, rotated_out, unconfirmed}. */
must_check json_t *log_check_finish(struct log_check *check, bool running);
void log_check_free(struct log_check *check);
