#pragma once

#include "base/json.h"

/* "expires in 9m", or "expired". */
void approvals_add_time_left(struct buf *out, const json_t *expires);
