/* The setting `upstream_proxy`, from node.yaml or else from a caller's variables. No message here
 * repeats any part of a URL, which may hold a password. */
#pragma once

#include "base/json.h"
#include "policy/schema.h"

/* Its target is the settings. */
schema_reader upstream_read;

/* Does nothing where node.yaml has spoken. A variable that cannot be used fails each connection
 * that it would have carried, and no launch. */
void upstream_adopt(json_t *settings, const json_t *host_env);
