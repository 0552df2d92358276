/* The layers that the review profile's writes go to: a directory in the sandbox's store for each
 * writable grant.
 *
 *     upper/, work/   overlayfs's, mounted with `userxattr`
 *     base            what the grant held when the layer was made
 *
 * `base` is a run of NUL-terminated strings: OVERLAY_FORMAT, the grant's path, the time in
 * nanoseconds, and then a relative path and an inode number for each entry. The number is "0" for
 * all but directories. */
#pragma once

#include "base/error.h"

#define OVERLAY_FORMAT "cordon layer 1"
#define OVERLAY_BASE "base"
#define OVERLAY_UPPER "upper"

enum {
    OVERLAY_MAX_DEPTH = 256, /* directories, one within another */
};

/* The layer of the host's directory `grant`, which is made if `store` has none yet. */
must_check char *overlay_layer(const char *store, const char *grant, struct error *err);

/* Always false: the error for a grant whose writes cannot be kept aside. */
must_check bool overlay_refuse(const char *grant, const char *why, struct error *err);
