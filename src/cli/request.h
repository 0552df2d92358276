/* The bodies of requests: what a sandbox takes from its caller (docs/api.md). */
#pragma once

#include "base/json.h"
#include "cli/args.h"

/* A launch request, without `stdio` and what request_add_process adds. */
must_check json_t *request_launch(const struct args *args, struct error *err);

/* Adds `env`, `passed_env`, `umask` and `rlimits`. `variables` are as --env takes them. If
 * `keep_values`, there is no `passed_env`, and those go into `env` too. */
must_check bool request_add_process(json_t *request, const struct strv *variables, bool keep_values,
                                    struct error *err);
