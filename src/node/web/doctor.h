/* GET /v1/doctor, by running `cordon doctor`. */
#pragma once

#include "node/api.h"

must_check bool doctor_get(const struct call *call, struct error *err);
