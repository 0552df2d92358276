/* What a hook asks the gate. docs/api.md describes the members. */
#pragma once

#include "base/json.h"

/* The request's own members, checked, under the names that they have in a subject. */
must_check json_t *gate_read_request(const json_t *request, struct error *err);
