#include "driver/layout.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/alloc.h"
#include "base/path.h"
#include "driver/account.h"
#include "driver/claims.h"
#include "driver/gitindex.h"
#include "driver/image_view.h"
#include "driver/overlay.h"
#include "driver/tmpfs.h"
#include "policy/action.h"
#include "sandbox/landlock.h"
#include "sandbox/remedy.h"
#include "sandbox/trust.h"

enum {
    DEFAULT_ID = 1000, /* inside, for root's workloads: many tools misbehave as user 0 */
};

/* What lies around a path, while the claims are walked in order. */
struct region {
    const char *path;
    enum zone_kind zone;
    bool from_host, common;
    bool in_image;
};

struct builder {
    const struct site *site;
    struct layout *layout;
    struct buf regions; /* an array */
    struct error *err;
    const struct layout_copy *copy; /* may be NULL */
    char *located;
};

/* Where this machine keeps what the policy calls `path`. It lasts until the next call. */
static const char *on_disk(struct builder *b, const char *path)
{
    const char *rest = b->copy ? path_below(path, b->copy->project) : NULL;
    if (!rest)
        return path;
    free(b->located);
    return b->located = path_clean(b->copy->kept_at, rest);
}

static struct layout_step *add_step(struct builder *b, struct step step, const struct file_id *id,
                                    bool common)
{
    struct layout *layout = b->layout;
    layout->steps[layout->count] = (struct layout_step){
        .step = { step.kind, xstrdup(step.path),
                  step.kind == STEP_TMPFS ? tmpfs_options(step.text, layout->limits)
                                          : xstrdup(step.text) },
        .id = id ? *id : (struct file_id){ 0 },
        .common = common,
        .transient = b->site->home_store && path_within(step.path, layout->guard.home),
    };
    return &layout->steps[layout->count++];
}

static void enter(struct builder *b, struct region region)
{
    strv_add(&b->layout->guard.zones[region.zone], region.path);
    buf_add(&b->regions, &region, sizeof region);
}

static struct region region_around(struct builder *b, const char *path)
{
    const struct region *regions = (const void *)b->regions.data;
    size_t depth = b->regions.len / sizeof *regions;
    while (depth > 0 && !path_within(path, regions[depth - 1].path))
        depth--;
    b->regions.len = depth * sizeof *regions;
    return depth > 0 ? regions[depth - 1] : (struct region){ "/", ZONE_PRIVATE, .common = true };
}

/* Gives the file's type, or 0 if it is absent or out of reach. */
static mode_t identify(const char *path, struct file_id *ret)
{
    struct statx st;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &st) < 0)
        return 0;
    *ret = (struct file_id){ (uint64_t)st.stx_dev_major << 32 | st.stx_dev_minor, st.stx_ino,
                             (uint64_t)st.stx_btime.tv_sec << 30 | st.stx_btime.tv_nsec, st.stx_uid,
                             st.stx_gid };
    return st.stx_mode & S_IFMT;
}

static bool is_in_baseline(const char *path)
{
    for (const char *const *listed = linux_baseline.read_only; *listed; listed++)
        if (strcmp(*listed, path) == 0)
            return true;
    return false;
}

static bool may_ignore_case(const char *path)
{
    static const unsigned long exact[] = { EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                           TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC };
    struct statfs about;
    for (size_t i = 0; i < ARRAY_LEN(exact) && (i > 0 || statfs(path, &about) == 0); i++)
        if ((unsigned long)about.f_type == exact[i])
            return false;
    return true;
}

/* A link is made anew, to lead wherever it does inside. */
static void copy_link(struct builder *b, const char *path, bool common)
{
    char target[PATH_MAX] = "";
    if (readlink(on_disk(b, path), target, sizeof target - 1) > 0)
        add_step(b, (struct step){ STEP_LINK, path, target }, NULL, common);
}

static void restrict_inside(struct builder *b, const char *path, enum zone_kind zone)
{
    struct file_id id;
    mode_t type = identify(on_disk(b, path), &id);
    if (type != 0 && type != S_IFLNK)
        add_step(b, (struct step){ STEP_FREEZE, path, "" }, &id, false);
    enter(b, (struct region){ path, zone, true });
}

/* Root's workload reads a grant as its owner would, but not where the system keeps its secrets:
 * OpenShell's policies all list /etc and /var/log, and mean what any user can read. */
static bool is_system(const char *path)
{
    static const char *const trees[] = { "/boot", "/run", "/sys", "/var/log", "/var/spool" };
    for (size_t i = 0; i < ARRAY_LEN(trees); i++)
        if (path_within(path, trees[i]))
            return true;
    return is_in_baseline(path) || path_within("/var/lib", path);
}

/* The host's directory goes in read-only, and the overlay on top of it. */
static bool grant_for_review(struct builder *b, const char *path, mode_t type, struct file_id id)
{
    if (type != S_IFDIR)
        return overlay_refuse(path, "it is not a directory", b->err);
    struct layout_step *lower =
        add_step(b, (struct step){ STEP_READ_ONLY, path, path }, &id, false);
    lower->as_owner = lower->transient = lower->overlaid = true;
    if (!b->site->review_store) /* a rehearsal */
        return true;
    scoped_free char *layer = overlay_layer(b->site->review_store, path, b->err);
    if (!layer)
        return false;
    identify(layer, &id);
    struct layout_step *upper = add_step(b, (struct step){ STEP_OVERLAY, path, layer }, &id, false);
    upper->as_owner = upper->transient = true;
    return true;
}

static bool grant(struct builder *b, const char *path, bool writable, struct region around)
{
    struct file_id id;
    const char *source = on_disk(b, path);
    mode_t type = identify(source, &id);
    if (b->copy && strcmp(path, b->copy->project) == 0) /* no grant around it holds the copy */
        around = (struct region){ 0 };
    bool in_baseline = !writable && is_in_baseline(path);
    if (type == 0 && !in_baseline && b->site->policy->hard_requirement) {
        error_set_errno(b->err, "path_missing", "the policy grants %s", path);
        return fail_hint(b->err,
                         "create it, take it out, or use landlock.compatibility: best_effort");
    }
    if (type == S_IFSOCK)
        strv_add(&b->layout->guard.sockets, path);

    if (around.zone == ZONE_WRITABLE && (!writable || type == S_IFSOCK)) {
        restrict_inside(b, path, ZONE_READ_ONLY);
    } else if (type == S_IFLNK && !around.from_host) {
        copy_link(b, path, in_baseline);
    } else if (type != 0 && type != S_IFLNK &&
               (!around.from_host || type == S_IFSOCK ||
                (writable && around.zone != ZONE_WRITABLE))) {
        struct step step = { writable ? STEP_READ_WRITE : STEP_READ_ONLY, path, source };
        if (!writable || !b->site->policy->review || (type != S_IFDIR && type != S_IFREG))
            add_step(b, step, &id, in_baseline)->as_owner =
                writable || type == S_IFSOCK || !is_system(path);
        else if (!grant_for_review(b, path, type, id))
            return false;
        enter(b, (struct region){ path, writable ? ZONE_WRITABLE : ZONE_READ_ONLY, true,
                                  in_baseline });
        bool has_exceptions = writable || b->site->policy->files.deny.len > 0;
        b->layout->guard.fold_case |= has_exceptions && may_ignore_case(source);
    }
    return true;
}

/* An image never changes, so a cover is all that it takes. */
static void cover_in_image(struct builder *b, struct step step, bool common)
{
    if (image_view_has(b->site->image, step.path))
        add_step(b, step, NULL, common);
}

/* The index names a file from its repository's top, which lies between the grant and the working
 * directory. The end of that name is enough to search for. */
static bool may_be_tracked(const struct file_policy *files, const char *path, const char *grant)
{
    scoped_free char *shared = xstrdup(path_within(files->workdir, grant) ? files->workdir : grant);
    while (!path_within(path, shared)) {
        scoped_free char *inner = shared;
        shared = path_parent(inner);
    }
    return gitindex_may_track(&files->git_dirs, path_below(path, shared));
}

static void deny(struct builder *b, const char *path, struct region around)
{
    struct file_id id;
    bool exposed = around.from_host || (path_within(path, "/proc") && strcmp(path, "/proc") != 0);
    mode_t type = exposed ? identify(on_disk(b, path), &id) : 0;
    /* Git would commit the deletion of what it tracks and cannot find. The guard alone keeps that
     * unread, and Git sees it unchanged. */
    bool tracked = type != 0 && around.from_host && !around.common &&
                   may_be_tracked(&b->site->policy->files, path, around.path);
    if (type != 0 && !(tracked && type == S_IFLNK))
        add_step(b, (struct step){ tracked ? STEP_DISARM : STEP_HIDE, path, "" }, &id, false);
    if (around.in_image)
        cover_in_image(b, (struct step){ STEP_HIDE, path, "" }, false);
    /* Nothing beneath it is granted either way, but only what is exposed needs guarding. */
    struct region region = { path, ZONE_DENY };
    if (exposed)
        enter(b, region);
    else
        buf_add(&b->regions, &region, sizeof region);
}

static void add_own(struct builder *b, const struct step *step, struct region around)
{
    struct file_id id = { 0 };
    bool covers = step->kind == STEP_FILE || step->kind == STEP_HIDE;
    if (around.in_image && step->kind == STEP_FILE)
        add_step(b, (struct step){ STEP_PLACE, step->path, step->text }, NULL, true);
    if (covers && (!around.from_host || identify(step->path, &id) == 0))
        return;
    add_step(b, *step, &id, around.common);
    if (step->kind == STEP_TMPFS || step->kind == STEP_PROC)
        enter(b, (struct region){ step->path, ZONE_PRIVATE, false, around.common });
}

static bool holds(const struct strv *grants, const char *path)
{
    strv_foreach (grant, grants)
        if (path_within(path, grant))
            return true;
    return false;
}

/* A driver's baseline may leave these out. The native one has them all. */
static bool is_withheld(const struct policy *policy, const char *path)
{
    return policy->placement &&
           (strcmp(path, "/proc") == 0 || strcmp(path, "/tmp") == 0 ||
            strcmp(path, "/var/tmp") == 0) &&
           !holds(&policy->files.read_only, path) && !holds(&policy->files.read_write, path);
}

static void add_for_init_alone(struct builder *b, const struct step *step)
{
    add_step(b, *step, NULL, false);
    enter(b, (struct region){ step->path, ZONE_DENY });
}

/* Where the workload can write, the store is its own business. The file's identity makes a spare
 * unfit once the host's roots are updated. */
static void add_store(struct builder *b, const struct step *step, struct region around)
{
    struct file_id id;
    bool can_follow = layout_compare_paths(TRUST_DIR, step->path) < 0;
    if (can_follow && around.in_image)
        cover_in_image(b, *step, false);
    if (can_follow && around.from_host && around.zone != ZONE_WRITABLE && identify(step->path, &id))
        add_step(b, *step, &id, false);
}

static void add_home(struct builder *b, const char *path)
{
    struct file_id id;
    const char *store = b->site->home_store;
    if (store && identify(store, &id) == S_IFDIR)
        add_step(b, (struct step){ STEP_READ_WRITE, path, store }, &id, false)->as_owner = true;
    else
        add_step(b, (struct step){ STEP_TMPFS, path, "700" }, NULL, false);
    enter(b, (struct region){ path, ZONE_PRIVATE });
}

/* These may be what holds the agent in check, so none is left out in silence. Where the policy has
 * put the user's own directory in the home, that is what the agent gets. */
static bool add_for_agent(struct builder *b, const struct step *step, struct region around)
{
    struct file_id id = { 0 };
    bool in_home = path_within(step->path, b->layout->guard.home);
    if (in_home && (around.from_host || around.zone == ZONE_DENY))
        return true;
    if (around.zone == ZONE_DENY || around.zone == ZONE_WRITABLE) {
        error_set(b->err, "agent_conflict", "the agent needs its own %s, but the policy %s %s",
                  step->path, around.zone == ZONE_DENY ? "denies" : "lets it write", around.path);
        return fail_hint(b->err, "take that path out of the policy, or pass --agent none");
    }
    if (step_is_from_host(step) && identify(step->text, &id) == 0 && in_home)
        return true;
    add_step(b, *step, &id, false)->as_owner = step_is_from_host(step);
    enter(b, (struct region){ step->path, ZONE_PROTECT, step_is_from_host(step) });
    return true;
}

/* The node has made the login's link. Codex would remove it before signing in, and keep the new
 * token to itself. */
static bool add_lent(struct builder *b, const struct step *step, struct region around)
{
    if (around.from_host || around.zone == ZONE_DENY) {
        error_set(b->err, "login_conflict", "the login needs its own %s, but the policy lists %s",
                  step->path, around.path);
        return fail_hint(b->err, "take that path out of the policy");
    }
    struct file_id id;
    if (step->kind == STEP_LINK) {
        enter(b, (struct region){ step->path, ZONE_PROTECT });
        return true;
    }
    if (identify(step->text, &id) == 0)
        return fail_errno(b->err, "state_unusable", "cannot find %s", step->text);
    struct layout_step *added = add_step(b, *step, &id, false);
    added->as_owner = added->transient = true;
    return true;
}

static bool settle(struct builder *b, const struct claim *claim)
{
    struct region around = region_around(b, claim->path);
    if (claim->kind == CLAIM_LENT)
        return add_lent(b, &claim->step, around);
    if (claim->kind == CLAIM_AGENT)
        return add_for_agent(b, &claim->step, around);
    if (around.zone == ZONE_DENY)
        return true;
    switch (claim->kind) {
    case CLAIM_READ_WRITE:
    case CLAIM_READ_ONLY:
        return grant(b, claim->path, claim->kind == CLAIM_READ_WRITE, around);
    case CLAIM_PROTECT:
        /* A whole grant, as with core.hooksPath=., is left to be read. */
        if (!around.from_host && strv_contains(&b->site->policy->files.read_write, claim->path))
            return grant(b, claim->path, false, around);
        /* The guard is enough. Hooks, which the host runs unasked, get a mount as well. */
        if (around.zone == ZONE_WRITABLE && strcmp(path_name(claim->path), "hooks") == 0)
            restrict_inside(b, claim->path, ZONE_PROTECT);
        else if (around.zone == ZONE_WRITABLE)
            enter(b, (struct region){ claim->path, ZONE_PROTECT, true });
        break;
    case CLAIM_DENY:
        deny(b, claim->path, around);
        break;
    case CLAIM_OWN:
        if (!is_withheld(b->site->policy, claim->path))
            add_own(b, &claim->step, around);
        else if (claim->step.kind == STEP_PROC)
            add_for_init_alone(b, &claim->step);
        break;
    case CLAIM_TRUST:
        add_step(b, claim->step, NULL, false);
        enter(b, (struct region){ claim->path, ZONE_READ_ONLY });
        break;
    case CLAIM_STORE:
        add_store(b, &claim->step, around);
        break;
    case CLAIM_HOME:
        add_home(b, claim->path);
        break;
    case CLAIM_LINK:
        if (!around.from_host)
            add_step(b, claim->step, NULL, false);
        break;
    case CLAIM_LENT:
    case CLAIM_AGENT:
        break;
    case CLAIM_WORKDIR: /* that no grant holds: an empty one */
        if (!around.from_host)
            add_own(b, &(struct step){ STEP_TMPFS, claim->path, "755" }, (struct region){ 0 });
    }
    return true;
}

/* The whole */

bool layout_take_policy(struct layout *layout, const struct policy *policy, struct error *err)
{
    memcpy(layout->digest, policy->digest, sizeof layout->digest);
    memcpy(layout->limits, policy->limits, sizeof layout->limits);
    layout->watch_execs = policy_has_command_rules(policy);
    layout->landlock_abi = landlock_abi();
    if (layout->landlock_abi < LANDLOCK_ABI_NEEDED) {
        remedy_for_landlock(err, layout->landlock_abi < 0 ? errno : 0);
        return false;
    }
    if (policy->hard_requirement && layout->landlock_abi < LANDLOCK_ABI_TRUNCATE) {
        error_set(err, "landlock_unavailable",
                  "the policy requires Landlock ABI %d; this is ABI %d", LANDLOCK_ABI_TRUNCATE,
                  layout->landlock_abi);
        return fail_hint(err, "use Linux 6.2 or later, or landlock.compatibility: best_effort");
    }
    return true;
}

static void add_image(struct builder *b)
{
    struct file_id id = { 0 };
    identify(b->site->image, &id);
    add_step(b, (struct step){ STEP_IMAGE, "/", b->site->image }, &id, true)->as_owner = true;
    enter(b, (struct region){ "/", ZONE_READ_ONLY, .common = true, .in_image = true });
}

static bool build(struct builder *b)
{
    scoped(claims_free) struct claims all = { b->site, b->layout };
    claims_collect(&all);
    const struct claim *claims = (const void *)all.list.data;
    size_t count = all.list.len / sizeof *claims;
    b->layout->steps = xcalloc(count + 1, sizeof *b->layout->steps);
    if (b->site->image)
        add_image(b);
    for (size_t i = 0; i < count; i++) {
        bool wins = i == 0 || strcmp(claims[i].path, claims[i - 1].path) != 0;
        if ((wins || claims[i].kind == CLAIM_STORE) && !settle(b, &claims[i]))
            return false;
    }
    strv_foreach (dir, &b->site->policy->files.git_dirs)
        strv_add(&b->layout->guard.git_dirs, dir);
    return true;
}

struct layout *layout_new(const struct site *site, struct error *err)
{
    return layout_around_copy(site, NULL, err);
}

struct layout *layout_around_copy(const struct site *site, const struct layout_copy *copy,
                                  struct error *err)
{
    const struct policy *policy = site->policy;
    struct layout *layout = xnew(struct layout);
    layout->user = policy->user ?: geteuid() ?: DEFAULT_ID;
    layout->group = policy->group ?: geteuid() ? getegid() : DEFAULT_ID;
    layout->user_name = xstrdup(policy->user ? "sandbox" : account_name());
    layout->guard.home = xstrdup(policy->files.home);
    layout->guard.workdir = xstrdup(policy->files.workdir);

    struct builder builder = { site, layout, .err = err, .copy = copy };
    if (!layout_take_policy(layout, policy, err) || !build(&builder) ||
        (site->image && !image_view_check(site->image, layout, err)))
        layout_free(move_ptr(&layout));
    buf_free(&builder.regions);
    free(builder.located);
    return layout;
}

void layout_free(struct layout *layout)
{
    if (!layout)
        return;
    for (size_t i = 0; i < layout->count; i++) {
        free((char *)layout->steps[i].step.path);
        free((char *)layout->steps[i].step.text);
    }
    free(layout->steps);
    free(layout->user_name);
    guard_free(&layout->guard);
    free(layout);
}
