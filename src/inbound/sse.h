/* Edits a stream of server-sent events (HTML, 9.2.6) as it passes. An event goes on with its last
 * byte; one that is not changed goes as it came. One that the stream ends in is dropped, as its
 * client would do. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/error.h"

/* For each event that has data. To change that, it adds the new data, without CR, to `changed`. */
typedef bool sse_editor(void *owner, struct cursor type, struct cursor data, struct buf *changed,
                        struct error *err);

struct sse {
    sse_editor *edit;
    void *owner;
    size_t limit; /* of an event */

    /* The rest starts as zero. */
    struct buf held;
    size_t line; /* where in that the unfinished one starts */
    bool after_cr, begun;
};

void sse_free(struct sse *stream);

/* Appends to `out` what can be sent. Its own error is reply_unreadable. */
must_check bool sse_feed(struct sse *stream, struct cursor in, struct buf *out, struct error *err);
