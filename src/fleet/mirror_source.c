#include <sys/param.h>

#include "fleet/mirror.h"
#include "fleet/protocol.h"

bool mirror_take_marks(struct mirror_source *source, struct cursor marks)
{
    for (struct audit_mark *mark = source->audit; mark < source->audit + SEGMENTS; mark++) {
        uint32_t len;
        if (!mirror_take_offset(&marks, &mark->size) || !cursor_u32(&marks, &len) ||
            len != MIN(mark->size, MIRROR_TAIL) || !cursor_copy(&marks, mark->tail, len))
            return false;
        mark->tail_len = len;
    }
    memset(source->output_header, 0, OUTPUT_LOG_HEADER);
    return mirror_take_offset(&marks, &source->output_size) &&
           (source->output_size == 0 ||
            cursor_copy(&marks, source->output_header, OUTPUT_LOG_HEADER)) &&
           cursor_empty(&marks);
}

static bool write_at(int fd, const char *bytes, size_t len, off_t offset)
{
    return pwrite(fd, bytes, len, offset) == (ssize_t)len;
}

/* What earlier starts wrote is a hole here. */
bool mirror_seed(const struct mirror_source *source)
{
    for (size_t i = 0; i < SEGMENTS; i++) {
        const struct audit_mark *mark = &source->audit[i];
        off_t offset = mark->size - (off_t)mark->tail_len;
        if (ftruncate(source->files.audit[i], offset) < 0 ||
            !write_at(source->files.audit[i], mark->tail, mark->tail_len, offset))
            return false;
    }
    return source->output_size == 0 ||
           (write_at(source->files.output, source->output_header, OUTPUT_LOG_HEADER, 0) &&
            ftruncate(source->files.output, source->output_size) == 0);
}

static size_t read_at(int fd, char *ret, size_t len, off_t offset)
{
    ssize_t got = pread(fd, ret, len, offset);
    return got > 0 ? (size_t)got : 0;
}

/* The mark and what follows it come from one read, so no rotation can fall between them. Only whole
 * lines go, since a supervisor takes back a line that it could not finish. */
static bool next_audit(struct mirror_source *source, uint32_t which, struct buf *out)
{
    static char bytes[MIRROR_TAIL + MIRROR_CHUNK];
    struct audit_mark *mark = &source->audit[which];
    int fd = source->files.audit[which];
    size_t len = read_at(fd, bytes, sizeof bytes, mark->size - (off_t)mark->tail_len);
    bool emptied = len < mark->tail_len || memcmp(bytes, mark->tail, mark->tail_len) != 0;
    if (emptied) {
        *mark = (struct audit_mark){ 0 };
        len = read_at(fd, bytes, sizeof bytes, 0);
    }
    const char *news = bytes + mark->tail_len, *lf = memrchr(news, '\n', len - mark->tail_len);
    const char *end = lf ? lf + 1 : len == sizeof bytes ? bytes + len : news;
    if (end == news && !emptied)
        return false;
    buf_put_u32(out, which);
    mirror_put_offset(out, mark->size);
    buf_add(out, news, (size_t)(end - news));
    mark->size += end - news;
    mark->tail_len = (size_t)MIN(mark->size, MIRROR_TAIL);
    memcpy(mark->tail, end - mark->tail_len, mark->tail_len);
    return true;
}

/* The older file goes first, as it was written. */
static bool next_of_audit_log(struct mirror_source *source, struct buf *out)
{
    struct segment_writer place = { .fds = { source->files.audit[0], source->files.audit[1] } };
    segments_head(&place);
    return next_audit(source, !place.current, out) || next_audit(source, place.current, out);
}

static bool next_output(struct mirror_source *source, struct buf *out)
{
    static char bytes[MIRROR_CHUNK];
    char header[OUTPUT_LOG_HEADER];
    int fd = source->files.output;
    off_t size = lseek(fd, 0, SEEK_END), offset = source->output_size;
    if (size == offset)
        return false;
    off_t start =
        output_log_read_header((struct cursor){ header, read_at(fd, header, sizeof header, 0) });
    if (start < 0)
        return false;
    if (offset < start || offset > size)
        offset = start;
    size_t len =
        frames_whole_len((struct cursor){ bytes, read_at(fd, bytes, sizeof bytes, offset) });
    if (len == 0 || output_log_start(fd) != start) /* it may have been dropped meanwhile */
        return false;
    buf_add(out, header, sizeof header);
    mirror_put_offset(out, offset);
    buf_add(out, bytes, len);
    source->output_size = offset + (off_t)len;
    return true;
}

uint16_t mirror_next(struct mirror_source *source, struct buf *out)
{
    if (next_of_audit_log(source, out))
        return LINK_AUDIT;
    return next_output(source, out) ? LINK_OUTPUT : 0;
}
