/* For root, whose workloads are nobody in particular on the host. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

/* A user namespace for an id-mapped mount on which the workload stands in for that owner and group.
 * It stays ours. Fails with errno. */
must_check int idmap_for_owner(uint32_t owner, uint32_t group);
