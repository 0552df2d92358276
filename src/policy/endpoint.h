/* One endpoint of a network rule, from what an author wrote to its effective form. */
#pragma once

#include "base/json.h"
#include "policy/schema.h"

/* Both append to a JSON array. A flag without a port means 443, and 80 if `plain_too`. */
schema_reader endpoint_read;
must_check bool endpoint_read_flag(const char *option, const char *flag, bool plain_too,
                                   json_t *list, struct error *err);

/* Makes it a provider's. `written` is what it was read from, or NULL for a flag. */
must_check bool endpoint_bind(json_t *endpoint, const struct tree *written, const char *provider,
                              struct error *err);

/* An endpoint with the deny rules that this one enforces and nothing that allows, or NULL. */
must_check json_t *endpoint_denials(const json_t *endpoint);
