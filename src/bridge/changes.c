#include "bridge/changes.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"

bool changes_send(int out, struct cursor deleted, const char *root,
                  const struct archive_filter *filter, struct error *err)
{
    scoped_buf struct buf head = { 0 };
    buf_put_u32(&head, (uint32_t)deleted.len);
    buf_add(&head, deleted.data, deleted.len);
    if (!file_write_fd(out, head.data, head.len))
        return fail_errno(err, ARCHIVE_TRUNCATED, "cannot send the project's changes");
    return archive_pack_some(root, filter, out, err);
}

static bool read_exactly(int in, size_t len, struct buf *out)
{
    for (ssize_t got; len > 0; len -= (size_t)got) {
        got = read(in, buf_reserve(out, len), len);
        if (got <= 0)
            return false;
        buf_commit(out, (size_t)got);
    }
    return true;
}

bool changes_take_deleted(int in, struct buf *ret, struct error *err)
{
    scoped_buf struct buf head = { 0 };
    uint32_t len;
    bool has_head = read_exactly(in, sizeof len, &head) &&
                    cursor_u32(&(struct cursor){ head.data, head.len }, &len);
    if (has_head && len > CHANGES_MAX_DELETED)
        return fail(err, "archive_invalid", "the list of deleted files is over %d MiB",
                    CHANGES_MAX_DELETED >> 20);
    return (has_head && read_exactly(in, len, ret)) ||
           fail(err, ARCHIVE_TRUNCATED, "the copy was cut short");
}

int changes_open_parent(const char *root, const char *deleted)
{
    scoped_free char *path = path_join("/", deleted);
    scoped_free char *clean = path_clean("/", deleted);
    if (strcmp(path, clean) != 0 || deleted[0] == '/' || !deleted[0])
        return -1;
    scoped_free char *parent = path_parent(path);
    scoped_fd int top = open(root, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return file_open_resolved(top, parent, O_PATH | O_DIRECTORY,
                              RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}
