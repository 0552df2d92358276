/* No program can set a file's change time, so that and its inode tell whether it was touched. */
#include "bridge/outpost/copy.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "bridge/changes.h"
#include "bridge/order.h"
#include "driver/overlay.h"

struct copy {
    const char *store; /* see ORDER_PROJECT */
    char *root;
    json_t *before;  /* {PATH: its stamp}, for all that the host sent */
    json_t *changed; /* the paths to send back, as keys */
};

/* A directory's times say nothing that its entries do not. */
static json_t *stamp_of(const struct stat *st)
{
    if (S_ISDIR(st->st_mode))
        return json_true();
    return json_sprintf("%ju %jd.%ld", (uintmax_t)st->st_ino, (intmax_t)st->st_ctim.tv_sec,
                        st->st_ctim.tv_nsec);
}

/* {PATH: its stamp}. With `unlock`, whatever the workload has made unreadable is so no longer. */
static json_t *survey(char *root, bool unlock, struct error *err)
{
    scoped_json json_t *found = json_object();
    FTS *walk = fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool whole = walk;
    for (const FTSENT *entry; whole && (entry = fts_read(walk));) {
        mode_t mode = entry->fts_statp->st_mode, needed = S_ISDIR(mode) ? S_IRWXU : S_IRUSR;
        whole =
            entry->fts_info != FTS_DNR && entry->fts_info != FTS_NS && entry->fts_info != FTS_ERR;
        if (!whole)
            errno = entry->fts_errno;
        if (!whole || entry->fts_info == FTS_DP || entry->fts_info == FTS_DEFAULT)
            continue;
        if (unlock && (mode & needed) != needed)
            chmod(entry->fts_path, (mode & ACCESSPERMS) | needed);
        json_object_set_new_nocheck(found, entry->fts_path, stamp_of(entry->fts_statp));
    }
    if (!whole)
        error_set_errno(err, "copy_failed", "cannot read all of the project's copy");
    if (walk)
        fts_close(walk);
    return whole ? move_ptr(&found) : NULL;
}

/* Arriving */

static bool replay(const struct copy *copy, int in, struct error *err)
{
    scoped_buf struct buf list = { 0 };
    if (!changes_take_deleted(in, &list, err))
        return false;
    struct cursor deleted = buf_view(&list);
    for (const char *relative; cursor_string(&deleted, &relative);) {
        scoped_fd int parent = changes_open_parent(copy->root, relative);
        scoped_free char *path = path_join(copy->root, relative);
        if (parent >= 0 && !file_remove_tree(path))
            return fail_errno(err, "copy_failed", "cannot delete %s again", relative);
    }
    return archive_unpack(in, copy->root, ".", err);
}

static bool unpack(struct copy *copy, const int cargo[CARGO_COUNT], struct error *err)
{
    if (!archive_unpack(cargo[CARGO_PROJECT], copy->store, ".", err))
        return false;
    if (cargo[CARGO_EARLIER] < 0)
        return true;
    copy->before = survey(copy->root, false, err);
    overlay_dividing_moment();
    return copy->before && replay(copy, cargo[CARGO_EARLIER], err);
}

/* Leaving */

/* With the directories that lead to it. */
static void mark(struct copy *copy, const char *path)
{
    if (json_object_get(copy->changed, path) || !path_within(path, copy->root))
        return;
    json_object_set_new_nocheck(copy->changed, path, json_true());
    scoped_free char *parent = path_parent(path);
    mark(copy, parent);
}

static bool is_marked(const void *changed, const char *path, mode_t mode)
{
    return json_object_get(changed, path);
}

/* A directory that has become a file, or the reverse, counts as deleted too. */
static void compare(struct copy *copy, json_t *after, struct buf *ret_deleted)
{
    const char *path;
    const json_t *stamp;
    json_object_foreach (after, path, stamp)
        if (!json_equal(stamp, json_object_get(copy->before, path)))
            mark(copy, path);
    json_object_foreach (copy->before, path, stamp) {
        scoped_free char *parent = path_parent(path);
        const json_t *now = json_object_get(after, path);
        if ((now && json_is_true(now) == json_is_true(stamp)) ||
            !json_is_true(json_object_get(after, parent)))
            continue;
        mark(copy, parent);
        buf_put_string(ret_deleted, path_below(path, copy->root));
    }
}

static bool send_back(struct copy *copy, int out, struct error *err)
{
    scoped_buf struct buf deleted = { 0 };
    scoped_json json_t *after = survey(copy->root, true, err);
    if (!after)
        return false;
    compare(copy, after, &deleted);
    return changes_send(out, buf_view(&deleted), copy->root,
                        &(struct archive_filter){ is_marked, copy->changed }, err);
}

static bool serve(struct copy *copy, struct wire *outpost, int cargo[CARGO_COUNT],
                  struct error *err)
{
    struct frame frame;
    if (!unpack(copy, cargo, err))
        return false;
    porter_say(outpost, PORTER_READY, (struct cursor){ copy->store, strlen(copy->store) + 1 });
    if (!wire_wait(outpost, &frame) || cargo[CARGO_CHANGES] < 0)
        return true;
    return send_back(copy, cargo[CARGO_CHANGES], err) || porter_lost_changes(err);
}

static char *make_store(struct error *err)
{
    const char *temporary = getenv("TMPDIR") ?: "/var/tmp";
    scoped_free char *pattern = path_join(temporary, "cordon-copy-XXXXXX");
    char *store = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    if (!store) {
        error_set_errno(err, "copy_failed", "the place has no room for the project in %s",
                        temporary);
        error_set_hint(err, "have the driver give cordon-outpost a writable TMPDIR");
    }
    return store;
}

void copy_keep(struct wire *outpost, int cargo[CARGO_COUNT])
{
    struct error err;
    umask(0);
    scoped_free char *store = make_store(&err);
    struct copy copy = { store, store ? path_join(store, ORDER_PROJECT) : NULL,
                         .changed = json_object() };
    if (!store || !serve(&copy, outpost, cargo, &err))
        porter_report(outpost, &err);
    for (size_t i = 0; i < CARGO_COUNT; i++)
        close_fd(&cargo[i]);
    for (struct frame frame; wire_wait(outpost, &frame);)
        continue;
    if (store && !file_remove_tree(store))
        perror("cordon-outpost: cannot remove the project's copy");
    json_decref(copy.before);
    json_decref(copy.changed);
    free(copy.root);
}
