/* The JSON Canonicalization Scheme (RFC 8785), for documents whose numbers are integers that a
 * double holds exactly. */
#pragma once

#include "base/json.h"

void canonical_write(struct buf *out, const json_t *value);

/* Sorts an array by the canonical text of its items, and drops repeats. */
void canonical_sort(json_t *array);
