/* What each program that `binaries` names was, when it first connected. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

enum {
    PINS_MAX = 4096,
};

/* Hashing holds up the supervisor, so a workload must not be able to ask for it without end. */
#define PINS_MAX_HASHED (4ULL << 30)

/* Zero-initialized is empty. They last as long as the process. */
struct pins {
    void *tree;
    size_t count;
    uint64_t hashed; /* bytes */
};

enum pin_check {
    PIN_SAME, /* or seen for the first time */
    PIN_CHANGED,
    PIN_TOO_MANY,
};

/* `fd` is the file that runs as `path`. One that cannot be hashed, being O_PATH or past the limit,
 * is the same only while its inode is untouched. */
must_check enum pin_check pins_check(struct pins *pins, const char *path, int fd);
