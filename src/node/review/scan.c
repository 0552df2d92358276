/* Finds the changes, as Documentation/filesystems/overlayfs.rst has an upper layer hold them. Under
 * `userxattr` there are no redirects and no copies of metadata alone, so each file is whole. */
#include <fcntl.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "driver/overlay.h"
#include "node/review/review.h"
#include "sandbox/guard_git.h"

/* A directory on both sides. Either may be -1. */
struct level {
    struct review_layer *layer;
    const char *path;
    int upper, host;
    ino_t host_inode;
    bool hides; /* what the upper one lacks is gone */
    unsigned depth;
};

static bool walk(struct review *review, struct level *level, struct error *err);

static void level_close(struct level *level)
{
    close_fd(&level->upper);
    close_fd(&level->host);
}

static void change_free(struct change *change)
{
    free(change->path);
    free(change->old.state);
    free(change->new.state);
}

static bool is_chosen(const struct review *review, const char *path)
{
    strv_foreach (chosen, &review->paths)
        if (path_within(path, chosen))
            return true;
    return review->paths.len == 0;
}

static bool leads_to_chosen(const struct review *review, const char *path)
{
    strv_foreach (chosen, &review->paths)
        if (path_within(chosen, path))
            return true;
    return false;
}

static bool is_chosen_in_git(const struct review *review, const char *path)
{
    strv_foreach (chosen, &review->paths)
        if (path_within(path, chosen) && guard_git_holds(&review->guard, chosen))
            return true;
    return false;
}

/* Init has judged each of these already, but the host may have come to obey more since. What init
 * allows only for its content, such as Git's config, was judged against another file than the
 * host's present one. */
static bool guard_allows(const struct review *review, const struct change *change)
{
    const char *rule;
    struct guard_request removal = { GUARD_DELETE, change->path, change->old.st.st_mode & S_IFMT };
    struct guard_request creation = { GUARD_CREATE, change->path, change->new.st.st_mode &S_IFMT,
                                      "" };
    bool replaces = removal.type == creation.type;
    return !text_after(change->relative, REVIEW_RESERVED) &&
           (!removal.type || replaces ||
            guard_judge(&review->guard, &removal, &rule) == GUARD_ALLOW) &&
           (!creation.type || guard_judge(&review->guard, &creation, &rule) == GUARD_ALLOW);
}

static enum standing standing_of(const struct review *review, const struct change *change)
{
    if (change->chosen && guard_git_holds(&review->guard, change->path) &&
        !is_chosen_in_git(review, change->path))
        return STANDING_GIT;
    return guard_allows(review, change) ? STANDING_OPEN : STANDING_PROTECTED;
}

static bool look(int dir, const char *name, struct stat *ret)
{
    if (dir >= 0 && fstatat(dir, name, ret, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    *ret = (struct stat){ 0 };
    return dir < 0 || errno == ENOENT;
}

static bool descend(struct review *review, const struct level *parent, const struct change *change,
                    struct error *err)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    const char *name = path_name(change->path);
    scoped(level_close) struct level level = {
        parent->layer, change->path, -1, -1, change->old.st.st_ino, .depth = parent->depth + 1
    };
    errno = ENAMETOOLONG;
    if (level.depth > OVERLAY_MAX_DEPTH ||
        (side_is_dir(&change->new) && (level.upper = openat(parent->upper, name, flags)) < 0) ||
        (side_is_dir(&change->old) && (level.host = openat(parent->host, name, flags)) < 0))
        return review_unreadable(change->path, err);
    level.hides = parent->hides || level.upper < 0 || host_is_opaque_layer(level.upper);
    return walk(review, &level, err);
}

static void keep(struct review *review, struct change *change)
{
    if ((review->count & (review->count - 1)) == 0)
        review->changes = xreallocarray(review->changes, 2 * review->count + 1, sizeof *change);
    change->standing = standing_of(review, change);
    struct change *kept = &review->changes[review->count++];
    *kept = *change;
    kept->path = xstrdup(change->path);
    kept->relative = path_below(kept->path, change->layer->grant);
    change->old.state = change->new.state = NULL;
}

static bool visit(struct review *review, const struct level *level, const char *name,
                  struct error *err)
{
    scoped(change_free) struct change change = { level->layer, path_join(level->path, name),
                                                 .host_parent = level->host_inode };
    change.relative = path_below(change.path, level->layer->grant);
    change.chosen = is_chosen(review, change.path);
    if (!change.chosen && !leads_to_chosen(review, change.path))
        return true;
    if (!look(level->upper, name, &change.new.st) || !look(level->host, name, &change.old.st))
        return review_unreadable(change.path, err);

    /* A directory that the workload made hides what the host has put there since, unseen. */
    uint64_t unused;
    const char *applied = review_recorded(review, "applied", change.path);
    if (level->upper >= 0 && !change.new.st.st_mode && !applied &&
        !overlay_base_find(&level->layer->base, change.relative, &unused))
        return true;
    /* A whiteout is a device. No other special file can be applied either. */
    if (!side_has_content(&change.new) && !side_is_dir(&change.new))
        change.new.st = (struct stat){ 0 };
    if (!change.new.st.st_mode && !side_has_content(&change.old) && !side_is_dir(&change.old))
        return true;

    bool done, same = false;
    if (!side_is(&change, &change.new, applied, &done, err) ||
        (!done && !sides_equal(&change, &same, err)))
        return false;
    if (!done && !same && (change.chosen || side_is_dir(&change.new)))
        keep(review, &change);
    bool holds_more = side_is_dir(&change.new) || (side_is_dir(&change.old) && !done);
    return !holds_more || descend(review, level, &change, err);
}

static bool walk(struct review *review, struct level *level, struct error *err)
{
    scoped_strv struct strv names = { 0 };
    if ((level->upper >= 0 && !review_list(level->upper, &names)) ||
        (level->hides && level->host >= 0 && !review_list(level->host, &names)))
        return review_unreadable(level->path, err);
    strv_sort_unique(&names);
    size_t before = review->count;
    strv_foreach (name, &names)
        if (!visit(review, level, name, err))
            return false;
    /* It turns out to lead to nothing that was chosen. */
    struct change *last =
        before > 0 && review->count == before ? &review->changes[before - 1] : NULL;
    if (last && !last->chosen && strcmp(last->path, level->path) == 0) {
        change_free(last);
        review->count--;
    }
    return true;
}

bool review_scan(struct review *review, struct error *err)
{
    guard_index(&review->guard);
    struct review_layer *layer;
    SLIST_FOREACH (layer, &review->layers, entry) {
        struct stat st = { 0 };
        (void)!fstat(layer->host, &st);
        struct level top = { layer, layer->grant, layer->upper, layer->host, st.st_ino };
        if (!walk(review, &top, err))
            return false;
    }
    return true;
}

/* No program can set a file's ctime, and renaming a file moves it too. A file system that keeps
 * whole seconds may round by two. */
static bool stamped_before(const struct stat *st, int64_t moment)
{
    int64_t slack = st->st_ctim.tv_nsec == 0 ? 2 : 0;
    return (st->st_ctim.tv_sec + slack) * 1000000000 + st->st_ctim.tv_nsec <= moment;
}

/* Renaming a directory leaves the stamps of what it holds as they were. */
static bool has_same_parent(const struct change *change)
{
    uint64_t then;
    scoped_free char *parent = path_parent(change->path);
    return overlay_base_find(&change->layer->base, path_below(parent, change->layer->grant),
                             &then) &&
           then == change->host_parent;
}

bool review_conflict(const struct review *review, struct change *change, const char **ret,
                     struct error *err)
{
    const struct stat *now = &change->old.st;
    const char *applied = review_recorded(review, "applied", change->path);
    uint64_t inode;
    bool had = overlay_base_find(&change->layer->base, change->relative, &inode), same;
    if (!side_is(change, &change->old, applied, &same, err))
        return false;
    if (applied)
        *ret = same ? NULL : "changed";
    else if (!now->st_mode)
        *ret = had ? "deleted" : NULL;
    else if (!had)
        *ret = "created";
    else if (S_ISDIR(now->st_mode))
        *ret = inode == now->st_ino ? NULL : "replaced";
    else if (!stamped_before(now, change->layer->base.since))
        *ret = "changed";
    else
        *ret = has_same_parent(change) ? NULL : "replaced";
    return true;
}

char *review_show_path(const struct review *review, const char *path)
{
    struct buf shown = { 0 };
    scoped_free char *dir = xstrdup(review->project);
    while (!path_within(path, dir)) {
        scoped_free char *inner = dir;
        dir = path_parent(inner);
        buf_add_text(&shown, "../");
    }
    buf_add_text(&shown, path_below(path, dir));
    return buf_take(&shown);
}
