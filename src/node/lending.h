/* A key that the caller lends to one run (see compiler/agent_model.c). It passes through the node
 * to the supervisor, which alone keeps it. Its holding in the recipe has
 *
 *     "lent": {"from": VARIABLE, "url_from": VARIABLE, "url": what that held, if it was set}
 *
 * `held` is the recipe's `providers`, and may be NULL. */
#pragma once

#include "base/json.h"

/* {PROVIDER: KEY}, from the `agent_env` of a request to launch or to start. */
must_check json_t *lending_collect(const json_t *held, const json_t *request, struct error *err);

/* Tells whoever starts the sandbox again which variables to bring. */
void lending_note(json_t *record, const json_t *held);
