/* Reading one side of a change. */
#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/text.h"
#include "node/review/review.h"
#include "record/hash.h"

enum {
    CHUNK = 64 << 10,
};

/* Holes cost the workload nothing, and take as long to hash as data. */
#define MAX_HOLES (16LL << 30)

bool review_unreadable(const char *path, struct error *err)
{
    error_set_errno(err, "review_unreadable", "cannot compare %s", path);
    return fail_hint(err, "name other paths; or, if the sandbox is changing it, try again");
}

/* All of a state but the hash. */
static char *outline(const struct stat *st)
{
    if (S_ISREG(st->st_mode) || S_ISLNK(st->st_mode))
        return xasprintf("%s %jd ",
                         S_ISLNK(st->st_mode)      ? "link"
                         : (st->st_mode & S_IXUSR) ? "program"
                                                   : "file",
                         (intmax_t)st->st_size);
    return xstrdup(S_ISDIR(st->st_mode) ? "directory" : st->st_mode ? "special" : "absent");
}

/* Zeros become a hole, so that a sparse file does not fill the host's disk. */
static bool copy_chunk(int copy, const char *chunk, size_t len)
{
    if (chunk[0] != 0 || memcmp(chunk, chunk + 1, len - 1) != 0)
        return file_write_fd(copy, chunk, len);
    off_t end = lseek(copy, (off_t)len, SEEK_CUR);
    return end >= 0 && ftruncate(copy, end) == 0;
}

/* No more than the size that was seen, so that a file which keeps growing cannot hold us. */
static bool pass_content(int root, const char *relative, const struct stat *seen,
                         struct hasher *hasher, struct buf *keep, int copy)
{
    static char chunk[CHUNK];
    struct stat st;
    bool link = S_ISLNK(seen->st_mode);
    scoped_fd int fd =
        file_open_resolved(root, relative, O_NOFOLLOW | (link ? O_PATH : O_RDONLY | O_NONBLOCK),
                           RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    errno = EFBIG;
    if (seen->st_size - seen->st_blocks * S_BLKSIZE > MAX_HOLES)
        return false;
    for (off_t left = seen->st_size; left > 0;) {
        size_t wanted = left < CHUNK ? (size_t)left : CHUNK;
        ssize_t got = (st.st_mode ^ seen->st_mode) & S_IFMT ? 0
                      : link                                ? readlinkat(fd, "", chunk, wanted)
                                                            : read(fd, chunk, wanted);
        if (got == 0)
            errno = ESTALE;
        if (got <= 0 || (copy >= 0 && !copy_chunk(copy, chunk, (size_t)got)))
            return false;
        hasher_add(hasher, (struct cursor){ chunk, (size_t)got });
        if (keep)
            buf_add(keep, chunk, (size_t)got);
        left -= got;
    }
    return true;
}

bool side_read(const struct change *change, struct review_side *side, struct buf *keep, int copy,
               struct error *err)
{
    free(side->state);
    side->state = outline(&side->st);
    if (!side_has_content(side))
        return true;
    scoped_free char *start = move_ptr(&side->state);
    scoped_free struct hasher *hasher = hasher_new();
    int root = side == &change->old ? change->layer->host : change->layer->upper;
    if (!pass_content(root, change->relative, &side->st, hasher, keep, copy))
        return review_unreadable(change->path, err);
    struct hash hash = hasher_peek(hasher);
    side->state = xasprintf("%s%s", start, hash_to_text(&hash).hex);
    return true;
}

bool side_settle(const struct change *change, struct review_side *side, struct error *err)
{
    return side->state || side_read(change, side, NULL, -1, err);
}

bool side_is(const struct change *change, struct review_side *side, const char *state, bool *ret,
             struct error *err)
{
    scoped_free char *start = outline(&side->st);
    *ret = state && text_after(state, start);
    if (*ret && !side_settle(change, side, err))
        return false;
    *ret = *ret && strcmp(side->state, state) == 0;
    return true;
}

bool sides_equal(struct change *change, bool *ret, struct error *err)
{
    scoped_free char *old = outline(&change->old.st);
    scoped_free char *new = outline(&change->new.st);
    *ret = false;
    return strcmp(old, new) != 0 || (side_settle(change, &change->old, err) &&
                                     side_is(change, &change->new, change->old.state, ret, err));
}
