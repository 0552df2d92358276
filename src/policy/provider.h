/* Providers as a policy knows them: a name, endpoints and the names of variables, never a secret.
 *
 * The compiler merges the authors' layers, whose `providers` then lists every name from files and
 * from --provider (the request's "providers"). It calls layer_add_provider for each of those, and
 * then layer_check_providers. In the effective policy, a provider's endpoints are the rule
 * "provider:NAME", each with {"credential_binding": {"provider": NAME}}, and
 *
 *     "providers": {NAME: {"variables": [...]}}
 */
#pragma once

#include "policy/layer.h"
#include "policy/schema.h"

#define PROVIDER_RULE_PREFIX "provider:"
#define PROVIDER_NODE_API "cordon" /* built in: it has no secret and no endpoint */

enum {
    PROVIDER_NAME_MAX_BYTES = 63,
};

/* Letters, digits, `-`, `_` and `.`, starting with a letter or digit. */
bool provider_name_is_valid(const char *name);
must_check bool provider_check_name(const char *key, const struct tree *value, struct error *err);

/* Adds one name to the `providers` of a layer. */
schema_reader provider_read_name;

struct provider_source {
    const char *name;
    const struct tree *endpoints, *binaries; /* in policy syntax; either may be NULL */
    const struct strv *hosts;                /* each HOST (port 443) or HOST:PORT; may be NULL */
    const struct strv *variables;            /* may be NULL */
};

/* Fills an empty layer, to be merged like any other, and freed even if this fails. Its endpoints
 * allow requests only where no author's do, and are otherwise a ceiling on where the
 * secret goes. */
must_check bool layer_add_provider(struct layer *layer, const struct provider_source *source,
                                   struct error *err);

/* Refuses merged layers that bind an endpoint to a provider which is not attached, or that sign
 * requests with none. */
must_check bool layer_check_providers(const struct layer *merged, struct error *err);
