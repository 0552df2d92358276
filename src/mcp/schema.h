/* The tools as tools.json describes them to a client, and holding arguments to that. */
#pragma once

#include "base/json.h"

/* Text and not a table of pointers, which every start of `cordon` would have to relocate. */
extern const char schema_text[];

const json_t *schema_tools(void);
const json_t *schema_find(const json_t *name); /* NULL if there is no such tool */

/* Checks the arguments, and gives those that are absent or null their defaults. It knows the
 * keywords that tools.json uses. Only a text with a `contentMediaType` may hold a NUL. */
must_check bool schema_admit(const json_t *tool, json_t *arguments, struct error *err);
