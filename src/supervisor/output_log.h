/* A workload's kept output: one file of stream frames, of which only the latest are kept.
 *
 * It opens with a STREAM_LOG_HEADER frame: u32 version, then u32 high and u32 low half of the
 * offset of the oldest frame. What lies between is a hole. Offsets only grow, so a reader can
 * follow. */
#pragma once

#include <sys/types.h>

#include "base/stream.h"
#include "base/wire.h"

enum {
    OUTPUT_LOG_HEADER = WIRE_HEADER + 3 * sizeof(uint32_t),
    OUTPUT_LOG_KEPT = 8 << 20, /* at least this much, and at most twice that */
};

struct output_log {
    int fd;
    off_t end;  /* 0 until the first addition */
    off_t mark; /* a frame boundary: the next start */
};

/* Output is a convenience: what a full disk refuses is left out. */
void output_log_add(struct output_log *log, enum stream_frame type, struct cursor bytes);

/* Both give the offset of the oldest frame, or -1 if there is no header of this version. */
static inline off_t output_log_read_header(struct cursor in)
{
    uint32_t version, high, low;
    if (!cursor_skip(&in, WIRE_HEADER) || !cursor_u32(&in, &version) ||
        version != STREAM_LOG_VERSION || !cursor_u32(&in, &high) || !cursor_u32(&in, &low))
        return -1;
    return (off_t)((uint64_t)high << 32 | low);
}

static inline off_t output_log_start(int fd)
{
    char header[OUTPUT_LOG_HEADER];
    return pread(fd, header, sizeof header, 0) == sizeof header
               ? output_log_read_header((struct cursor){ header, sizeof header })
               : -1;
}
