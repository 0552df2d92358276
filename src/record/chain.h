/* The audit log's hash chain. Each line ends
 *
 *     ,"metadata":{...,"sequence":N,"uid":"HASH"}}
 *
 * where HASH is of the line up to `,"uid"`, followed by the 32 bytes of the line before's. With
 * those last, the start that a connection's events share need not be hashed for each. No I/O. */
#pragma once

#include "base/json.h"
#include "record/hash.h"

/* Zero is what precedes the first event. */
struct chain_link {
    uint64_t sequence;
    struct hash hash;
};

enum {
    CHAIN_TAIL = 512, /* this much of a line's end is enough for chain_read, apart from `hashed` */
};

/* Appends `event`, a JSON object that is still open, as the line that follows `head`, and moves
 * that on. `memory` may be NULL. */
void chain_add(struct buf *out, struct cursor event, struct chain_link *head,
               struct hash_memory *memory);

/* Appends the members that date an event; and those that end the one which announces a rotation. */
void chain_put_time(struct buf *event);
void chain_put_rotation(struct buf *event, const struct chain_link *last_dropped);

struct chain_line {
    struct chain_link link;
    struct cursor hashed;
    bool rotates;
    struct chain_link last_dropped; /* if it does */
};

/* False for a line that is not chained. `line` is without its LF. */
must_check bool chain_read(struct cursor line, struct chain_line *ret);
bool chain_follows(const struct chain_line *line, const struct chain_link *before,
                   struct hash_memory *memory);

/* {sequence, uid} */
must_check json_t *chain_link_to_json(const struct chain_link *link);
must_check bool chain_link_from_json(const json_t *object, struct chain_link *ret);

/* Decimal, without the cost of printf. */
void audit_put_number(struct buf *out, uint64_t value);
