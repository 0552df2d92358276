/* `drivers` in node.yaml. */
#pragma once

#include "base/json.h"
#include "policy/tree.h"

/* {NAME: {command?: [WORD...], provider?, options?, env?: {NAME: VALUE}}} */
must_check json_t *driver_settings_read(const struct tree *value, struct error *err);
