/* The next effective policy of a sandbox that exists. */
#pragma once

#include "compiler/compile.h"

/* `inputs` is compiled.inputs of the revision in force, and `current` its bytes. `change` is one
 * of:
 *
 *     {"policies": [{"file", "text"}], "relaunch"?, "advert"?}
 *
 * They replace the project layer, and the workspace's and the agent's files are read again. A
 * change to what is fixed at creation is relaunch_required, unless "relaunch" is true. Providers
 * that stay keep their placeholders. `env` is to be laid over the sandbox's; `gitconfig` counts
 * only for a relaunch; `home_files` is NULL. The driver is taken to say what it said at first,
 * unless there is an "advert".
 *
 *     {"grant": {"kind": "network" | "command" | "tool", "subject"}}
 *
 * The subject is {"host", "port"?}, {"program", "argv", "workdir"} or {"tool"}; no port is 80 and
 * 443. It reads no file, and fills only `bytes`, `policy`, `inputs` and `changes`. It is
 * rule_denied against a deny, and rule_locked beyond a ceiling. For a grant, `inputs` may
 * be NULL. */
must_check bool compile_revision(const json_t *inputs, struct cursor current, const json_t *change,
                                 const struct dirs *dirs, const json_t *providers,
                                 struct compiled *ret, struct error *err);

/* Adds a grant to `rules` in the project's cordon.yaml, and changes no other byte of it. The file
 * is trusted afterwards if it was before, or was not there. Refuses whatever would not answer the
 * ask next time: rule_locked, rule_denied, policy_untrusted or save_refused. */
must_check bool project_save_grant(const struct dirs *dirs, const json_t *inputs,
                                   const json_t *grant, struct error *err);
