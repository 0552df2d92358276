/* What native sandboxes are using, from /proc. See struct driver. Without a memory limit, memory is
 * the sum of resident sizes, which counts shared pages in each process and leaves out /tmp. */
#pragma once

#include "base/json.h"

must_check json_t *usage_measure(const json_t *objects_list);

/* The same from another pid namespace's /proc, in whose terms the objects name their inits. */
must_check json_t *usage_measure_in(const char *proc, const json_t *objects_list);
