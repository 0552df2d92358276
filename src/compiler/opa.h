/* `opa` in node.yaml. */
#pragma once

#include "base/json.h"
#include "policy/tree.h"

/* Sets `key` in the settings to {decision, timeout_ms}, with {socket} or {address, port}. */
must_check bool opa_read(const char *key, const struct tree *value, json_t *settings,
                         struct error *err);
