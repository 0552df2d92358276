/* The cgroups that hold a workload to its limits: one on v2, and one for each hierarchy on v1. Init
 * stays outside them, so that no limit can stop it from reporting and cleaning up. */
#pragma once

#include "base/wire.h"
#include "policy/limits.h"

bool cgroups_needed(const uint64_t limits[LIMIT_COUNT]);

/* Makes them, names them in `objects` (see driver/objects.h), and queues INIT_CGROUP and
 * INIT_COUNTER. `ret_views` gets a pair for each: where the workload is to see it, and the group.
 * Even if this fails, some may be left for cgroups_remove. */
must_check bool cgroups_make(const uint64_t limits[LIMIT_COUNT], json_t *objects, struct wire *init,
                             struct strv *ret_views, struct error *err);

/* Removes those that are empty, and gives the number of the others. */
long cgroups_remove(const json_t *objects);

/* What is charged against the memory limit, without cached files that could go. -1 without one. */
json_int_t cgroups_memory(const json_t *objects);
