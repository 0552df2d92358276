/* The setting `extra_ca_certs`, from node.yaml or else from a caller's variables. */
#pragma once

#include "base/json.h"
#include "policy/schema.h"

/* A relative path starts at node.yaml, and ~ at `home`. */
must_check bool authorities_read(const struct tree *value, const char *home, json_t *settings,
                                 struct error *err);

/* Where node.yaml is silent, takes the files that variables such as SSL_CERT_FILE name. One that
 * cannot be used adds a notice and no trust. One that names the host's own bundle is added to
 * `env`, for the sandbox. */
void authorities_adopt(const json_t *host_env, json_t *settings, struct strv *env,
                       struct strv *notices);
