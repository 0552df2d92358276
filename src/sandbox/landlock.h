/* Landlock (Documentation/userspace-api/landlock.rst). Distribution headers lag behind the kernels
 * that they run on, so the newer rights are spelt out here. */
#pragma once

#include <linux/landlock.h>
#include <stdint.h>

#include "base/scope.h"

#define LANDLOCK_TRUNCATE (1ULL << 14)     /* ABI 3 */
#define LANDLOCK_IOCTL_DEV (1ULL << 15)    /* ABI 5 */
#define LANDLOCK_RESOLVE_UNIX (1ULL << 16) /* ABI 9 */
#define LANDLOCK_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

enum {
    LANDLOCK_ABI_NEEDED = 2,
    LANDLOCK_ABI_TRUNCATE = 3,
    LANDLOCK_ABI_UNIX = 9,
};

/* The kernel's ABI, at most CORDON_LANDLOCK_ABI; or -1 and errno. */
int landlock_abi(void);

struct landlock {
    int fd;
    uint64_t handled;
};

/* All fail with errno. A new ruleset denies every file access that `abi` knows; `isolated` also
 * keeps signals and abstract sockets within the domain, where the kernel can. */
must_check bool landlock_begin(struct landlock *ret, int abi, bool isolated);
must_check bool landlock_allow(const struct landlock *rules, const char *path, uint64_t access);
must_check bool landlock_enforce(struct landlock *rules);
