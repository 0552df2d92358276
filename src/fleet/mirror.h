/* The supervisor writes its audit log and its output in the place, and the node's files follow them
 * byte for byte. The node's files are all the state that this has: each link begins with
 * LINK_MARKS,
 *
 *     for each file of the audit log   u64 size, u32 length, its last bytes
 *     for the output                   u64 size, its header if it has one
 *
 * and the station goes on from there. An event ends in the chain's hash, so the last bytes tell
 * whether a file of the log has been emptied and used again since. */
#pragma once

#include "bridge/packet.h"
#include "record/segments.h"
#include "supervisor/output_log.h"

enum {
    MIRROR_TAIL = 2 * CHAIN_TAIL,
    MIRROR_CHUNK = 256 << 10, /* more than any frame of output */
};

struct mirror_files {
    int audit[SEGMENTS];
    int output;
};

/* The node's side: mirror_copy.c */

/* The audit log's files are open for appending. */
struct mirror_copy {
    struct mirror_files files;
    off_t audit_budget;
    off_t audit_room[SEGMENTS]; /* mirror_put_marks sets these */
    off_t output_start;
};

void mirror_put_marks(struct mirror_copy *copy, struct buf *out);

enum mirror_outcome {
    MIRROR_STORED,
    MIRROR_NONSENSE,
    MIRROR_FAILED, /* with errno; nothing was changed that a new link would not go on from */
};

/* LINK_AUDIT or LINK_OUTPUT */
must_check enum mirror_outcome mirror_store(struct mirror_copy *copy, const struct packet *packet);

/* LINK_SETUP, into the setup's record. Gives whether the command still runs. */
must_check bool mirror_store_setup(int file, struct cursor record);

/* The station's side: mirror_source.c */

struct mirror_source {
    struct mirror_files files;
    struct audit_mark {
        off_t size;
        size_t tail_len;
        char tail[MIRROR_TAIL];
    } audit[SEGMENTS];
    off_t output_size;
    char output_header[OUTPUT_LOG_HEADER]; /* zero if the node has none */
};

must_check bool mirror_take_marks(struct mirror_source *source, struct cursor marks);

/* Makes empty files end as the node's do, for a supervisor to go on with. Fails with errno. */
must_check bool mirror_seed(const struct mirror_source *source);

/* Gives the next packet's type, with its body in `out`; or 0 if the node has been sent all. */
must_check uint16_t mirror_next(struct mirror_source *source, struct buf *out);

/* Offsets, on the link */

static inline void mirror_put_offset(struct buf *out, off_t offset)
{
    buf_put_u32(out, (uint32_t)(offset >> 32));
    buf_put_u32(out, (uint32_t)offset);
}

/* One that it takes leaves room to add any length. */
must_check static inline bool mirror_take_offset(struct cursor *in, off_t *ret)
{
    uint32_t high, low;
    if (!cursor_u32(in, &high) || !cursor_u32(in, &low) || high > INT32_MAX / 2)
        return false;
    *ret = (off_t)high << 32 | low;
    return true;
}
