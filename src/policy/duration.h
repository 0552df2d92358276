/* Lengths of time, as people write them. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

#define DURATION_MAX_MS (UINT64_C(365) * 24 * 60 * 60 * 1000)

/* Seconds alone, or numbers with the units d, h, m, s and ms: `90`, `1.5h`, `1h 30m`. False for
 * zero, and past DURATION_MAX_MS. */
must_check bool duration_parse(const char *text, uint64_t *ret_ms);
