/* All of this node's pods at once. Both are as in struct backend. */
#pragma once

#include "backend/backend.h"

bool survey_pods(struct conversation *talk, json_t *rows, struct error *err);
json_t *survey_usage(struct conversation *talk, const struct backend_place *place);
