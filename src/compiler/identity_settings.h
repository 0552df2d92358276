/* The `identity` section of node.yaml. */
#pragma once

#include "base/json.h"
#include "policy/tree.h"

/* Gives the section with nothing left out. `value` may be NULL. Reads no bundle.
 *
 *     prefix     of sandboxes' IDs, ending in a slash
 *     names      [DNS name or address], for a listener's certificate
 *     lifetimes  {authority, sandbox, client, token}, in seconds
 *     federate   {TRUST_DOMAIN: absolute path} */
must_check json_t *identity_settings_read(const struct tree *value, struct error *err);
