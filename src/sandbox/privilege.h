/* Giving up privilege. These fail with errno. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

/* Who root's sandboxes, supervisors and bridges are on the host. systemd's UIDS-GIDS.md leaves this
 * range unused, so no account, container or file is likely to share them. */
enum {
    HOST_ID_WORKLOAD = 1879051277,
    HOST_ID_SUPERVISOR,
    HOST_ID_BRIDGE,
};

/* Becomes that user and group, with no other groups if `clear_groups`. */
must_check bool privilege_become(uint32_t user, uint32_t group, bool clear_groups);

/* Empties the bounding set, so that no program can bring a capability back. Needs CAP_SETPCAP. */
must_check bool privilege_drop_bounds(void);

/* Keeps only the capabilities in the mask, and sets no_new_privs. */
must_check bool privilege_keep_only(uint32_t capabilities);

/* Raises the soft limits to the hard ones. What starts a node does not get to limit its work. */
void privilege_raise_limits(void);
