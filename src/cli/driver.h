/* cordon driver ... */
#pragma once

#include "base/json.h"

/* Why an element of GET /v1/drivers that is not ready cannot launch. */
void driver_obstacle(const json_t *driver, struct error *ret);
