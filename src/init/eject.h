/* Ending a process whose execve(2) has succeeded as if that had failed. */
#pragma once

#include "init/call.h"

/* For a tracee at its exec stop. When it goes on, it writes `line` to its standard error and exits
 * with 126, and runs nothing of its program. If that cannot be arranged, it is killed. */
void eject(const struct call *call, const char *line);
