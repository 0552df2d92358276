/* The guard's rules for Git directories; guard.h is the way in. */
#pragma once

#include "sandbox/guard.h"

/* Whether `path` is a Git directory, or in one. */
bool guard_git_holds(const struct guard *guard, const char *path);

must_check enum guard_verdict guard_git_judge(const struct guard *guard,
                                              const struct guard_request *request);
