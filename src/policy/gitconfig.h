/* Git's configuration syntax (git-config(1), "Syntax"). Includes are entries like any other. */
#pragma once

#include "base/strv.h"

enum {
    GITCONFIG_MAX_BYTES = 1 << 20,
};

/* Appends each entry in order: its key as `git config --list` spells it, and its value ("true"
 * for a bare key). False for whatever Git would refuse or might read differently. */
must_check bool gitconfig_parse(struct cursor text, struct strv *keys, struct strv *values);

struct gitconfig_place {
    /* The Git directory's path beneath its `.git` ("" for that one itself), which says where
     * core.worktree may point. */
    const char *relative;

    /* Whether a remote may be at that path, absolute or relative. A push runs the hooks there. */
    bool (*is_safe_remote)(const void *context, const char *path);
    const void *context;
};

/* Whether a workload may turn a repository's config from `before` into `after`: every entry that
 * could make the host's Git run a program, or read or write elsewhere, is unchanged. If not,
 * *ret_key names an offending key, to free(). */
must_check bool gitconfig_change_is_inert(struct cursor before, struct cursor after,
                                          const struct gitconfig_place *place, char **ret_key);
