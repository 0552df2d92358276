/* The bodies of requests: what a sandbox takes from its caller (docs/openapi.yaml). */
#pragma once

#include "base/json.h"
#include "cli/args.h"

/* A launch request, without `stdio` and what request_add_process adds. */
must_check json_t *request_launch(const struct args *args, struct error *err);

/* The same for `run`, which may put questions to the person first. */
must_check json_t *request_launch_asking(const struct args *args, struct error *err);

/* Its `host_env` alone. */
must_check json_t *request_host_env(void);

enum request_kind {
    REQUEST_RUN,
    REQUEST_EXEC,  /* nothing is stored, so passed variables go into `env` too */
    REQUEST_START, /* only the terminal is new: our PATH or TZ must not undo an earlier --env */
};

/* Adds `env`, `passed_env` and `umask`. `variables` are as --env takes them. */
must_check bool request_add_process(json_t *request, const struct strv *variables,
                                    enum request_kind kind, struct error *err);
