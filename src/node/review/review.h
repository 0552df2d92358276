/* What a sandbox of the review profile has changed, read from its layers (driver/overlay.h).
 *
 * The workload made the layers and may still be changing them, so no link is followed on either
 * side, and content is hashed as it is used. A *state* is a line that stands for a file's type,
 * executable bit and content. The ledger beside the layers holds states by absolute path:
 *
 *     applied    what `apply` has put on the host
 *     shown      what `diff` has shown
 *     told       the refs that `apply` has left behind, having brought their work
 *     shown_at   the `stamp` when the present round of diffs began
 */
#pragma once

#include <sys/queue.h>
#include <sys/stat.h>

#include "base/json.h"
#include "driver/overlay_base.h"
#include "sandbox/guard.h"

struct review_layer {
    SLIST_ENTRY(review_layer) entry;
    char *grant;
    int upper, host;
    struct overlay_base base;
    char *stage; /* apply.c's own */
    int stage_fd;
};

struct review_side {
    struct stat st; /* st_mode is 0 if it is absent */
    char *state;    /* NULL until it is needed */
};

enum standing {
    STANDING_OPEN,
    STANDING_GIT,       /* in a Git directory that was not asked for by name */
    STANDING_PROTECTED, /* never applied */
};

struct change {
    struct review_layer *layer;
    char *path;
    const char *relative; /* to the grant; points into `path` */
    struct review_side old, new;
    ino_t host_parent;
    enum standing standing;
    bool chosen; /* otherwise it is a directory on the way to one that is */
};

struct review {
    /* The caller's to fill. Only `store` is needed. */
    char *name, *store, *project;
    struct guard guard;
    struct strv paths; /* absolute; none for all */
    json_int_t stamp;  /* when the sandbox ended; 0 while it runs */

    int lock; /* start it as -1 */
    json_t *ledger;
    SLIST_HEAD(, review_layer) layers;
    struct change *changes; /* a directory before what it holds */
    size_t count;
};

#define REVIEW_RESERVED ".cordon-apply-" /* starts the name of apply.c's directory in a grant */

#define changes_foreach(change, review)                                                            \
    for (struct change * (change) = (review)->changes;                                             \
         (change) && (change) < (review)->changes + (review)->count; (change)++)

/* layers.c. With `wait`, one review of a sandbox is open at a time. */
must_check bool review_open(struct review *review, bool wait, struct error *err);
must_check bool review_save(const struct review *review, struct error *err);
must_check bool review_list(int dir, struct strv *names); /* appends; fails with errno */
void review_free(struct review *review);
const char *review_recorded(const struct review *review, const char *section, const char *path);
void review_record(struct review *review, const char *section, const char *path, const char *state);

/* side.c. Reads one side of a change, and sets its state to that of the very bytes read. They are
 * appended to `keep` unless that is NULL, and written to `copy` unless that is -1. */
must_check bool side_read(const struct change *change, struct review_side *side, struct buf *keep,
                          int copy, struct error *err);

/* Whether it is in that state. It is read only if its size and mode do not tell. */
must_check bool side_is(const struct change *change, struct review_side *side, const char *state,
                        bool *ret, struct error *err);
must_check bool sides_equal(struct change *change, bool *ret, struct error *err);
must_check bool side_settle(const struct change *change, struct review_side *side,
                            struct error *err); /* reads it unless it has a state */
must_check bool review_unreadable(const char *path, struct error *err); /* always false */

static inline bool side_is_dir(const struct review_side *side)
{
    return S_ISDIR(side->st.st_mode);
}

/* A file or a link: what a patch can speak of. */
static inline bool side_has_content(const struct review_side *side)
{
    return S_ISREG(side->st.st_mode) || S_ISLNK(side->st.st_mode);
}

/* scan.c */
must_check bool review_scan(struct review *review, struct error *err);

/* *ret is how the host's file has changed since, or NULL. */
must_check bool review_conflict(const struct review *review, struct change *change,
                                const char **ret, struct error *err);

/* Its path from the project, with `..` if need be. */
must_check char *review_show_path(const struct review *review, const char *path);

/* commits.c. Whether it shows that commits were made inside. */
bool change_moves_ref(const struct change *change);

/* All files have been applied, so the refs whose work those hold may be discarded. Any other
 * branch, a tag or a stash goes on waiting. */
void commits_release(struct review *review);

/* A Git directory with commits that are neither applied nor released, or NULL. */
must_check char *commits_find_waiting(const struct review *review);

/* patch.c */
must_check bool patch_add(struct buf *out, struct change *change, const char *shown,
                          struct error *err);

/* apply.c: all of the open changes, or none. */
must_check bool review_apply(struct review *review, struct error *err);
