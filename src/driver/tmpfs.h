/* The bounds on a sandbox's file systems in memory. */
#pragma once

#include "policy/limits.h"

/* The text of a STEP_TMPFS. */
must_check char *tmpfs_options(const char *mode, const uint64_t limits[LIMIT_COUNT]);
