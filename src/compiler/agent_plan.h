/* What a client must know of an agent before it asks for a launch. */
#pragma once

#include "base/dirs.h"
#include "base/json.h"

/* For a launch request: {} if it has no agent, and else
 *
 *     name       the agent's
 *     variables  those of the caller's that the launch wants in `agent_env`
 *     home       the agent's home, relative to the state directory
 *     presets    the package presets that the project seems to need
 *     offer      whether this is a run for which to offer them */
must_check json_t *agent_plan(const json_t *request, const struct dirs *dirs, struct error *err);
