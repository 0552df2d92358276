/* A driver launches nothing until the escape suite has passed on it, as it now is. The result is
 * STATE/drivers/NAME/admission.json:
 *
 *     {version: 1, time, passed, contained, escaped, skipped, errors, program_digest, identity}
 *
 * `identity` is what it holds for. */
#pragma once

#include "base/json.h"
#include "node/node.h"

/* {command, options, env, digests}, the last being those of roster_add_programs. */
must_check json_t *admission_identity(const json_t *driver, struct error *err);

/* Of the last of those files, which for a script is not its interpreter. */
const char *admission_program_digest(const json_t *identity);

/* NULL if there is none, or it is damaged or of a later format. */
must_check json_t *admission_load(const struct node *node, const char *name);

/* Completes `result`, which has `passed` and the counts, and stores it. */
must_check bool admission_store(const struct node *node, const char *name, const json_t *identity,
                                json_t *result, struct error *err);

/* "ready", "not_admitted" or "changed". Either may be NULL. */
const char *admission_state(const json_t *result, const json_t *identity);

/* For a launch receipt: {program_digest, admitted}. NULL if the driver may not launch. */
must_check json_t *admission_check(const struct node *node, const char *name, struct error *err);
