#include "record/segments.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "base/reserve.h"

enum {
    SCAN = 2048,
    CHUNK = 256 << 10,
    NOTICE_ROOM = 2048,
    LOCK_TRIES = 200, /* a millisecond apart */
    BUSY_EVENTS = 64, /* from when on it is worth memory to hash faster */
    EMPTY = -1,
};

/* Reads the line whose LF is just before `end`. One that is not chained reads as zero. */
static struct chain_line line_before(int fd, off_t end)
{
    char tail[CHAIN_TAIL];
    struct chain_line line;
    size_t len = (size_t)MIN(end, CHAIN_TAIL);
    if (len == 0 || pread(fd, tail, len, end - (off_t)len) != (ssize_t)len ||
        !chain_read(cursor_trimmed((struct cursor){ tail, len }), &line))
        return (struct chain_line){ 0 };
    line.hashed = (struct cursor){ 0 };
    return line;
}

/* Where the last whole line ends, or -1. */
static off_t whole_size(int fd, off_t size)
{
    char bytes[SCAN];
    while (size > 0) {
        size_t len = (size_t)MIN(size, SCAN);
        size -= (off_t)len;
        if (pread(fd, bytes, len, size) != (ssize_t)len)
            return -1;
        const char *lf = memrchr(bytes, '\n', len);
        if (lf)
            return size + (lf + 1 - bytes);
    }
    return size;
}

/* Writing */

static bool find_place(struct segment_writer *writer)
{
    off_t sizes[SEGMENTS] = { 0 };
    struct chain_line last[SEGMENTS];
    for (size_t i = 0; i < SEGMENTS; i++) {
        int fd = writer->fds[i];
        if (fd >= 0 && (sizes[i] = whole_size(fd, lseek(fd, 0, SEEK_END))) < 0)
            return false;
        last[i] = line_before(fd, sizes[i]);
    }
    unsigned current = writer->current = last[1].link.sequence > last[0].link.sequence;
    writer->size = sizes[current];
    writer->head = last[current].link;
    writer->announced = last[current].rotates;
    writer->base = last[!current].link;
    return true;
}

static bool ends_as_expected(const struct segment_writer *writer, unsigned which, off_t size)
{
    return lseek(writer->fds[which], 0, SEEK_END) == size;
}

/* A part of a line is from a writer that was killed, before what it describes could happen. */
static bool take_over(struct segment_writer *writer)
{
    return find_place(writer) && (ends_as_expected(writer, writer->current, writer->size) ||
                                  ftruncate(writer->fds[writer->current], writer->size) == 0);
}

static bool is_undisturbed(const struct segment_writer *writer)
{
    struct segment_writer now = { .fds = { writer->fds[0], writer->fds[1] } };
    return find_place(&now) && hash_equal(&now.head.hash, &writer->head.hash);
}

/* Only for a change of writers. Where there are no locks, or the holder is suspended, it goes on
 * without. */
static void lock(const struct segment_writer *writer, short type)
{
    struct flock whole = { .l_type = type };
    for (int tries = 0;
         fcntl(writer->fds[0], F_OFD_SETLK, &whole) < 0 && errno == EAGAIN && tries < LOCK_TRIES;
         tries++)
        poll(NULL, 0, 1);
}

static struct chain_link chain_all(struct segment_writer *writer, struct cursor events)
{
    struct chain_link head = writer->head;
    writer->lines.len = 0;
    if (!writer->memory && head.sequence >= BUSY_EVENTS)
        writer->memory = hash_memory_new();
    for (struct cursor event; cursor_line(&events, &event);)
        chain_add(&writer->lines, event, &head, writer->memory);
    return head;
}

/* Writes as much as fits, and then as much as fits into each slice of the reserve. */
static size_t write_most(int fd, struct cursor bytes)
{
    size_t done = 0;
    for (bool extended = false; done < bytes.len;) {
        ssize_t written = write(fd, bytes.data + done, bytes.len - done);
        if (written <= 0 && (extended || !reserve_extend(fd)))
            break;
        extended = written <= 0;
        done += (size_t)MAX(written, 0);
    }
    return done;
}

static bool write_lines(struct segment_writer *writer, const struct chain_link *head)
{
    int fd = writer->fds[writer->current];
    off_t written = (off_t)write_most(fd, buf_view(&writer->lines));
    if (written == (off_t)writer->lines.len) {
        writer->size += written;
        writer->head = *head;
        return true;
    }
    if (written > 0 && ftruncate(fd, lseek(fd, 0, SEEK_END) - written) < 0)
        writer->role = WRITER_SHUT; /* nothing may follow a part of a line */
    return false;
}

/* The announcement comes first, so that at no moment is anything missing without one. */
static bool rotate(struct segment_writer *writer, void (*notice)(struct buf *, void *), void *owner)
{
    if (!writer->announced) {
        scoped_buf struct buf event = { 0 };
        notice(&event, owner);
        chain_put_rotation(&event, &writer->base);
        struct chain_link head = chain_all(writer, buf_view(&event));
        writer->announced = write_lines(writer, &head);
    }
    if (!writer->announced || ftruncate(writer->fds[!writer->current], 0) < 0)
        return false;
    writer->current = !writer->current;
    writer->base = writer->head;
    writer->size = 0;
    writer->announced = false;
    return true;
}

static bool append(struct segment_writer *writer, struct cursor events,
                   void (*notice)(struct buf *, void *), void *owner)
{
    struct chain_link head = chain_all(writer, events);
    off_t room = (writer->budget ?: SEGMENTS_DEFAULT_BUDGET) / SEGMENTS - NOTICE_ROOM;
    bool full = writer->size > 0 && writer->size + (off_t)writer->lines.len > room;
    /* No receipt would cover a late rotation. */
    if (writer->fds[1] >= 0 && (writer->announced || (full && writer->role != WRITER_LATE))) {
        if (!rotate(writer, notice, owner))
            return false;
        head = chain_all(writer, events);
    }
    bool stored = write_lines(writer, &head);
    if (writer->lines.capacity > CHUNK)
        buf_free(&writer->lines);
    return stored;
}

bool segments_append(struct segment_writer *writer, struct cursor events,
                     void (*notice)(struct buf *event, void *owner), void *owner)
{
    if (writer->role == WRITER_OWNER)
        return append(writer, events, notice, owner);
    if (writer->role == WRITER_SHUT)
        return false;
    lock(writer, F_WRLCK);
    bool stored = (writer->role == WRITER_NEW ? take_over(writer) : is_undisturbed(writer)) &&
                  append(writer, events, notice, owner);
    lock(writer, F_UNLCK);
    if (stored && writer->role == WRITER_NEW)
        writer->role = WRITER_OWNER;
    return stored;
}

struct chain_link segments_head(struct segment_writer *writer)
{
    if (writer->role == WRITER_NEW)
        find_place(writer);
    return writer->head;
}

void segments_release(struct segment_writer *writer)
{
    segments_head(writer);
    if (writer->role != WRITER_SHUT)
        writer->role = WRITER_LATE;
}

void segments_close(struct segment_writer *writer)
{
    for (size_t i = 0; i < SEGMENTS; i++)
        close_fd(&writer->fds[i]);
    buf_free(&writer->lines);
    free(move_ptr(&writer->memory));
}

/* Reading */

/* Orders the files by their first lines, and changes when one is used anew. */
static int64_t rank_of(const struct segment_reader *reader, unsigned which)
{
    char bytes[SCAN];
    int fd = reader->fds[which];
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, bytes, sizeof bytes, at)) > 0; at += got) {
        const char *lf = memchr(bytes, '\n', (size_t)got);
        if (lf || at >= CHUNK) {
            off_t end = lf ? at + (lf + 1 - bytes) : 0;
            return (int64_t)line_before(fd, end).link.sequence * SEGMENTS + which;
        }
    }
    return EMPTY;
}

static void begin(struct segment_reader *reader, unsigned which, int64_t rank)
{
    reader->begun = rank != EMPTY;
    reader->current = which;
    reader->rank = rank;
    reader->offset = 0;
}

static void begin_oldest(struct segment_reader *reader)
{
    int64_t first = rank_of(reader, 0), second = rank_of(reader, 1);
    bool which = second != EMPTY && (first == EMPTY || second < first);
    begin(reader, which, which ? second : first);
}

void segments_seek(struct segment_reader *reader, uint64_t sequence)
{
    begin_oldest(reader);
    int64_t newer = rank_of(reader, !reader->current);
    if (newer != EMPTY && (uint64_t)newer / SEGMENTS <= sequence)
        begin(reader, !reader->current, newer);
    int fd = reader->fds[reader->current];
    for (off_t low = 0, high = lseek(fd, 0, SEEK_END); low < high;) {
        off_t middle = high - (high - low) / 2, end = whole_size(fd, middle);
        uint64_t found = line_before(fd, MAX(end, 0)).link.sequence;
        if (found > sequence) {
            high = end - 1;
        } else {
            reader->offset = MAX(end, 0);
            low = found == sequence ? high : middle;
        }
    }
}

static void keep_lines(struct segment_reader *reader, struct buf *out, const char *chunk,
                       size_t len)
{
    const char *lf = memrchr(chunk, '\n', len);
    size_t whole = lf ? (size_t)(lf + 1 - chunk) : len == CHUNK ? len : 0;
    reader->offset += (off_t)whole;
    buf_commit(out, whole);
    if (whole > 0 && !lf)
        buf_add_text(out, "\n");
}

bool segments_read(struct segment_reader *reader, struct buf *out)
{
    for (size_t before = out->len; out->len == before;) {
        if (!reader->begun)
            begin_oldest(reader);
        if (!reader->begun)
            return true;
        /* Asked beforehand: if the other is newer already, this one will not grow any more. */
        int64_t other = rank_of(reader, !reader->current);
        char *chunk = buf_reserve(out, CHUNK);
        ssize_t got = pread(reader->fds[reader->current], chunk, CHUNK, reader->offset);
        if (got < 0)
            return false;
        if (rank_of(reader, reader->current) != reader->rank) {
            reader->overtaken = true;
            reader->begun = false;
            continue;
        }
        keep_lines(reader, out, chunk, (size_t)got);
        if (out->len > before || other <= reader->rank)
            return true;
        begin(reader, !reader->current, other);
    }
    return true;
}

void segments_stop_reading(struct segment_reader *reader)
{
    for (size_t i = 0; i < SEGMENTS; i++)
        close_fd(&reader->fds[i]);
}
