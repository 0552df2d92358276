/* A station may do to the node's files what a supervisor could, and no more: the audit log stays
 * within its budget, and the output within twice OUTPUT_LOG_KEPT. */
#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "fleet/mirror.h"
#include "fleet/protocol.h"
#include "record/setup_state.h"

enum {
    AUDIT_SLACK = 16 << 20, /* one batch of events is never split, whatever the budget */
    OUTPUT_ROOM = 2 * OUTPUT_LOG_KEPT + 2 * MIRROR_CHUNK,
};

static off_t size_of(int fd)
{
    return MAX(lseek(fd, 0, SEEK_END), 0);
}

static void put_bytes(struct buf *out, int fd, size_t len, off_t offset)
{
    char *room = buf_reserve(out, len);
    memset(room, 0, len);
    (void)!pread(fd, room, len, offset);
    buf_commit(out, len);
}

void mirror_put_marks(struct mirror_copy *copy, struct buf *out)
{
    off_t share = (copy->audit_budget ?: SEGMENTS_DEFAULT_BUDGET) / SEGMENTS;
    for (size_t i = 0; i < SEGMENTS; i++) {
        off_t size = size_of(copy->files.audit[i]), len = MIN(size, MIRROR_TAIL);
        copy->audit_room[i] = MAX(size, share + AUDIT_SLACK);
        mirror_put_offset(out, size);
        buf_put_u32(out, (uint32_t)len);
        put_bytes(out, copy->files.audit[i], (size_t)len, size - len);
    }
    copy->output_start = output_log_start(copy->files.output);
    mirror_put_offset(out, copy->output_start > 0 ? size_of(copy->files.output) : 0);
    if (copy->output_start > 0)
        put_bytes(out, copy->files.output, OUTPUT_LOG_HEADER, 0);
}

/* Another size than the station expects is the work of somebody here. The next link's marks will
 * have the station send that file afresh. */
static enum mirror_outcome store_audit(const struct mirror_copy *copy, struct cursor body)
{
    uint32_t which;
    off_t offset;
    if (!cursor_u32(&body, &which) || which >= SEGMENTS || !mirror_take_offset(&body, &offset) ||
        offset + (off_t)body.len > copy->audit_room[which])
        return MIRROR_NONSENSE;
    int fd = copy->files.audit[which];
    if (offset == 0 && ftruncate(fd, 0) < 0)
        return MIRROR_FAILED;
    errno = ESTALE;
    return size_of(fd) == offset && file_write_fd(fd, body.data, body.len) ? MIRROR_STORED
                                                                           : MIRROR_FAILED;
}

static bool drop_output(struct mirror_copy *copy, struct cursor header, off_t start)
{
    int fd = copy->files.output;
    off_t len = start - OUTPUT_LOG_HEADER;
    if (pwrite(fd, header.data, header.len, 0) != (ssize_t)header.len)
        return false;
    if (len > 0 &&
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, OUTPUT_LOG_HEADER, len) < 0)
        return false;
    copy->output_start = start;
    return true;
}

/* Output is a convenience: what the disk refuses is left out, with all that came before. */
static enum mirror_outcome store_output(struct mirror_copy *copy, struct cursor body)
{
    struct cursor header;
    off_t offset;
    if (!cursor_slice(&body, OUTPUT_LOG_HEADER, &header) || !mirror_take_offset(&body, &offset))
        return MIRROR_NONSENSE;
    off_t start = output_log_read_header(header);
    if (start < OUTPUT_LOG_HEADER || start > offset ||
        offset + (off_t)body.len - start > OUTPUT_ROOM)
        return MIRROR_NONSENSE;
    int fd = copy->files.output;
    bool follows = offset == start || offset == size_of(fd);
    if (!follows || ftruncate(fd, offset) < 0 ||
        (start != copy->output_start && !drop_output(copy, header, start)) ||
        pwrite(fd, body.data, body.len, offset) != (ssize_t)body.len) {
        (void)!ftruncate(fd, 0);
        copy->output_start = -1;
    }
    return MIRROR_STORED;
}

enum mirror_outcome mirror_store(struct mirror_copy *copy, const struct packet *packet)
{
    if (packet->count > 0)
        return MIRROR_NONSENSE;
    return packet->type == LINK_AUDIT ? store_audit(copy, packet->body)
                                      : store_output(copy, packet->body);
}

/* Every sandbox of the project shares the record, and one on this host skips a setup that is `done`
 * there. What ran on a copy has done nothing here, so that member is never the station's. */
bool mirror_store_setup(int file, struct cursor record)
{
    static const char *const numbers[] = { "attempts", "code" };
    struct error unheard;
    struct cursor block;
    scoped_json json_t *said = cursor_line(&record, &block) ? json_parse(block, &unheard) : NULL;
    scoped_json json_t *state = setup_state_read(file, NULL, &unheard);
    const char *outcome = json_get_string(said, "outcome") ?: "";
    bool runs = strcmp(outcome, "running") == 0;
    if (!state || !(runs || strcmp(outcome, "succeeded") == 0 || strcmp(outcome, "failed") == 0))
        return false;
    json_object_set_new(state, "outcome", json_string(outcome));
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        json_object_del(state, numbers[i]);
        if (json_is_integer(json_object_get(said, numbers[i])))
            json_object_set(state, numbers[i], json_object_get(said, numbers[i]));
    }
    return setup_state_write(file, state, record) && runs;
}
