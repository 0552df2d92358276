/* What has changed in a copy of the project, as a stream:
 *
 *     u32 length | the deleted paths, each relative and with a NUL | an archive of what is new
 *
 * The archive is that of base/archive.h. Deletions come first. */
#pragma once

#include "base/archive.h"
#include "base/buf.h"
#include "base/cursor.h"

enum {
    CHANGES_MAX_DELETED = 64 << 20, /* bytes */
};

must_check bool changes_send(int out, struct cursor deleted, const char *root,
                             const struct archive_filter *filter, struct error *err);

/* Leaves the archive to be read. */
must_check bool changes_take_deleted(int in, struct buf *ret, struct error *err);

/* The directory beneath `root` that holds a deleted path, reached by no link; or -1. */
must_check int changes_open_parent(const char *root, const char *deleted);
