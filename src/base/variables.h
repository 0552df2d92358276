/* The names of the caller's variables that a request takes. `cordon` reads them here, and other
 * clients at GET /v1/variables. Each list ends with NULL. */
#pragma once

#include <stdbool.h>

/* These enter the sandbox with each process, a later start included. */
extern const char *const terminal_variables[];

/* These enter it with the first start, and with an exec. A final `*` stands for any ending. */
extern const char *const process_variables[];

/* These only tell the node where toolchains are, and how this machine reaches the world. */
extern const char *const host_variables[];

/* And these where the registries are, for --allow npm and its like. */
extern const char *const registry_variables[];

/* Like API_TOKEN, and so hardly a secret. */
bool variable_looks_like_name(const char *word);
