/* GET /v1/audit: the newest events of many logs that pass a filter, a page at a time. */
#pragma once

#include "node/api.h"

must_check bool search_audit(const struct call *call, struct error *err);
