/* The file behind an audit log: whole lines or nothing, a bounded size, and floods coalesced. An
 * event comes as a JSON object that is still open, and gets its `time` and `count` here. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* Set `fd` and zero the rest. */
struct audit_log {
    int fd;
    bool measured;
    bool torn; /* a part of a line could not be taken back, so nothing may follow it */
    off_t size;
    struct repeat *repeats;
    struct buf batch;
};

/* Where the next line will start, or -1. */
off_t audit_log_size(struct audit_log *log);

must_check bool audit_log_allowed(struct audit_log *log, struct buf *event);

/* For many allowed events in one write: add each to `batch` and end it, then commit. */
void audit_log_end_event(struct buf *batch);
must_check bool audit_log_commit(struct audit_log *log);

/* Refusals are identical if their first `key_len` bytes are. */
void audit_log_refused(struct audit_log *log, struct buf *event, size_t key_len);

void audit_log_flush(struct audit_log *log);
void audit_log_close(struct audit_log *log);

/* Decimal, without the cost of printf. */
void audit_put_number(struct buf *out, uint64_t value);
