/* The home that an agent keeps for a project: STATE/projects/PROJECT-HASH/AGENT[+VARIANT].
 *
 * All that is in it is the agent's own doing, and another sandbox may be changing it right now. So
 * nothing in it is read, no link in it is followed, and nothing with content is replaced. */
#pragma once

#include "base/dirs.h"
#include "driver/driver.h"

/* Makes and seeds the home of the policy's agent, and clears the way for what is to be mounted in
 * it. Gives its real path. */
must_check char *agent_home_prepare(const struct dirs *dirs, const struct site *site,
                                    struct error *err);

/* Makes the directory of the policy's login, and gives its real path. */
must_check char *agent_home_login_store(const struct dirs *dirs, const json_t *login,
                                        struct error *err);

/* For the receipt; NULL without a login. */
must_check json_t *agent_home_describe_login(const struct policy *policy);

/* Puts the agent's own arguments after the command's first word. */
void agent_home_add_arguments(const struct policy *policy, struct strv *argv);
