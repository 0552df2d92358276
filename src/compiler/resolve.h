/* realpath(3) for paths that need not exist, which also says by what links it came. */
#pragma once

#include <sys/stat.h>

#include "base/strv.h"

/* Spares a look at directories that were just seen. Zero-initialized knows none. */
struct resolver {
    const char *known[2]; /* real directories, borrowed */
    struct buf last;
};

struct trail {
    char *real; /* clean, and without links unless `st` says that it is one, which leads nowhere */
    struct stat st;             /* st_mode is 0 if nothing is there, or we may not look */
    struct strv links, targets; /* pairs of real paths: each link on the way, and where it ends */
    const char *leaf;           /* the one of `links` that the path itself named, if any */
};

#define scoped_trail scoped(trail_free)

/* Follows `name` from the absolute `dir`. What lies in /proc and /dev is taken as written, since
 * a link there would say something about the node and not about its caller. */
must_check struct trail resolve(struct resolver *resolver, const char *dir, const char *name);
void trail_free(struct trail *trail);
