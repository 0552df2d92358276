/* What an outpost is to build, as JSON. docs/driver-stream.md describes it. */
#pragma once

#include "bridge/bridge.h"

must_check json_t *order_to_json(const struct bridge_order *order);

const char *order_project(const struct bridge_order *order);

/* Fails unless it has the order's digest. */
must_check struct policy *order_read_policy(const json_t *order, struct error *err);

/* Lays the member `site` out against this machine, which keeps the project at `copy`. */
must_check struct layout *order_lay_out(const json_t *order, struct policy *policy,
                                        const char *copy, struct error *err);

/* The member `layout`. Sources in the host's files are taken to lie beneath `files`. */
must_check struct layout *order_read_layout(const json_t *order, const char *files,
                                            struct error *err);
