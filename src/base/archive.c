#include "base/archive.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"

static const char magic[] = "cordon archive 1\n";

enum {
    ENTRY_FILE = 'f',
    ENTRY_LINK = 'l',
    ENTRY_DIRECTORY = 'd',
    ENTRY_END = 'e',
    CHUNK = 64 << 10,
    OPEN_DIRECTORY = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

struct stream {
    int fd;
    struct buf bytes; /* not yet written, or not yet taken */
    struct error *err;
    uint64_t skipped_mount; /* its id plus one, or 0 */
    const struct archive_filter *filter;
};

/* An entry's place. Only `dir` and `name` reach the kernel. */
struct place {
    int dir;
    const char *name;
    const char *shown; /* the path, for messages */
    unsigned depth;
    const char *alias; /* what the stream calls it, if not `name` */
};

static bool cannot(struct stream *stream, const char *verb, const struct place *place)
{
    error_set_errno(stream->err, "copy_failed", "cannot %s %s", verb, place->shown);
    return fail_hint(stream->err, "check the path and its permissions");
}

static bool check_depth(struct stream *stream, const struct place *place)
{
    if (place->depth < ARCHIVE_MAX_DEPTH)
        return true;
    error_set(stream->err, "copy_failed", "directories are nested more than %d deep, at %s",
              ARCHIVE_MAX_DEPTH, place->shown);
    return fail_hint(stream->err, "check that the destination is not inside the source");
}

/* Packing */

static bool flush(struct stream *out)
{
    if (!file_write_fd(out->fd, out->bytes.data, out->bytes.len))
        return fail_errno(out->err, ARCHIVE_TRUNCATED, "cannot send the archive");
    buf_consume(&out->bytes, out->bytes.len);
    return true;
}

static bool flush_if_full(struct stream *out)
{
    return out->bytes.len < CHUNK || flush(out);
}

static void put_run(struct stream *out, const char *data, size_t len)
{
    buf_put_u32(&out->bytes, (uint32_t)len);
    buf_add(&out->bytes, data, len);
}

static void put_head(struct stream *out, char type, mode_t mode, const struct place *place)
{
    buf_add(&out->bytes, &type, 1);
    buf_put_u32(&out->bytes, mode & ACCESSPERMS);
    const char *name = place->alias ?: place->name;
    put_run(out, name, strlen(name));
}

static bool refuse_special(struct stream *out, const struct place *place)
{
    error_set(out->err, "copy_failed", "%s is a device, socket or pipe", place->shown);
    return fail_hint(out->err, "only files, directories and symbolic links can be copied");
}

/* Gives its id plus one, or 0. By the mount, no link or other spelling hides what a file is. */
static uint64_t mount_of(int dir, const char *name, bool only_root)
{
    struct statx st;
    bool known = statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_MNT_ID, &st) == 0 &&
                 (!only_root || (st.stx_attributes & STATX_ATTR_MOUNT_ROOT));
    return known ? st.stx_mnt_id + 1 : 0;
}

static bool is_skipped(const struct stream *out, int dir, const char *name)
{
    return out->skipped_mount && mount_of(dir, name, false) == out->skipped_mount;
}

static bool refuse_skipped(struct stream *out, const struct place *place)
{
    error_set(out->err, "copy_failed", "%s belongs to a login, which is never copied",
              place->shown);
    return fail_hint(out->err, "sign in again wherever it is needed");
}

/* In runs, so that a file whose size changes, or is not known, needs no special case. */
static bool pack_file(struct stream *out, const struct place *place)
{
    struct stat st; /* again: it may have been swapped since the caller looked */
    scoped_fd int fd =
        openat(place->dir, place->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return cannot(out, "read", place);
    if (!S_ISREG(st.st_mode))
        return refuse_special(out, place);
    if (is_skipped(out, fd, ""))
        return refuse_skipped(out, place);
    put_head(out, ENTRY_FILE, st.st_mode, place);
    for (ssize_t got = 1; got > 0;) {
        uint32_t len;
        char *run = buf_reserve(&out->bytes, sizeof len + CHUNK);
        got = TEMP_FAILURE_RETRY(read(fd, run + sizeof len, CHUNK));
        if (got < 0)
            return cannot(out, "read", place);
        len = htobe32((uint32_t)got);
        memcpy(run, &len, sizeof len);
        buf_commit(&out->bytes, sizeof len + (size_t)got);
        if (!flush_if_full(out))
            return false;
    }
    return true;
}

static bool pack_link(struct stream *out, const struct place *place)
{
    scoped_free char *target = xcalloc(PATH_MAX, 1);
    ssize_t len = readlinkat(place->dir, place->name, target, PATH_MAX);
    if (len < 0)
        return cannot(out, "read", place);
    put_head(out, ENTRY_LINK, 0, place);
    put_run(out, target, (size_t)len);
    return true;
}

static bool pack_entry(struct stream *out, const struct place *place);

static bool pack_directory(struct stream *out, const struct place *place, mode_t mode)
{
    if (!check_depth(out, place))
        return false;
    scoped_entries DIR *dir =
        entries_of(openat(place->dir, place->name, O_RDONLY | OPEN_DIRECTORY));
    if (!dir)
        return cannot(out, "read", place);
    int held = dirfd(dir);
    if (is_skipped(out, held, ""))
        return refuse_skipped(out, place);
    put_head(out, ENTRY_DIRECTORY, mode, place);
    for (const struct dirent *entry; errno = 0, entry = entries_next(dir);) {
        if (is_skipped(out, held, entry->d_name))
            continue;
        scoped_free char *shown = path_join(place->shown, entry->d_name);
        struct place child = { held, entry->d_name, shown, place->depth + 1 };
        if (!pack_entry(out, &child) || !flush_if_full(out))
            return false;
    }
    if (errno != 0)
        return cannot(out, "read", place);
    buf_add(&out->bytes, &(char){ ENTRY_END }, 1);
    return true;
}

static bool pack_entry(struct stream *out, const struct place *place)
{
    struct stat st;
    if (fstatat(place->dir, place->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot(out, "read", place);
    const struct archive_filter *filter = place->depth > 0 ? out->filter : NULL;
    if (filter && !filter->keeps(filter->context, place->shown, st.st_mode))
        return true;
    if (S_ISDIR(st.st_mode))
        return pack_directory(out, place, st.st_mode);
    if (S_ISLNK(st.st_mode))
        return pack_link(out, place);
    return S_ISREG(st.st_mode) ? pack_file(out, place) : refuse_special(out, place);
}

static bool pack_top(struct stream *out, const char *path, const char *alias)
{
    return pack_entry(out, &(struct place){ AT_FDCWD, path, path, .alias = alias });
}

static bool pack(struct stream stream, const char *path)
{
    buf_add_text(&stream.bytes, magic);
    bool packed = pack_top(&stream, path, "") && flush(&stream);
    buf_free(&stream.bytes);
    return packed;
}

bool archive_pack(const char *path, int out, struct error *err)
{
    return pack((struct stream){ out, .err = err }, path);
}

bool archive_pack_without(const char *path, const char *login, int out, struct error *err)
{
    uint64_t mount = mount_of(AT_FDCWD, login, true);
    return pack((struct stream){ out, .err = err, .skipped_mount = mount }, path);
}

bool archive_pack_some(const char *path, const struct archive_filter *filter, int out,
                       struct error *err)
{
    return pack((struct stream){ out, .err = err, .filter = filter }, path);
}

bool archive_pack_together(const struct archive_member *members, size_t count, int out,
                           struct error *err)
{
    struct stream stream = { out, .err = err };
    buf_add_text(&stream.bytes, magic);
    put_head(&stream, ENTRY_DIRECTORY, S_IRWXU, &(struct place){ .alias = "" });
    bool packed = true;
    for (size_t i = 0; packed && i < count; i++) {
        stream.filter = members[i].filter;
        packed = pack_top(&stream, members[i].path, members[i].name) && flush_if_full(&stream);
    }
    buf_add(&stream.bytes, &(char){ ENTRY_END }, 1);
    packed = packed && flush(&stream);
    buf_free(&stream.bytes);
    return packed;
}

/* Unpacking */

struct head {
    uint8_t type;
    mode_t mode;
    char name[NAME_MAX + 1];
};

static bool malformed(struct stream *in, const char *what)
{
    error_set(in->err, "archive_invalid", "the other side of the copy sent %s", what);
    return fail_hint(in->err, "do not trust what was copied so far");
}

static ssize_t fill(struct stream *in)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(in->fd, buf_reserve(&in->bytes, CHUNK), CHUNK));
    if (got > 0)
        buf_commit(&in->bytes, (size_t)got);
    return got;
}

/* The view lasts until the next call. `len` is at most CHUNK. */
static bool take(struct stream *in, size_t len, struct cursor *ret)
{
    while (in->bytes.len < len) {
        if (fill(in) <= 0) {
            error_set(in->err, ARCHIVE_TRUNCATED, "the copy was cut short");
            return fail_hint(in->err, "check that the sandbox is running, and copy again");
        }
    }
    *ret = (struct cursor){ in->bytes.data, len };
    buf_consume(&in->bytes, len);
    return true;
}

static bool take_u32(struct stream *in, uint32_t *ret)
{
    struct cursor field;
    return take(in, sizeof *ret, &field) && cursor_u32(&field, ret);
}

static bool take_text(struct stream *in, char *ret, size_t size)
{
    uint32_t len;
    struct cursor text;
    if (!take_u32(in, &len))
        return false;
    if (len >= size)
        return malformed(in, "a name that is too long");
    if (!take(in, len, &text) || !cursor_copy(&text, ret, len))
        return false;
    ret[len] = '\0';
    return strlen(ret) == len || malformed(in, "a name with a NUL in it");
}

static bool take_head(struct stream *in, struct head *ret)
{
    struct cursor field;
    uint32_t mode;
    if (!take(in, 1, &field) || !cursor_u8(&field, &ret->type))
        return false;
    if (ret->type == ENTRY_END)
        return true;
    if (!take_u32(in, &mode))
        return false;
    ret->mode = mode & ACCESSPERMS;
    return take_text(in, ret->name, sizeof ret->name);
}

static bool write_contents(struct stream *in, int fd, const struct place *place)
{
    for (uint32_t left; take_u32(in, &left);) {
        if (left == 0)
            return true;
        for (struct cursor part; left > 0; left -= (uint32_t)part.len) {
            if (!take(in, MIN(left, CHUNK), &part))
                return false;
            if (!file_write_fd(fd, part.data, part.len))
                return cannot(in, "write", place);
        }
    }
    return false;
}

/* `old` is the file that this one will replace, if any. As with cp, its mode is kept. */
static bool create_file(struct stream *in, const struct place *place, mode_t mode,
                        const struct stat *old)
{
    scoped_fd int fd = openat(place->dir, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              old ? S_IRUSR | S_IWUSR : mode);
    if (fd < 0)
        return cannot(in, "create", place);
    if (write_contents(in, fd, place) &&
        (!old || fchmod(fd, old->st_mode & ACCESSPERMS) == 0 || cannot(in, "write", place)))
        return true;
    unlinkat(place->dir, place->name, 0);
    return false;
}

static bool create_link(struct stream *in, const struct place *place)
{
    scoped_free char *target = xcalloc(PATH_MAX, 1);
    return take_text(in, target, PATH_MAX) &&
           (symlinkat(target, place->dir, place->name) == 0 || cannot(in, "create", place));
}

static bool create_leaf(struct stream *in, const struct head *head, const struct place *place,
                        const struct stat *old)
{
    return head->type == ENTRY_LINK ? create_link(in, place)
                                    : create_file(in, place, head->mode, old);
}

/* What is there already is replaced by a rename, never opened: it may be a link, hard or symbolic,
 * to something elsewhere, and it should survive a copy that fails. */
static bool unpack_leaf(struct stream *in, const struct head *head, const struct place *place)
{
    struct stat old;
    if (fstatat(place->dir, place->name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return create_leaf(in, head, place, NULL);
    if (!S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode)) {
        errno = S_ISDIR(old.st_mode) ? EISDIR : EEXIST;
        return cannot(in, "replace", place);
    }
    unsigned long long random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return cannot(in, "replace", place);
    scoped_free char *name = xasprintf(".cordon-%016llx", random);
    struct place beside = { place->dir, name, place->shown };
    if (!create_leaf(in, head, &beside, S_ISREG(old.st_mode) ? &old : NULL))
        return false;
    if (renameat(place->dir, name, place->dir, place->name) == 0)
        return true;
    cannot(in, "replace", place);
    unlinkat(place->dir, name, 0);
    return false;
}

static bool unpack_entry(struct stream *in, const struct head *head, const struct place *place);

static bool unpack_children(struct stream *in, int dir, const struct place *place)
{
    for (struct head head; take_head(in, &head);) {
        if (head.type == ENTRY_END)
            return true;
        if (!head.name[0] || path_is_dots(head.name) || strchr(head.name, '/'))
            return malformed(in, "a name that is not one component of a path");
        scoped_free char *shown = path_join(place->shown, head.name);
        if (!unpack_entry(in, &head, &(struct place){ dir, head.name, shown, place->depth + 1 }))
            return false;
    }
    return false;
}

/* A new directory is ours to write until it has been filled. One that exists keeps its mode. */
static bool unpack_directory(struct stream *in, mode_t mode, const struct place *place)
{
    if (!check_depth(in, place))
        return false;
    bool made = mkdirat(place->dir, place->name, mode | S_IRWXU) == 0;
    int cause = errno;
    scoped_fd int dir = openat(place->dir, place->name, O_RDONLY | OPEN_DIRECTORY);
    if (dir < 0) {
        errno = made || cause == EEXIST ? errno : cause;
        return cannot(in, "create the directory", place);
    }
    if (!unpack_children(in, dir, place))
        return false;
    struct stat st;
    mode_t lent = S_IRWXU & ~mode;
    return !made || !lent ||
           (fstat(dir, &st) == 0 && fchmod(dir, st.st_mode & ACCESSPERMS & ~lent) == 0) ||
           cannot(in, "set the mode of", place);
}

static bool unpack_entry(struct stream *in, const struct head *head, const struct place *place)
{
    if (head->type == ENTRY_DIRECTORY)
        return unpack_directory(in, head->mode, place);
    if (head->type == ENTRY_FILE || head->type == ENTRY_LINK)
        return unpack_leaf(in, head, place);
    return malformed(in, "an entry of no known kind");
}

/* `path` is no directory, so the top entry takes its name. */
static bool unpack_as(struct stream *in, const struct head *top, const char *path)
{
    struct stat st;
    if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode)) {
        error_set(in->err, "copy_failed", "%s is a symbolic link", path);
        return fail_hint(in->err,
                         "name its target, or add a slash to copy into a linked directory");
    }
    scoped_free char *trimmed = xstrdup(path);
    size_t len = strlen(trimmed);
    while (top->type == ENTRY_DIRECTORY && len > 1 && trimmed[len - 1] == '/')
        trimmed[--len] = '\0';
    scoped_free char *parent = path_parent(trimmed);
    scoped_fd int dir = open(parent[0] ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct place place = { dir, path_name(trimmed), path };
    return dir >= 0 ? unpack_entry(in, top, &place) : cannot(in, "create", &place);
}

static bool unpack_top(struct stream *in, const char *path, const char *name)
{
    struct cursor field;
    char start[sizeof magic - 1];
    struct head top;
    if (!name[0] || strcmp(name, "..") == 0 || strchr(name, '/'))
        return fail(in->err, "copy_failed", "'%s' cannot be the name of a copy", name);
    if (!take(in, sizeof start, &field) || !cursor_copy(&field, start, sizeof start))
        return false;
    if (memcmp(start, magic, sizeof start) != 0)
        return malformed(in, "something that is not an archive");
    if (!take_head(in, &top))
        return false;
    scoped_fd int dir = open(path, O_PATH | OPEN_DIRECTORY);
    if (dir < 0)
        return unpack_as(in, &top, path);
    scoped_free char *shown = path_join(path, name);
    return unpack_entry(in, &top, &(struct place){ dir, name, shown });
}

bool archive_unpack(int in, const char *path, const char *name, struct error *err)
{
    struct stream stream = { in, .err = err };
    bool unpacked = unpack_top(&stream, path, name);
    if (unpacked && (stream.bytes.len > 0 || fill(&stream) > 0))
        unpacked = malformed(&stream, "more after the archive's end");
    buf_free(&stream.bytes);
    return unpacked;
}
