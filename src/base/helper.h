/* Starting one of Cordon's own programs. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/wire.h"

/* Runs argv[0] from the running program's directory, with default signals and with `fds` as its
 * descriptors 3, 4 and so on. It gets no others, and if `detached` not our standard streams either.
 * Gives its pid, or -1. */
must_check pid_t helper_start(char *const *argv, const int *fds, size_t count, bool detached,
                              struct error *err);

/* A template is a helper that makes a process for each frame on the wire at this descriptor. That
 * is cheaper than executing a program each time, and its children share their pages. */
enum {
    TEMPLATE_FD = 3,
};

/* Starts it unless `wire` still leads to one. Start the wire as { .fd = -1 }. */
must_check bool helper_ensure_template(struct wire *wire, const char *name, bool *ret_fresh,
                                       struct error *err);
