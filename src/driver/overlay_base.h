/* A layer's list of what its grant held when it was made.
 *
 * It is a run of NUL-terminated strings: the format, the grant's path, the time in nanoseconds, and
 * then "INODE PATH" for each entry, in the order of the paths' bytes. The path is relative, and the
 * number is 0 for all but directories. So a look-up touches a few pages of the file.
 *
 * Format 1 had the path and then the number as two strings, in no order. */
#pragma once

#include "base/buf.h"

struct overlay_base {
    const char *grant;
    int64_t since;
    struct cursor entries;
    struct cursor mapped;
    struct buf converted; /* the file as it would be written now, if it has format 1 */
};

/* Collects entries, in any order, for overlay_base_write. */
void overlay_base_note(struct buf *notes, const char *relative, uint64_t inode);
void overlay_base_write(struct buf *out, const char *grant, int64_t since, struct cursor notes);

/* Fails with errno, which is EBADMSG for a file that is damaged or of a later format. Start *ret as
 * zero, and close it in any case. */
must_check bool overlay_base_open(int dir, const char *path, struct overlay_base *ret);
void overlay_base_close(struct overlay_base *base);

/* Whether the grant had that entry, and with which inode number. */
bool overlay_base_find(const struct overlay_base *base, const char *relative, uint64_t *ret_inode);
