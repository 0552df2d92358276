/* GET /metrics, in Prometheus's text format 0.0.4. No label comes from a user or a workload. */
#pragma once

#include "node/api.h"

must_check bool metrics_get(const struct call *call, struct error *err);

/* The journal has got this entry. */
void metrics_count(const json_t *entry);

/* The node has done its part of this client's launch. */
void metrics_time_launch(const struct client *client);
