/* node.yaml, the operator's settings. */
#pragma once

#include "base/dirs.h"
#include "base/json.h"

/* Reads and checks the file, which may be absent. Gives {"hosts": {NAME: [ADDRESS...]}}, with
 * names and addresses in their normal form. */
must_check json_t *settings_load(const struct dirs *dirs, struct error *err);
