/* What the rest of a supervisor can have done inside the wall. */
#pragma once

#include "supervisor/supervisor.h"

/* Stops every process of the workload, or resumes those that this stopped. `done`, which may be
 * NULL, is called from the loop once it is so; never if a later call or the sandbox's end comes
 * first. Nothing can be started in a frozen sandbox, and only SIGKILL reaches it: stop it with no
 * grace. */
void inside_freeze(struct supervisor *sup, bool frozen, void (*done)(struct supervisor *sup));

/* {"cpu_user_ms", "cpu_system_ms", "peak_memory_bytes"}, borrowed, from when the workload has
 * ended. NULL before that, and if init was lost. The peak is that of the largest process. */
json_t *inside_usage(const struct supervisor *sup);

/* "memory" or "pids", if that usage says that the limit was hit; else NULL. */
const char *inside_limit_hit(const struct supervisor *sup);
