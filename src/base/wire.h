/* Frames on a Unix stream socket, between Cordon's own processes.
 *
 *     u32 length of the body | u16 type | u16 number of descriptors | body
 *
 * Descriptors travel in order and never later than the frame that claims them. The socket may block
 * or not; sending never waits, and what could not be sent stays queued for wire_flush. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

enum {
    WIRE_HEADER = 8,
    WIRE_MAX_BODY = 64 << 20,
    WIRE_MAX_FDS = 8, /* in one frame */
};

struct frame {
    uint16_t type;
    struct cursor body;
    int fds[WIRE_MAX_FDS]; /* -1 past the last. Keep one with move_fd; the rest get closed. */
};

struct wire {
    int fd;
    bool broken;                /* by the peer's leaving, or by a frame that breaks the limits */
    struct buf in;              /* received, not yet taken as frames */
    struct buf out;             /* queued; out.len is the backlog */
    struct buf fds_in, fds_out; /* arrays of int */
};

/* Start one as (struct wire){ .fd = fd }. */
void wire_close(struct wire *wire);

/* Queues a frame and takes over its descriptors. */
void wire_queue(struct wire *wire, uint16_t type, struct cursor body, const int *fds, size_t count);

/* Sends what the socket takes now. If the peer no longer reads, drops the queue and is false. */
bool wire_flush(struct wire *wire);

/* Sends everything, waiting as needed. */
bool wire_drain(struct wire *wire);

/* Receives once. False when the wire is broken; frames that came before can still be taken. */
bool wire_fill(struct wire *wire);

/* Takes the next whole frame. Its body lasts until the next wire_fill. */
must_check bool wire_next(struct wire *wire, struct frame *ret);

/* Waits for the next frame. False when the wire is broken. */
must_check bool wire_wait(struct wire *wire, struct frame *ret);

/* Gives back the room that a large frame took. No frame's body may be in use. */
void wire_trim(struct wire *wire);

void frame_close(struct frame *frame);

/* Appends a frame's header, for frames that are kept in a file. */
void frame_put_header(struct buf *out, uint16_t type, size_t len, size_t fd_count);

/* How many of such a file's bytes, from a frame's start on, are whole frames. */
size_t frames_whole_len(struct cursor in);

#define NO_BODY ((struct cursor){ 0 })
