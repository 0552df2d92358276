/* Puts changes on the host, in three stages: check them all, copy the new files into a directory
 * in each grant, and rename them into place. What they replace is moved into that directory, so
 * that a failure can be undone, and so that even a crash loses nothing. */
#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "node/review/review.h"

enum {
    NAMED_IN_ERROR = 8,
};

enum progress {
    OLD_REMOVED = 1 << 0,
    NEW_PLACED = 1 << 1,
};

struct job {
    struct review *review;
    uint8_t *progress; /* for each change */
    struct error *err;
};

struct staged_name {
    char text[32];
};

static uint8_t *progress_of(const struct job *job, const struct change *change)
{
    return &job->progress[change - job->review->changes];
}

static struct staged_name staged(const struct job *job, const struct change *change,
                                 const char *side)
{
    struct staged_name name;
    snprintf(name.text, sizeof name.text, "%td.%s", change - job->review->changes, side);
    return name;
}

/* Checking */

struct faults {
    struct buf text;
    size_t count;
};

static void faults_free(struct faults *faults)
{
    buf_free(&faults->text);
}

static void add_fault(struct faults *faults, const struct review *review,
                      const struct change *change, const char *how)
{
    scoped_free char *shown = review_show_path(review, change->path);
    if (++faults->count <= NAMED_IN_ERROR)
        buf_printf(&faults->text, "%s%.80s%s%s%s", faults->count > 1 ? ", " : "", shown,
                   how ? " (" : "", how ?: "", how ? ")" : "");
    else if (faults->count == NAMED_IN_ERROR + 1)
        buf_add_text(&faults->text, " and more");
}

static bool refuse_conflict(const struct review *review, const char *paths, struct error *err)
{
    error_set(err, "apply_conflict", "nothing was applied, because the host has changed too: %s",
              paths);
    if (strcmp(paths, ".git/index (changed)") == 0)
        return fail_hint(err, "name .git/objects, .git/refs and .git/logs in place of .git, and "
                              "then run `git reset`");
    return fail_hint(err,
                     "apply the other paths by name; `cordon diff %s PATH` shows what the "
                     "sandbox's file would replace",
                     review->name);
}

static bool refuse_unseen(const struct review *review, const char *paths, struct error *err)
{
    error_set(err, "apply_unseen",
              "nothing was applied, because the sandbox has changed what no diff has shown: %s",
              paths);
    return fail_hint(err, "read `cordon diff %s`, and then apply", review->name);
}

/* Whether the workload has had a chance to change something behind its reader's back. */
static bool must_have_been_shown(const struct review *review)
{
    const json_t *shown_at = json_object_get(review->ledger, "shown_at");
    return !review->stamp || (shown_at && json_integer_value(shown_at) != review->stamp);
}

static bool check(struct review *review, struct error *err)
{
    scoped(faults_free) struct faults conflicts = { 0 };
    scoped(faults_free) struct faults unseen = { 0 };
    changes_foreach (change, review) {
        const char *how, *state = review_recorded(review, "shown", change->path);
        bool shown = true;
        if (change->standing != STANDING_OPEN)
            continue;
        if (!review_conflict(review, change, &how, err) ||
            (must_have_been_shown(review) && !side_is(change, &change->new, state, &shown, err)))
            return false;
        if (how || (!change->chosen && change->old.st.st_mode))
            add_fault(&conflicts, review, change, how ?: "in the way; name it too");
        if (!shown)
            add_fault(&unseen, review, change, NULL);
    }
    if (conflicts.count > 0)
        return refuse_conflict(review, conflicts.text.data, err);
    return unseen.count == 0 || refuse_unseen(review, unseen.text.data, err);
}

/* Staging */

static bool cannot(const struct job *job, const char *path)
{
    error_set_errno(job->err, "apply_failed", "nothing was applied: cannot change %s", path);
    return fail_hint(job->err, "check that you may write there and that its disk has room");
}

static bool open_stage(const struct job *job, struct review_layer *layer)
{
    if (layer->stage)
        return true;
    scoped_free char *name =
        xasprintf(REVIEW_RESERVED "%d-%jd", getpid(), (intmax_t)clock_ms(CLOCK_REALTIME));
    errno = ENOENT;
    if (layer->host < 0 || mkdirat(layer->host, name, 0700) < 0)
        return cannot(job, layer->grant);
    layer->stage = move_ptr(&name);
    layer->stage_fd =
        openat(layer->host, layer->stage, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return layer->stage_fd >= 0 || cannot(job, layer->grant);
}

/* A patch shows the executable bit and no other, so the rest cannot open a file to others. */
static mode_t mode_for(const struct change *change)
{
    mode_t old = change->old.st.st_mode, new = change->new.st.st_mode;
    if (S_ISDIR(new))
        return (new & 0755) | S_IRWXU;
    mode_t mode = S_ISREG(old) ? old & ACCESSPERMS : (new & 0644) | S_IRUSR;
    if (S_ISREG(old) && !((old ^ new) & S_IXUSR))
        return mode;
    return new &S_IXUSR ? mode | S_IXUSR | (mode & 0044) >> 2 : mode & ~(mode_t)0111;
}

/* Root gives it to the owner of what it replaces, or of the grant, as the workload would have. */
static bool give_away(const struct change *change, int dir, const char *name)
{
    struct stat owner = change->old.st;
    if (!owner.st_mode && fstat(change->layer->host, &owner) < 0)
        return false;
    return fchownat(dir, name, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW) == 0 ||
           geteuid() != 0;
}

static bool copy_new(const struct job *job, struct change *change, const char *name)
{
    int dir = change->layer->stage_fd;
    if (S_ISLNK(change->new.st.st_mode)) {
        scoped_buf struct buf target = { 0 };
        return side_read(change, &change->new, &target, -1, job->err) &&
               (symlinkat(target.data, dir, name) == 0 || cannot(job, change->path));
    }
    scoped_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, mode_for(change)) < 0)
        return cannot(job, change->path);
    return side_read(change, &change->new, NULL, fd, job->err) &&
           (!change->old.st.st_mode || fdatasync(fd) == 0 || cannot(job, change->path));
}

static bool stage(const struct job *job, struct change *change)
{
    if (!open_stage(job, change->layer) || !side_settle(change, &change->new, job->err))
        return false;
    if (!side_has_content(&change->new))
        return true;
    struct staged_name name = staged(job, change, "new");
    scoped_free char *checked = move_ptr(&change->new.state);
    if (!copy_new(job, change, name.text))
        return false;
    if (!change->new.state || strcmp(checked, change->new.state) != 0)
        return refuse_unseen(job->review, change->path, job->err);
    return give_away(change, change->layer->stage_fd, name.text) || cannot(job, change->path);
}

/* Committing */

static int open_parent(const struct change *change)
{
    scoped_free char *parent = path_parent(change->path);
    const char *relative = path_below(parent, change->layer->grant);
    return file_open_resolved(change->layer->host, relative[0] ? relative : ".",
                              O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
}

static bool is_as_checked(const struct stat *now, const struct stat *then)
{
    return now->st_ino == then->st_ino && now->st_size == then->st_size &&
           now->st_mode == then->st_mode && now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

/* A directory stays if it still holds what is never applied, unless a file needs its place. */
static bool remove_old(const struct job *job, const struct change *change)
{
    struct stat st;
    const char *name = path_name(change->path);
    struct staged_name aside = staged(job, change, "old");
    scoped_fd int parent = open_parent(change);
    bool is_dir = side_is_dir(&change->old);
    if (parent < 0 ||
        !(is_dir ? unlinkat(parent, name, AT_REMOVEDIR) == 0
                 : host_rename_anew(parent, name, change->layer->stage_fd, aside.text)))
        return (errno == ENOTEMPTY && !change->new.st.st_mode) || cannot(job, change->path);
    *progress_of(job, change) |= OLD_REMOVED;
    return is_dir ||
           (fstatat(change->layer->stage_fd, aside.text, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
            is_as_checked(&st, &change->old.st)) ||
           refuse_conflict(job->review, change->path, job->err);
}

static bool place_new(const struct job *job, const struct change *change)
{
    const char *name = path_name(change->path);
    scoped_fd int parent = open_parent(change);
    bool is_dir = side_is_dir(&change->new);
    if (parent < 0 || !(is_dir ? mkdirat(parent, name, mode_for(change)) == 0
                               : host_rename_anew(change->layer->stage_fd,
                                                  staged(job, change, "new").text, parent, name)))
        return cannot(job, change->path);
    *progress_of(job, change) |= NEW_PLACED;
    return !is_dir || give_away(change, parent, name) || cannot(job, change->path);
}

/* Such a file is missing only between two renames. */
static bool is_replacement(const struct change *change)
{
    return side_has_content(&change->old) && side_has_content(&change->new);
}

static bool commit(const struct job *job)
{
    struct review *review = job->review;
    for (size_t i = review->count; i-- > 0;) {
        const struct change *change = &review->changes[i];
        if (change->standing == STANDING_OPEN && change->old.st.st_mode &&
            !is_replacement(change) && !remove_old(job, change))
            return false;
    }
    changes_foreach (change, review) {
        if (change->standing != STANDING_OPEN)
            continue;
        if ((is_replacement(change) && !remove_old(job, change)) ||
            (change->new.st.st_mode && !place_new(job, change)))
            return false;
        review_record(review, "applied", change->path, change->new.state);
    }
    return review_save(review, job->err);
}

static bool restore_old(const struct job *job, const struct change *change)
{
    const char *name = path_name(change->path);
    scoped_fd int parent = open_parent(change);
    if (!side_is_dir(&change->old))
        return host_rename_anew(change->layer->stage_fd, staged(job, change, "old").text, parent,
                                name);
    return mkdirat(parent, name, change->old.st.st_mode & ALLPERMS) == 0 &&
           give_away(change, parent, name);
}

/* False if some file of the host's is still in a stage. */
static bool undo(const struct job *job)
{
    bool whole = true;
    for (size_t i = job->review->count; i-- > 0;) {
        const struct change *change = &job->review->changes[i];
        scoped_fd int parent = job->progress[i] & NEW_PLACED ? open_parent(change) : -1;
        if (parent >= 0)
            unlinkat(parent, path_name(change->path), side_is_dir(&change->new) ? AT_REMOVEDIR : 0);
    }
    changes_foreach (change, job->review)
        if ((*progress_of(job, change) & OLD_REMOVED) && !restore_old(job, change))
            whole = fail_hint(job->err, "%s could not be put back; it is in %s/%s", change->path,
                              change->layer->grant, change->layer->stage);
    return whole;
}

static void remove_stages(const struct review *review)
{
    struct review_layer *layer;
    SLIST_FOREACH (layer, &review->layers, entry) {
        scoped_strv struct strv names = { 0 };
        if (!layer->stage || !review_list(layer->stage_fd, &names))
            continue;
        strv_foreach (name, &names)
            unlinkat(layer->stage_fd, name, 0);
        unlinkat(layer->host, layer->stage, AT_REMOVEDIR);
    }
}

bool review_apply(struct review *review, struct error *err)
{
    scoped_free uint8_t *progress = xcalloc(review->count + 1, 1);
    struct job job = { review, progress, err };
    bool done = check(review, err);
    umask(0);
    changes_foreach (change, review)
        done = done && (change->standing != STANDING_OPEN || stage(&job, change));
    done = done && commit(&job);
    if (done || undo(&job))
        remove_stages(review);
    return done;
}
