/* The operations of A2A, which a policy names as version 1.0 does. */
#pragma once

#include "base/cursor.h"
#include "policy/tree.h"

enum a2a_operation {
    A2A_SEND,
    A2A_STREAM,
    A2A_GET_TASK,
    A2A_LIST_TASKS,
    A2A_CANCEL,
    A2A_SUBSCRIBE,
    A2A_CREATE_PUSH,
    A2A_GET_PUSH,
    A2A_LIST_PUSH,
    A2A_DELETE_PUSH,
    A2A_EXTENDED_CARD,
    A2A_CARD, /* GetAgentCard, the public card: a name of Cordon's, and no method */
    A2A_UNKNOWN,
};

/* In that order, ending with NULL. */
extern const char *const a2a_operation_names[];

/* What a JSON-RPC method of any version does. */
enum a2a_operation a2a_find_method(struct cursor method);

/* Whether it is the name of any operation or method, if case is ignored. */
bool a2a_resembles_method(struct cursor method);

/* Whether `value` is text that names an operation, or a glob (policy/pattern.h) that matches one.
 * If not, the error suggests the name, also for another version's. */
must_check bool a2a_check_operation(const char *key, const struct tree *value, struct error *err);
