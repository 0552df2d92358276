/* The outpost's porter (bridge/porter.h), which keeps the copy of the project. */
#pragma once

#include "bridge/porter.h"

/* A whole life: it unpacks, waits, sends the changes back, and removes the copy once the outpost
 * has gone. The cargo that is not carried is -1. */
void copy_keep(struct wire *outpost, int cargo[CARGO_COUNT]);
