/* An audit log on disk: two files that take turns, because a supervisor can neither open nor rename
 * one. When the one in use has half the budget, an event that says what is about to be dropped ends
 * it, and the other is emptied and used. The sequence numbers tell which is which. */
#pragma once

#include <sys/types.h>

#include "record/chain.h"

enum {
    SEGMENTS = 2,
    SEGMENTS_DEFAULT_BUDGET = 1 << 30,
};

#define SEGMENTS_NO_BUDGET INT64_MAX /* for a writer of a few events, who need not know it */

/* Set `fds`, open for reading and appending, and zero the rest. Without a second, it only grows. */
struct segment_writer {
    int fds[SEGMENTS];
    off_t budget; /* 0 for the default */

    enum {
        WRITER_NEW,   /* it will go on from wherever the log is when it first writes */
        WRITER_OWNER, /* it goes by its memory, so that a change to the files breaks the chain */
        WRITER_LATE,  /* its sandbox has ended: it writes only until someone else has */
        WRITER_SHUT,
    } role;
    unsigned current;
    off_t size;             /* of that one */
    bool announced;         /* its last event announces a rotation */
    struct chain_link base; /* what its first event follows */
    struct chain_link head;
    struct buf lines;
    struct hash_memory *memory;
};

/* Stores all of `events` or none: open JSON objects with LF between them. `notice` is the start of
 * the event that would announce a rotation, and is called only for one. */
must_check bool segments_append(struct segment_writer *writer, struct cursor events,
                                void (*notice)(struct buf *event, void *owner), void *owner);

/* The last event; zero if there is none. */
struct chain_link segments_head(struct segment_writer *writer);
void segments_release(struct segment_writer *writer); /* see WRITER_LATE */
void segments_close(struct segment_writer *writer);

/* Set `fds`, of which the second may be -1, and zero the rest. */
struct segment_reader {
    int fds[SEGMENTS];
    bool begun;
    bool overtaken; /* rotation dropped events before it got to them */
    unsigned current;
    int64_t rank; /* of that one, when it was begun */
    off_t offset;
};

/* Has the next line be the first that the log still has after the event of that number. */
void segments_seek(struct segment_reader *reader, uint64_t sequence);

/* Appends the next whole lines, oldest first; none if there are no more for now. A line longer than
 * any event comes in pieces, as lines. Fails with errno. */
must_check bool segments_read(struct segment_reader *reader, struct buf *out);
void segments_stop_reading(struct segment_reader *reader);
