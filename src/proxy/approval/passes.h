/* Approvals that wait for their ask: that of a client which will retry, or of a command which a
 * hook has announced. Each is used once. `passes` is an array, empty at first. */
#pragma once

#include "proxy/approval/asks.h"

/* Takes over `answer`. The oldest make room. */
void passes_add(json_t *passes, const struct ask *ask, json_t *answer, int64_t lifetime_ms);

/* The index of one that fits, or else the array's size. */
size_t passes_find(json_t *passes, const struct ask *ask);

/* The answer of one that fits, or NULL. */
must_check json_t *passes_take(json_t *passes, const struct ask *ask);
