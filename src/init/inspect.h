/* Files that a workload may write only if their content is harmless, such as Git's config.
 *
 * The workload never holds such a file open for writing. What it wrote elsewhere is read, judged
 * and copied into a new file, so nothing can change between the judging and the host's reading. */
#pragma once

#include "init/locate.h"

/* An open that needs inspection yields a memory file with this number, and the filter reports
 * close() of this number alone. So the real file is in place by the time that close() returns. */
enum {
    INSPECT_FD = 1023,
};

long inspect_rename(const struct call *call, const struct spot *from, const struct spot *to,
                    unsigned flags);
long inspect_open(const struct call *call, const struct spot *spot, int flags, mode_t mode);
long inspect_close(struct call *call);
