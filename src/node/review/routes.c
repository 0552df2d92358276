/* The API of the review profile. */
#include "node/review/routes.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/wire.h"
#include "node/api.h"
#include "node/box.h"
#include "node/errand.h"
#include "node/kept.h"
#include "node/launch.h"
#include "node/placement/placement.h"
#include "node/request.h"
#include "node/review/review.h"

struct inquiry {
    struct review review;
    bool patch; /* or only the list */
    bool peek;  /* nobody will read the list */
};

static char *store_of(const struct node *node, const json_t *record)
{
    scoped_free char *store = box_files_path(node, json_get_string(record, "id"), BOX_REVIEW);
    return access(store, F_OK) == 0 ? move_ptr(&store) : NULL;
}

/* The answer */

/* A directory that comes or goes is implied by what it holds. */
static bool is_listed(const struct review *review, const struct change *change)
{
    const struct change *next = change + 1 < review->changes + review->count ? change + 1 : NULL;
    return side_has_content(&change->old) || side_has_content(&change->new) || !next ||
           !path_within(next->path, change->path);
}

static json_t *describe(const struct change *change, const char *shown, const char *conflict)
{
    mode_t old = change->old.st.st_mode, new = change->new.st.st_mode, type = new ?: old;
    return json_pack("{s:o, s:s, s:s, s:s*}", "path", json_from_bytes(shown), "change",
                     !old   ? "added"
                     : !new ? "deleted"
                            : "modified",
                     "type",
                     S_ISDIR(type)   ? "directory"
                     : S_ISLNK(type) ? "link"
                                     : "file",
                     "conflict", conflict);
}

static json_t *summarize(struct review *review, bool with_conflicts, struct error *err)
{
    scoped_json json_t *changes = json_array();
    scoped_json json_t *protected = json_array();
    bool commits = false;
    changes_foreach (change, review) {
        const char *conflict = NULL;
        commits |= change_moves_ref(change);
        if (change->standing == STANDING_GIT || !is_listed(review, change))
            continue;
        scoped_free char *shown = review_show_path(review, change->path);
        if (change->standing == STANDING_PROTECTED)
            json_array_append_new(protected, json_from_bytes(shown));
        else if (with_conflicts && !review_conflict(review, change, &conflict, err))
            return NULL;
        else
            json_array_append_new(changes, describe(change, shown, conflict));
    }
    return json_pack("{s:s, s:o, s:O, s:O, s:b}", "name", review->name, "project",
                     json_from_bytes(review->project), "changes", changes, "protected", protected,
                     "commits", commits);
}

/* The work */

static bool show(struct inquiry *inquiry, struct buf *patch, struct error *err)
{
    struct review *review = &inquiry->review;
    changes_foreach (change, review) {
        if (change->standing != STANDING_OPEN)
            continue;
        scoped_free char *shown = review_show_path(review, change->path);
        if (!(inquiry->patch ? patch_add(patch, change, shown, err)
                             : side_settle(change, &change->new, err)))
            return false;
        review_record(review, "shown", change->path, change->new.state);
    }
    if (review->paths.len == 0 || !json_object_get(review->ledger, "shown_at"))
        json_object_set_new(review->ledger, "shown_at", json_integer(review->stamp));
    return review_save(review, err);
}

static bool work_on_diff(void *arg, struct buf *answer, struct error *err)
{
    struct inquiry *inquiry = arg;
    struct review *review = &inquiry->review;
    scoped_buf struct buf patch = { 0 };
    if (!review_open(review, true, err) || !review_scan(review, err) ||
        (!inquiry->peek && !show(inquiry, &patch, err)))
        return false;
    scoped_json json_t *summary = summarize(review, !inquiry->peek, err);
    if (!summary)
        return false;
    if (inquiry->patch)
        json_object_set_new(summary, "patch_bytes", json_integer((json_int_t)patch.len));
    json_write(answer, summary);
    buf_add_text(answer, "\n");
    buf_add(answer, patch.data, patch.len);
    return true;
}

/* One that names nothing on either side is most likely mistyped. */
static bool check_known(const struct review *review, const char *path, struct error *err)
{
    struct stat st;
    changes_foreach (change, review)
        if (path_within(change->path, path))
            return true;
    if (lstat(path, &st) == 0 || review_recorded(review, "applied", path))
        return true;
    error_set(err, "not_found", "nothing was applied: %s has no change to %s", review->name, path);
    return fail_hint(err, "`cordon diff %s --json` lists its changes", review->name);
}

/* Applying everything ends the round of diffs. */
static bool close_round(struct review *review, struct error *err)
{
    json_object_del(review->ledger, "shown");
    json_object_del(review->ledger, "shown_at");
    commits_release(review);
    return review_save(review, err);
}

static bool work_on_apply(void *arg, struct buf *answer, struct error *err)
{
    struct review *review = arg;
    if (!review_open(review, true, err) || !review_scan(review, err))
        return false;
    strv_foreach (path, &review->paths)
        if (!check_known(review, path, err))
            return false;
    if (!review_apply(review, err) || (review->paths.len == 0 && !close_round(review, err)))
        return false;
    scoped_json json_t *summary = summarize(review, false, err);
    json_write(answer, summary);
    return true;
}

/* The requests */

static char *project_of(const struct file_policy *files)
{
    const char *project = files->workdir;
    strv_foreach (grant, &files->read_write)
        if (path_within(files->workdir, grant) && !file_policy_is_private(files, grant))
            project = grant;
    return xstrdup(project);
}

/* As a launch would build it now. If the project has gone, there is nothing left to protect. */
static bool build_guard(const struct call *call, const struct file_policy *files,
                        const json_t *recipe, struct guard *guard, struct error *err)
{
    strv_add_all(&guard->zones[ZONE_WRITABLE], &files->read_write);
    strv_add_all(&guard->zones[ZONE_READ_ONLY], &files->read_only);
    strv_add_all(&guard->zones[ZONE_PROTECT], &files->protect);
    strv_add_all(&guard->zones[ZONE_DENY], &files->deny);
    strv_add_all(&guard->git_dirs, &files->git_dirs);
    /* A copy's layer is the whole project, however little of that was granted. */
    const json_t *inputs = json_object_get(recipe, "inputs");
    scoped_free char *root = json_to_bytes(json_object_get(inputs, "root"));
    if (!placement_shares_files(inputs) && root && file_policy_access(files, root) == FILE_HIDDEN)
        strv_add(&guard->zones[ZONE_READ_ONLY], root);
    struct file_policy from = *files;
    scoped_free char *project = project_of(files);
    if (access(from.workdir, F_OK) < 0)
        from.workdir = project;
    return request_read_list(recipe, "policy_files", &guard->zones[ZONE_PROTECT], err) &&
           (access(from.workdir, F_OK) < 0 ||
            launch_find_newcomers(call->node, &from, call->request, &guard->zones[ZONE_PROTECT],
                                  err));
}

static bool read_paths(const json_t *request, struct review *review, struct error *err)
{
    scoped_strv struct strv given = { 0 };
    scoped_free char *workdir = json_to_bytes(json_object_get(request, "workdir"));
    bool inside = workdir && workdir[0] == '/' && path_within(workdir, review->project);
    if (!request_read_list(request, "paths", &given, err))
        return false;
    strv_foreach (path, &given) {
        if (!path[0]) {
            error_set(err, "usage", "a path is empty");
            return fail_hint(err, "give none to mean them all");
        }
        strv_add_owned(&review->paths, path_clean(inside ? workdir : review->project, path));
    }
    return true;
}

static bool prepare(const struct call *call, struct review *review, struct error *err)
{
    review->name = xstrdup(json_get_string(call->record, "name"));
    review->store = store_of(call->node, call->record);
    review->stamp = call->box ? 0 : record_number(call->record, "end", "time");
    if (!review->store) {
        error_set(err, "not_review", "%s has kept no writes aside", review->name);
        return fail_hint(err, "only a sandbox that is run with `--profile review` does");
    }
    scoped_json json_t *record = json_deep_copy(call->record);
    scoped(kept_free) struct kept kept = { 0 };
    struct policy *policy =
        kept_load(call->node, record, &kept, err) ? policy_load(buf_view(&kept.bytes), err) : NULL;
    if (!policy)
        return false;
    review->project = project_of(&policy->files);
    bool guarded = build_guard(call, &policy->files, kept.recipe, &review->guard, err);
    policy_free(policy);
    return guarded && read_paths(call->request, review, err);
}

static bool diff(const struct call *call, struct error *err)
{
    struct inquiry inquiry = { { .lock = -1 }, .peek = json_get_bool(call->request, "peek") };
    inquiry.patch = !inquiry.peek && json_get_bool(call->request, "patch");
    bool begun =
        prepare(call, &inquiry.review, err) &&
        errand_run(call->client, inquiry.patch ? "application/octet-stream" : "application/json",
                   work_on_diff, &inquiry, err);
    review_free(&inquiry.review);
    return begun;
}

static bool apply(const struct call *call, struct error *err)
{
    scoped(review_free) struct review review = { .lock = -1 };
    if (!prepare(call, &review, err))
        return false;
    scoped_free char *actor = client_actor(call->client);
    scoped_json json_t *note = json_pack(
        "{s:s, s:s, s:s, s:b, s:s}", "kind", "change", "operation", "apply", "title",
        "asked to apply the sandbox's changes to the host", "allowed", true, "actor", actor);
    box_note(call->node, call->record, note);
    return errand_run(call->client, "application/json", work_on_apply, &review, err);
}

static bool refuse_changes(const char *name, const char *verb, struct error *err)
{
    error_set(err, "changes_waiting", "%s %s changes that were not applied", name, verb);
    return fail_hint(err, "see `cordon diff %s`; `cordon rm -f %s` discards them", name, name);
}

static bool check_nothing_waits(struct review *review, const char *name, struct error *err)
{
    if (!review_open(review, false, err) || !review_scan(review, err))
        return refuse_changes(name, "may have", err);
    changes_foreach (change, review)
        if (change->standing == STANDING_OPEN)
            return refuse_changes(name, "has", err);
    scoped_free char *git_dir = commits_find_waiting(review);
    if (!git_dir)
        return true;
    error_set(err, "changes_waiting", "%s has commits in %s that were not applied", name, git_dir);
    return fail_hint(err,
                     "`cordon apply %s` takes them if you name that directory as a path; "
                     "`cordon rm -f %s` discards them",
                     name, name);
}

bool review_check_empty(const struct node *node, const json_t *record, struct error *err)
{
    scoped(review_free) struct review review = { .store = store_of(node, record), .lock = -1 };
    scoped_buf struct buf bytes = { 0 };
    struct policy *policy = review.store && kept_read(node, record, &bytes, err)
                                ? policy_load(buf_view(&bytes), err)
                                : NULL;
    if (policy)
        strv_add_all(&review.guard.git_dirs, &policy->files.git_dirs);
    policy_free(policy);
    return !review.store || check_nothing_waits(&review, json_get_string(record, "name"), err);
}

const struct api_route review_routes[] = {
    { "POST", "/diff", ANY_SANDBOX, diff },
    { "POST", "/apply", ANY_SANDBOX, apply },
    { 0 },
};
