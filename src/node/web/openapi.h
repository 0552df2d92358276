/* GET /v1/openapi.json: docs/openapi.yaml, as JSON. */
#pragma once

#include "node/api.h"

extern const char openapi_yaml[];

must_check bool openapi_get(const struct call *call, struct error *err);
