/* What a policy makes of one request, by the functions that the proxy calls. Nothing is looked up
 * or connected to. docs/api.md describes the question and the answer. */
#pragma once

#include "policy/policy.h"

must_check json_t *explain_request(const struct policy *policy, const json_t *question,
                                   struct error *err);
