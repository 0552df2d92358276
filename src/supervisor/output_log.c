#include "supervisor/output_log.h"

#include <fcntl.h>
#include <sys/uio.h>

static bool set_start(const struct output_log *log, off_t start)
{
    scoped_buf struct buf header = { 0 };
    frame_put_header(&header, STREAM_LOG_HEADER, OUTPUT_LOG_HEADER - WIRE_HEADER, 0);
    buf_put_u32(&header, STREAM_LOG_VERSION);
    buf_put_u32(&header, (uint32_t)(start >> 32));
    buf_put_u32(&header, (uint32_t)start);
    return pwrite(log->fd, header.data, header.len, 0) == (ssize_t)header.len;
}

/* An earlier launch of the same sandbox may have begun the file. */
static bool find_end(struct output_log *log)
{
    log->mark = output_log_start(log->fd);
    if (log->mark > 0)
        log->end = lseek(log->fd, 0, SEEK_END);
    else if (ftruncate(log->fd, 0) == 0 && set_start(log, OUTPUT_LOG_HEADER))
        log->mark = log->end = OUTPUT_LOG_HEADER;
    return log->end > 0;
}

/* Where the file system cannot make holes, it starts afresh, so that the bound still holds. */
static void drop_oldest(struct output_log *log)
{
    off_t len = log->mark - OUTPUT_LOG_HEADER;
    bool dropped = set_start(log, log->mark) &&
                   (len == 0 || fallocate(log->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                          OUTPUT_LOG_HEADER, len) == 0);
    if (!dropped && ftruncate(log->fd, 0) == 0)
        log->end = 0;
    log->mark = log->end;
}

void output_log_add(struct output_log *log, enum stream_frame type, struct cursor bytes)
{
    if (log->end <= 0 && !find_end(log))
        return;
    scoped_buf struct buf header = { 0 };
    frame_put_header(&header, type, bytes.len, 0);
    struct iovec parts[] = { { header.data, header.len }, { (void *)bytes.data, bytes.len } };
    ssize_t wrote = pwritev(log->fd, parts, ARRAY_LEN(parts), log->end);
    if (wrote == (ssize_t)(header.len + bytes.len))
        log->end += wrote;
    else
        (void)!ftruncate(log->fd, log->end);
    if (log->end - log->mark >= OUTPUT_LOG_KEPT)
        drop_oldest(log);
}
