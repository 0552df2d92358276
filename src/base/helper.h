/* Starting one of Cordon's own programs. */
#pragma once

#include "base/error.h"

/* Runs argv[0] from the running program's directory, with `fds` as its descriptors 3, 4 and so on
 * and with default signals. They stay the caller's too. Nobody waits for it. */
must_check bool helper_start(char *const *argv, const int *fds, size_t count, struct error *err);
