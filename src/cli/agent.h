/* What a launch request needs besides when it runs an agent. */
#pragma once

#include "base/json.h"
#include "cli/args.h"

/* Adds the caller's key and gateway as `agent_env`, and to `allow` the presets that were accepted
 * for this project. With `offer`, proposes those that have no answer yet. For any other command it
 * costs one look at the config directory. */
must_check bool agent_prepare(json_t *request, const struct args *args, bool offer,
                              struct error *err);

/* Sets `agent_env` to those of the listed variables that we have. */
void agent_lend_variables(json_t *request, const json_t *names);
