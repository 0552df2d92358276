/* `cordon driver admit`: the escape suite, on a driver. */
#pragma once

#include "node/api.h"

/* Answers with a line for each probe, and one for the verdict. If the client leaves, so does the
 * suite, and nothing is recorded. */
must_check bool trial_begin(const struct call *call, struct error *err);
