/* Resources that their scope releases, and the visible acts that take them out of it. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))

#define must_check __attribute__((warn_unused_result))
#define printf_like(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define scoped(release) __attribute__((cleanup(release)))

#define scoped_fd scoped(close_fd)
#define scoped_free scoped(free_ptr)

/* Leaves errno alone, so that a function can fail and release in either order. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
    *fd = -1;
}

static inline void free_ptr(void *address)
{
    free(*(void **)address);
}

static inline int move_fd(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

#define move_ptr(address)                                                                          \
    ({                                                                                             \
        __typeof__(*(address)) moved_ = *(address);                                                \
        *(address) = NULL;                                                                         \
        moved_;                                                                                    \
    })
