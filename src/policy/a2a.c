#include "policy/a2a.h"

#include <strings.h>

#include "base/alloc.h"
#include "policy/pattern.h"
#include "policy/schema.h"

const char *const a2a_operation_names[] = {
    [A2A_SEND] = "SendMessage",
    [A2A_STREAM] = "SendStreamingMessage",
    [A2A_GET_TASK] = "GetTask",
    [A2A_LIST_TASKS] = "ListTasks",
    [A2A_CANCEL] = "CancelTask",
    [A2A_SUBSCRIBE] = "SubscribeToTask",
    [A2A_CREATE_PUSH] = "CreateTaskPushNotificationConfig",
    [A2A_GET_PUSH] = "GetTaskPushNotificationConfig",
    [A2A_LIST_PUSH] = "ListTaskPushNotificationConfigs",
    [A2A_DELETE_PUSH] = "DeleteTaskPushNotificationConfig",
    [A2A_EXTENDED_CARD] = "GetExtendedAgentCard",
    [A2A_CARD] = "GetAgentCard",
    [A2A_UNKNOWN] = NULL,
};

static const struct {
    struct cursor method;
    enum a2a_operation operation;
} aliases[] = {
    /* 0.2 and 0.3 */
    { CURSOR_OF("message/send"), A2A_SEND },
    { CURSOR_OF("message/stream"), A2A_STREAM },
    { CURSOR_OF("tasks/get"), A2A_GET_TASK },
    { CURSOR_OF("tasks/list"), A2A_LIST_TASKS },
    { CURSOR_OF("tasks/cancel"), A2A_CANCEL },
    { CURSOR_OF("tasks/resubscribe"), A2A_SUBSCRIBE },
    { CURSOR_OF("tasks/pushNotificationConfig/set"), A2A_CREATE_PUSH },
    { CURSOR_OF("tasks/pushNotificationConfig/get"), A2A_GET_PUSH },
    { CURSOR_OF("tasks/pushNotificationConfig/list"), A2A_LIST_PUSH },
    { CURSOR_OF("tasks/pushNotificationConfig/delete"), A2A_DELETE_PUSH },
    { CURSOR_OF("agent/getAuthenticatedExtendedCard"), A2A_EXTENDED_CARD },
    /* 0.1 */
    { CURSOR_OF("tasks/send"), A2A_SEND },
    { CURSOR_OF("tasks/sendSubscribe"), A2A_STREAM },
    { CURSOR_OF("tasks/pushNotification/set"), A2A_CREATE_PUSH },
    { CURSOR_OF("tasks/pushNotification/get"), A2A_GET_PUSH },
};

enum a2a_operation a2a_find_method(struct cursor method)
{
    for (enum a2a_operation operation = 0; operation < A2A_CARD; operation++)
        if (cursor_is(method, a2a_operation_names[operation]))
            return operation;
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++)
        if (cursor_equal(method, aliases[i].method))
            return aliases[i].operation;
    return A2A_UNKNOWN;
}

static bool resembles(struct cursor method, const char *name)
{
    return cursor_equal_folded(method, cursor_of(name));
}

bool a2a_resembles_method(struct cursor method)
{
    bool found = false;
    for (const char *const *name = a2a_operation_names; *name; name++)
        found |= resembles(method, *name);
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++)
        found |= resembles(method, aliases[i].method.data);
    return found;
}

static bool matches_any(const char *glob)
{
    scoped(pattern_free) struct pattern pattern = { 0 };
    if (pattern_add(&pattern, glob))
        return false;
    for (const char *const *name = a2a_operation_names; *name; name++)
        if (pattern_matches(&pattern, cursor_of(*name), 0))
            return true;
    return false;
}

bool a2a_check_operation(const char *key, const struct tree *value, struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    if (matches_any(value->text))
        return true;
    size_t meant = a2a_find_method(cursor_of(value->text));
    if (meant == A2A_UNKNOWN && !schema_word(key, value, a2a_operation_names, &meant, err))
        return false;
    scoped_free char *hint =
        xasprintf("write `%s`, which covers every version and binding", a2a_operation_names[meant]);
    return fail_at(err, &value->at, hint, "`%.200s` is not the name of an A2A 1.0 operation",
                   value->text);
}
