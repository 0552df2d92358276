/* What native sandboxes are using, from /proc. See struct driver. */
#pragma once

#include "base/json.h"

must_check json_t *usage_measure(const json_t *objects_list);
