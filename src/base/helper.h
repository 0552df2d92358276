/* Starting one of Cordon's own programs. */
#pragma once

#include "base/error.h"

/* Runs argv[0] from the running program's directory, with default signals and with `fds` as its
 * descriptors 3, 4 and so on. It gets no others, and if `detached` not our standard streams either.
 * Gives its pid, or -1. */
must_check pid_t helper_start(char *const *argv, const int *fds, size_t count, bool detached,
                              struct error *err);
