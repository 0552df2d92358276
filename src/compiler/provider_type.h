/* A provider's type: a file in CONFIG/providers, or else one that is built in. docs/providers.md
 * gives the keys.
 *
 * The type's path and rules are a ceiling on where the secret goes. They also bind each message on
 * a WebSocket whose upgrade could carry the placeholder. */
#pragma once

#include "base/json.h"
#include "policy/layer.h"

#define GENERIC_TYPE "generic"

enum {
    PROVIDER_MAX_SECRETS = 8,
    PROVIDER_MAX_VARIABLES = 32, /* of one secret */
    PROVIDER_MAX_HOSTS = 64,
    PROVIDER_MAX_TYPE_BYTES = 256 << 10,
};

/* Zero-initialized is empty. The trees and strings are parts of `root`, and may be NULL. */
struct provider_type {
    char *file;
    struct tree *root;
    const struct tree *endpoints, *binaries, *host_options, *url_variables;
    const char *git_host, *git_username;
    json_t *secrets; /* [{variables, optional}] */
};

#define scoped_provider_type scoped(provider_type_free)

/* Sets the `type` of `provider` (node/providers.h), and for a user's file `type_file` and
 * `type_text`. The text is kept so that no later change to the file can send the
 * secret elsewhere. */
must_check bool provider_type_choose(json_t *provider, const char *config_dir, const char *name,
                                     struct error *err);

/* Both fill an empty type, which must be freed even if they fail. */
must_check bool provider_type_load(struct provider_type *type, const json_t *provider,
                                   struct error *err);
must_check bool provider_type_read(struct provider_type *type, const char *file, struct cursor text,
                                   struct error *err);
void provider_type_free(struct provider_type *type);

/* Fills an empty layer with the endpoints of `provider`: the type's, or its `hosts` with
 * the type's restrictions and the path of its `url`. */
must_check bool provider_type_layer(const struct provider_type *type, const json_t *provider,
                                    const struct strv *variables, struct layer *layer,
                                    struct error *err);

bool variable_name_is_valid(const char *name);
must_check bool variable_check_name(const char *key, const struct tree *value, struct error *err);
