/* The registry that a package manager uses when nothing is set, as the installed one has it. Each
 * reads only files that no workload of the project can have written, and adds nothing if it finds
 * no such tool. */
#pragma once

#include "compiler/preset.h"

/* "index" is a URL without its /simple, and "files" a host. */
void defaults_of_pip(struct preset *preset, json_t *defaults);

/* "index" is a URL. */
void defaults_of_cargo(struct preset *preset, json_t *defaults);

/* "GOPROXY" and "GOSUMDB". */
void defaults_of_go(struct preset *preset, json_t *defaults);
