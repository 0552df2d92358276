/* What a policy makes of one request, call, command or tool, by the functions that enforce it.
 * Nothing is looked up or connected to. docs/openapi.yaml has the question and the answer. */
#pragma once

#include "node/node.h"
#include "policy/policy.h"

must_check json_t *explain_question(const struct node *node, const struct policy *policy,
                                    const json_t *question, struct error *err);
