/* One endpoint of a network rule, from what an author wrote to its effective form. */
#pragma once

#include "base/json.h"
#include "policy/schema.h"

/* Both append to a JSON array. */
schema_reader endpoint_read;
must_check bool endpoint_read_flag(const char *flag, json_t *list, struct error *err);
