/* What is stored of a sandbox's events: allowed ones at once or in batches, and floods coalesced.
 * An event comes as a JSON object that is still open, and gets its `time`, `count`
 * and `metadata`. */
#pragma once

#include "record/segments.h"

/* Set the files, `notice` and `owner` as record/segments.h says, and zero the rest. */
struct audit_log {
    struct segment_writer files;
    void (*notice)(struct buf *event, void *owner);
    void *owner;
    struct repeat *repeats;
    struct buf batch;
};

/* The sequence number that the next event will get. */
uint64_t audit_log_next_sequence(struct audit_log *log);

must_check bool audit_log_allowed(struct audit_log *log, struct buf *event);

/* For many allowed events in one write: add each to `batch` and end it, then commit. */
void audit_log_end_event(struct buf *batch);
must_check bool audit_log_commit(struct audit_log *log);

/* Refusals are identical if their first `key_len` bytes are. */
void audit_log_refused(struct audit_log *log, struct buf *event, size_t key_len);

void audit_log_flush(struct audit_log *log);
void audit_log_close(struct audit_log *log);
