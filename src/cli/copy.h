/* Copying as `cordon cp` does. */
#pragma once

#include "cli/call.h"

/* What an archive's top entry is called: "." where the source has no name of its own, so that its
 * contents are copied. */
must_check char *copy_top_name(const char *source);

/* Of `way`, it takes `sandbox` and `connect`. Signals stay blocked. */
must_check bool copy_between(struct call way, const char *remote, const char *local, bool inward,
                             struct error *err);
