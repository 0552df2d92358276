/* A glance at Git's index (gitformat-index(5)). */
#pragma once

#include "base/strv.h"

/* Whether one of `git_dirs` may track `relative`, or something beneath it. It errs towards yes. */
bool gitindex_may_track(const struct strv *git_dirs, const char *relative);
