#include "unpack/changeset.h"

#include <archive_entry.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "image/root.h"
#include "image/store.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    KEPT_MODE = 0755,
    COPY_BLOCK = 128 << 10,
};

struct changeset {
    struct archive *tar;
    int root;
    struct tally *tally;
    json_t *own;     /* the names that this layer has used, which its own whiteouts spare */
    char *last_path; /* where the last entry went; NULL once that may mean another place */
    int last_dir;
    char *block;
};

static void changeset_free(struct changeset *set)
{
    json_decref(set->own);
    free(set->last_path);
    close_fd(&set->last_dir);
    free(set->block);
}

/* By the directory's inode, since links give it several paths. */
static char *name_key(int dir, const char *name)
{
    struct stat st = { 0 };
    fstat(dir, &st);
    return xasprintf("%ju/%s", (uintmax_t)st.st_ino, name);
}

static void own(struct changeset *set, int dir, const char *name)
{
    scoped_free char *key = name_key(dir, name);
    json_object_set_new_nocheck(set->own, key, json_true());
}

/* From here to apply_entry, functions fail with errno. */

/* A layer need not list the directories above its files. */
static int make_directories(struct changeset *set, const char *path)
{
    if (strcmp(path, "/") != 0) {
        scoped_free char *above = path_parent(path);
        scoped_fd int parent = make_directories(set, above);
        if (parent < 0)
            return -1;
        if (mkdirat(parent, path_name(path), KEPT_MODE) == 0)
            set->tally->files++;
        else if (errno != EEXIST)
            return -1;
        own(set, parent, path_name(path));
    }
    return image_open(set->root, path, O_RDONLY | O_DIRECTORY);
}

/* The descriptor stays the changeset's. */
static int enter(struct changeset *set, const char *path)
{
    if (!set->last_path || strcmp(set->last_path, path) != 0) {
        close_fd(&set->last_dir);
        free(set->last_path);
        set->last_path = xstrdup(path);
        set->last_dir = make_directories(set, path);
    }
    return set->last_dir;
}

static bool discard(struct changeset *set, int dir, const char *name)
{
    free(move_ptr(&set->last_path));
    return unlinkat(dir, name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && fchdir(dir) == 0 && file_remove_tree(name));
}

static bool white_out(struct changeset *set, int dir, const char *name, unsigned depth);

static bool white_out_within(struct changeset *set, int dir, const char *name, unsigned depth)
{
    if (depth > UNPACK_MAX_DEPTH) {
        errno = ELOOP;
        return false;
    }
    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    scoped_entries DIR *entries = entries_of(fd);
    if (!entries)
        return errno == ENOTDIR || errno == ELOOP;
    for (const struct dirent *entry; (entry = entries_next(entries));)
        if (!white_out(set, fd, entry->d_name, depth + 1))
            return false;
    return true;
}

/* Whiteouts apply to lower layers only, wherever they stand among this one's entries. */
static bool white_out(struct changeset *set, int dir, const char *name, unsigned depth)
{
    scoped_free char *key = name_key(dir, name);
    return json_object_get(set->own, key) ? white_out_within(set, dir, name, depth)
                                          : discard(set, dir, name);
}

static bool write_file(struct changeset *set, int dir, const char *name,
                       struct archive_entry *entry)
{
    mode_t mode = (archive_entry_perm(entry) & KEPT_MODE) | S_IRUSR;
    scoped_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    for (la_ssize_t len; (len = archive_read_data(set->tar, set->block, COPY_BLOCK));) {
        set->tally->size += len > 0 ? (uint64_t)len : 0;
        errno = EBADMSG;
        if (len < 0 || set->tally->size > UNPACK_MAX_BYTES ||
            !file_write_fd(fd, set->block, (size_t)len))
            return false;
    }
    /* Python's and other caches are valid only for a source of the same time. */
    struct timespec time = { archive_entry_mtime(entry), 0 };
    return futimens(fd, (struct timespec[]){ time, time }) == 0;
}

static bool make_hard_link(struct changeset *set, int dir, const char *name, const char *target)
{
    scoped_free char *above = path_parent(target);
    scoped_fd int from = image_open(set->root, above, O_PATH | O_DIRECTORY);
    return from >= 0 && linkat(from, path_name(target), dir, name, 0) == 0;
}

/* The owner keeps every right to a directory, for later layers and for removal. */
static bool create(struct changeset *set, int dir, const char *name, struct archive_entry *entry,
                   const char *linked)
{
    struct stat st;
    mode_t type = linked ? 0 : archive_entry_filetype(entry);
    mode_t dir_mode = (archive_entry_perm(entry) & KEPT_MODE) | S_IRWXU;
    own(set, dir, name);
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISDIR(st.st_mode) && type == AE_IFDIR) {
            scoped_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
            return fd >= 0 && fchmod(fd, dir_mode) == 0;
        }
        if (!discard(set, dir, name))
            return false;
    }
    switch (type) {
    case AE_IFDIR:
        return mkdirat(dir, name, dir_mode) == 0;
    case AE_IFREG:
        return write_file(set, dir, name, entry);
    case AE_IFLNK:
        return symlinkat(archive_entry_symlink(entry) ?: "", dir, name) == 0;
    default:
        return !linked || make_hard_link(set, dir, name, linked);
    }
}

static bool change(struct changeset *set, const char *path, struct archive_entry *entry,
                   const char *linked)
{
    scoped_free char *above = path_parent(path);
    const char *name = path_name(path), *hidden = text_after(name, WHITEOUT);
    if (!name[0] || strstr(above, "/" WHITEOUT)) /* the root itself, or AUFS's own files */
        return true;
    int dir = enter(set, above);
    if (dir < 0)
        return false;
    if (strcmp(name, OPAQUE) == 0)
        return white_out_within(set, dir, ".", 0);
    return hidden ? white_out(set, dir, hidden, 0) : create(set, dir, name, entry, linked);
}

static bool check_name(const char *name, struct error *err)
{
    scoped_free char *framed = xasprintf("/%s/", name);
    if (strstr(framed, "/../") || strstr(framed, "/" WHITEOUT "../") ||
        strstr(framed, "/" WHITEOUT "./") || strstr(framed, "/" WHITEOUT "/"))
        return unpack_invalid(err, "the name `%.300s` leads out of its directory", name);
    unsigned depth = 0;
    for (const char *c = name; *c; c++)
        depth += *c == '/';
    return depth <= UNPACK_MAX_DEPTH ||
           unpack_too_large(err, UNPACK_MAX_DEPTH, "directories, one within another");
}

static bool apply_entry(struct changeset *set, struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);
    if (!name)
        return unpack_invalid(err, "a file in it has no name");
    if (!check_name(name, err) || (target && !check_name(target, err)))
        return false;
    if (++set->tally->files > UNPACK_MAX_FILES)
        return unpack_too_large(err, UNPACK_MAX_FILES, "files");
    if ((uint64_t)archive_entry_size(entry) > UNPACK_MAX_BYTES - set->tally->size)
        return unpack_too_large(err, UNPACK_MAX_BYTES >> 30, "GiB");

    scoped_free char *path = path_clean("/", name);
    scoped_free char *linked = target ? path_clean("/", target) : NULL;
    if (change(set, path, entry, linked))
        return true;
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        return image_store_failed(err, "the image's files");
    return unpack_invalid(err, "%.300s: %s", path,
                          (errno == EBADMSG ? archive_error_string(set->tar) : NULL)
                              ?: strerror(errno));
}

bool changeset_apply(struct archive *tar, int root, struct tally *tally, struct error *err)
{
    scoped(changeset_free) struct changeset set = {
        tar, root, tally, json_object(), NULL, -1, xcalloc(COPY_BLOCK, 1)
    };
    struct archive_entry *entry;
    int status = archive_errno(tar) ? ARCHIVE_FATAL : ARCHIVE_OK;
    /* In the C locale a name that is not ASCII comes with a warning, and as its own bytes. */
    while (
        status != ARCHIVE_FATAL &&
        ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN))
        if (!apply_entry(&set, entry, err))
            return false;
    return status == ARCHIVE_EOF || unpack_invalid(err, "its tar cannot be read: %s",
                                                   archive_error_string(tar) ?: "damaged");
}
