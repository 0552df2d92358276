/* Making room for a mount beneath a read-only directory that lacks the name, such as the host's
 * /etc. An overlay would do, but the kernel refuses one to a user where the host has mounts beneath
 * the directory, as every container has in /etc. So the directory is covered with a tmpfs in which
 * each of its entries is mounted again. What the host adds to it later is not seen. */
#pragma once

#include "base/scope.h"

/* Covers the deepest directory of `path` that exists. Gives the new mount, which is writable until
 * graft_seal. Both fail with errno. */
must_check int graft_begin(const char *path);
must_check bool graft_seal(int graft);
