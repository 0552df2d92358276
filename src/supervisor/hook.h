/* Whether an agent's hook is in force. Settings that its organization delivers can displace it, and
 * only the agent sees those, so this goes by what the agent does. docs/agents.md has the cases. */
#pragma once

#include "base/json.h"

struct supervisor;

/* `owner` is the supervisor. */
void hook_on_call(void *owner, bool standby);

/* For a refused change. True if it is to the agent's cache, and has been recorded: the agent tries
 * that at each start, so it is nothing for the summary of refusals. */
bool hook_on_refusal(struct supervisor *sup, const char *path);

/* At the end: what the person should be told, or NULL. */
must_check json_t *hook_conclude(struct supervisor *sup);
