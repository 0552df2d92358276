/* Commits that were made inside, by the refs and logs of gitrepository-layout(5). No object is
 * read. */
#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/text.h"
#include "node/review/review.h"
#include "sandbox/guard_git.h"

#define HEADS_LOG "/logs/HEAD"

/* `part` has a slash at each end. The grant's own path says nothing. */
static bool has_part(const struct change *change, const char *part)
{
    return text_after(change->relative, part + 1) || strstr(change->relative, part);
}

bool change_moves_ref(const struct change *change)
{
    return change->standing == STANDING_GIT && side_has_content(&change->new) &&
           (has_part(change, "/refs/") || has_part(change, "/reftable/") ||
            text_ends_with(change->path, "/packed-refs") ||
            text_ends_with(change->path, HEADS_LOG));
}

/* Of a checkout whose files are reviewed. A worktree added inside may have been in /tmp. */
static bool is_heads_log(const struct change *change)
{
    return text_ends_with(change->path, HEADS_LOG) && !has_part(change, "/refs/") &&
           (side_has_content(&change->old) || !has_part(change, "/worktrees/"));
}

/* The ref that the HEAD beside this log names, as the workload sees it; or NULL. */
static char *read_head(const struct change *log)
{
    int dir_len = (int)(strlen(log->relative) - strlen("logs/HEAD"));
    scoped_free char *relative = xasprintf("%.*sHEAD", dir_len, log->relative);
    int flags = O_RDONLY | O_NONBLOCK, resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH;
    scoped_fd int fd = file_open_resolved(log->layer->upper, relative, flags, resolve);
    if (fd < 0 && errno == ENOENT)
        fd = file_open_resolved(log->layer->host, relative, flags, resolve);
    scoped_buf struct buf text = { 0 };
    buf_add_text(&text, "");
    const char *ref =
        fd >= 0 && file_read_fd(fd, PATH_MAX, &text) ? text_after(text.data, "ref: ") : NULL;
    return ref ? xstrndup(ref, strcspn(ref, "\n")) : NULL;
}

/* Notes the paths of the checked-out branch, and of its log. A linked worktree keeps those in the
 * main Git directory. */
static void note_branch(const struct change *log, json_t *paths)
{
    scoped_free char *ref = read_head(log);
    if (!ref)
        return;
    scoped_free char *own = xstrndup(log->path, strlen(log->path) - strlen(HEADS_LOG));
    scoped_free char *above = path_parent(own);
    scoped_free char *common =
        text_ends_with(above, "/worktrees") ? path_parent(above) : xstrdup(own);
    scoped_free char *branch = path_join(common, ref);
    scoped_free char *its_log = xasprintf("%s/logs/%s", common, ref);
    json_object_set_new_nocheck(paths, branch, json_true());
    json_object_set_new_nocheck(paths, its_log, json_true());
}

/* A branch may have anything in its name, but lies beneath refs/heads. */
static bool is_fetched(const struct change *change)
{
    return has_part(change, "/refs/remotes/") && !has_part(change, "/refs/heads/");
}

void commits_release(struct review *review)
{
    struct error unheard; /* that ref then keeps the sandbox from being removed */
    scoped_json json_t *checked_out = json_object();
    changes_foreach (change, review)
        if (change_moves_ref(change) && is_heads_log(change))
            note_branch(change, checked_out);
    changes_foreach (change, review)
        if (change_moves_ref(change) &&
            (is_heads_log(change) || is_fetched(change) ||
             json_object_get(checked_out, change->path)) &&
            side_settle(change, &change->new, &unheard))
            review_record(review, "told", change->path, change->new.state);
}

static char *outermost_git_dir(const struct review *review, const char *path)
{
    for (char *dir = xstrdup(path);;) {
        char *above = path_parent(dir);
        if (strcmp(above, dir) == 0 || !guard_git_holds(&review->guard, above)) {
            free(above);
            return dir;
        }
        free(dir);
        dir = above;
    }
}

char *commits_find_waiting(const struct review *review)
{
    struct error unheard;
    changes_foreach (change, review) {
        bool told = false;
        const char *state = review_recorded(review, "told", change->path);
        if (change_moves_ref(change) &&
            !(side_is(change, &change->new, state, &told, &unheard) && told))
            return outermost_git_dir(review, change->path);
    }
    return NULL;
}
