/* What node/box.c calls in the other files that implement node/box.h. */
#pragma once

#include "node/box.h"

/* box_sync.c. `said` is a SUPERVISOR_LOADED. This can condemn the box. */
void box_hear_loaded(struct box *box, const json_t *said);

/* box_waiters.c: for a SUPERVISOR_PORTS, and for the end. */
void box_hear_ports(struct box *box, struct cursor body);
void box_wake_waiters(struct box *box);
