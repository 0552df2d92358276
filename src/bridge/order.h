/* What an outpost is to build, as JSON. docs/driver-stream.md describes it. */
#pragma once

#include "bridge/bridge.h"

must_check json_t *order_to_json(const struct bridge_order *order);

/* Its member `layout`. Sources in the host's files are taken to lie beneath `files`. */
must_check struct layout *order_read_layout(const json_t *order, const char *files,
                                            struct error *err);
