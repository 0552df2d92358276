#include "driver/tmpfs.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"

enum {
    BYTES_PER_INODE = 8 << 10,
    MIN_INODES = 256,
};

/* The kernel's own bound (tmpfs(5)), which ours never lifts. */
static uint64_t half_of_memory(void)
{
    static uint64_t bytes;
    bytes = bytes ?: (uint64_t)sysconf(_SC_PHYS_PAGES) / 2 * (uint64_t)getpagesize();
    return bytes;
}

/* Init makes the workload's inodes, so its cgroup is not charged for them. Their number follows the
 * memory limit for that reason. */
char *tmpfs_options(const char *mode, const uint64_t limits[LIMIT_COUNT])
{
    uint64_t size = MIN(limits_in_force(LIMIT_TMP, limits[LIMIT_TMP]), half_of_memory());
    uint64_t inodes =
        MIN(size, limits_in_force(LIMIT_MEMORY, limits[LIMIT_MEMORY])) / BYTES_PER_INODE;
    return xasprintf("mode=%s,size=%" PRIu64 ",nr_inodes=%" PRIu64, mode, size,
                     MAX(inodes, MIN_INODES));
}
