/* About how much memory JSON takes once it is parsed, which can be a hundred times its text. */
#pragma once

#include "base/json.h"

/* The text need not be valid. */
size_t weigh_json_text(struct cursor text, unsigned *ret_depth);
size_t weigh_json(const json_t *value);
