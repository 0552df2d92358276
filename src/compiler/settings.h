/* node.yaml, the operator's settings. */
#pragma once

#include "base/dirs.h"
#include "base/json.h"

/* Reads and checks the file, which may be absent. `home` is what ~ means in it; with NULL,
 * extra_ca_certs is passed over. Gives, with names and addresses in their normal form:
 *
 *     hosts           {NAME: [ADDRESS...]}
 *     extra_ca_certs  PEM; null if the file lists nothing that the host does not trust
 *     upstream_proxy  {http: PROXY, other: PROXY, no_proxy: [{name or range, port}],
 *                      checks_addresses}, where `http` is for port 80, and a PROXY is absent,
 *                      {host, port, credentials} or {error}
 *     opa             as in compiler/opa.h
 *     identity        as in compiler/identity_settings.h
 *     drivers         as in compiler/driver_settings.h
 *     approval_timeout_ms, image_min_age_ms
 *     notify_command  [WORD...]
 *     audit_budget    bytes
 *     listen          a port of loopback, for the API
 *     max_sandboxes   that run at once
 *
 * The credentials are a secret: settings go to a supervisor, and are neither stored nor shown. */
must_check json_t *settings_load(const struct dirs *dirs, const char *home, struct error *err);

/* Takes what the file left unsaid from a caller's variables. Appends those of them that mean the
 * same inside to `env`. */
void settings_adopt(json_t *settings, const json_t *host_env, struct strv *env,
                    struct strv *notices);
