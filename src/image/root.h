/* Paths in an image's files, from outside. A link is followed as it would be with them as the root,
 * so none leads to the host's. */
#pragma once

#include "base/scope.h"

/* Fails with errno. */
must_check int image_open(int root, const char *path, int flags);

/* The path without links, as a sandbox sees it; or NULL if nothing is there. `root` is real. */
must_check char *image_resolve(const char *root, const char *path);
