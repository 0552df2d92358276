/* Whether a connection goes through the operator's proxy: a pure reading of the `upstream_proxy`
 * setting (see compiler/settings.h). */
#pragma once

#include "base/json.h"
#include "policy/host.h"

/* The proxy for that destination, or NULL to go direct. */
const json_t *upstream_proxy_find(const json_t *setting, const struct host *host, uint16_t port);
