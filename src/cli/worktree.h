/* run --worktree: a fresh linked worktree and branch, which Cordon never removes. */
#pragma once

#include "base/json.h"

/* Makes them from HEAD, says where they are, and moves the launch request there. `name` may be
 * NULL. */
must_check bool worktree_make(json_t *request, const char *name, struct error *err);
