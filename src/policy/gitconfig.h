/* Git's configuration syntax (git-config(1), "Syntax"). Includes are entries like any other. */
#pragma once

#include "base/strv.h"

enum {
    GITCONFIG_MAX_BYTES = 1 << 20,
};

/* Appends each entry in order: its key as `git config --list` spells it, and its value ("true"
 * for a bare key). False for whatever Git would refuse or might read differently. */
must_check bool gitconfig_parse(struct cursor text, struct strv *keys, struct strv *values);

/* Whether a workload may turn a repository's config from `before` into `after`: every entry that
 * could make the host's Git run a program, or read or write elsewhere, is unchanged. `relative` is
 * the Git directory's path beneath the outermost `.git` ("" for that one itself), which says
 * where core.worktree may point. If not, *ret_key names an offending key, to free(). */
must_check bool gitconfig_change_is_inert(struct cursor before, struct cursor after,
                                          const char *relative, char **ret_key);

/* A path as a remote is not inert: a push runs the hooks there, and the workload may have written
 * them. Knowing the sandbox, two kinds can be let through, which `git clone .` and a push to a
 * granted repository need. */
struct gitconfig_place {
    const char *relative;        /* as above */
    const struct strv *git_dirs; /* the project's own, whose hooks are guarded; or NULL */
    const struct strv *grants;   /* one named NAME.git was handed over hooks and all; or NULL */
};

must_check bool gitconfig_change_is_inert_at(struct cursor before, struct cursor after,
                                             const struct gitconfig_place *place, char **ret_key);
