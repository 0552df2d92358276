/* The steps that build a sandbox's view of the file system, upon an empty root. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

enum step_kind {
    /* These bring in the host's file that `text` names. */
    STEP_READ_ONLY,
    STEP_READ_WRITE,
    STEP_OVERLAY, /* that is a layer (driver/overlay.h), to lay over what is at `path` */
    STEP_IMAGE,   /* as the root: it comes before all others */
    STEP_DEVICE,

    STEP_TMPFS, /* `text` is its options, as mount(8) has them */
    STEP_PROC,
    STEP_DEVPTS,
    STEP_LINK,  /* to `text` */
    STEP_SEED,  /* a file that holds `text`, unless there is one */
    STEP_PLACE, /* a read-only file that holds `text`, whatever is there */
    STEP_TRUST, /* the directory of sandbox/trust.h; `text` is the recipe */

    /* These cover what is there. */
    STEP_FREEZE, /* with itself, read-only */
    STEP_DISARM, /* with itself, read-only and not executable */
    STEP_HIDE,   /* with something empty */
    STEP_FILE,   /* with a read-only file that holds `text` */
    STEP_STORE,  /* with that directory, or a link to the file in it that `text` names */

    STEP_KINDS,
};

struct step {
    enum step_kind kind;
    const char *path, *text;
};

static inline bool step_is_from_host(const struct step *step)
{
    return step->kind <= STEP_DEVICE;
}

void buf_put_step(struct buf *out, const struct step *step);
must_check bool cursor_step(struct cursor *in, struct step *ret); /* borrows the strings */

/* Copies the mounts at `path`, which has no link in it, into a tree that is attached nowhere and
 * has the restrictions of `kind`. `id_map` is a user namespace to map owners through, or -1. Fails
 * with errno. */
must_check int view_clone_tree(const char *path, enum step_kind kind, int id_map);
