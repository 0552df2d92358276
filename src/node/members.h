/* What the body of each request may have. A member that the node passed over could be a restriction
 * with a slip in its name. tests/interop/test_openapi.py holds these against docs/openapi.yaml. */
#pragma once

#include "base/json.h"

must_check bool members_check(const char *path, const json_t *request, struct error *err);
