#include "policy/inbound/operations.h"

#include "base/alloc.h"
#include "policy/a2a.h"
#include "policy/inbound/inbound.h"
#include "policy/schema.h"

enum {
    IMPLIED = 1 << 0, /* without a target */
    TARGETED = 1 << 1,
    HTTP = 1 << 2, /* no message, but a request of its own; the target is its path */
};

/* Revisions 2024-11-05 to 2026-07-28, and the extensions that the official SDKs have. */
static const struct method {
    struct cursor name;
    unsigned traits;
} methods[] = {
    { CURSOR_OF("tools/call"), TARGETED },
    { CURSOR_OF("initialize"), IMPLIED },
    { CURSOR_OF("notifications/initialized"), IMPLIED },
    { CURSOR_OF("server/discover"), IMPLIED },
    { CURSOR_OF("ping"), IMPLIED },
    { CURSOR_OF("notifications/cancelled"), IMPLIED },
    { CURSOR_OF("response"), IMPLIED },
    { CURSOR_OF("tools/list"), IMPLIED },
    { CURSOR_OF("prompts/list"), IMPLIED },
    { CURSOR_OF("resources/list"), IMPLIED },
    { CURSOR_OF("resources/templates/list"), IMPLIED },
    { CURSOR_OF("subscriptions/listen"), IMPLIED | TARGETED },
    { CURSOR_OF("prompts/get"), TARGETED },
    { CURSOR_OF("resources/read"), TARGETED },
    { CURSOR_OF("resources/subscribe"), TARGETED },
    { CURSOR_OF("resources/unsubscribe"), TARGETED },
    { CURSOR_OF("resources/directory/read") },
    { CURSOR_OF("completion/complete"), TARGETED },
    { CURSOR_OF("logging/setLevel") },
    { CURSOR_OF("tasks/list") },
    { CURSOR_OF("tasks/get"), TARGETED },
    { CURSOR_OF("tasks/result"), TARGETED },
    { CURSOR_OF("tasks/update"), TARGETED },
    { CURSOR_OF("tasks/cancel"), TARGETED },
    { CURSOR_OF("notifications/tasks/status"), TARGETED },
    { CURSOR_OF("notifications/progress") },
    { CURSOR_OF("events/poll") },
    { CURSOR_OF("events/stream") },
    { CURSOR_OF("events/subscribe") },
    { CURSOR_OF("events/unsubscribe") },
    { CURSOR_OF("skills/list") },
    { CURSOR_OF("skills/get") },
    { CURSOR_OF(MCP_ROOTS) },
    { CURSOR_OF(MCP_ROOTS_CHANGED) },
    { CURSOR_OF("GET"), HTTP | TARGETED },
    { CURSOR_OF("HEAD"), HTTP | TARGETED },
    { CURSOR_OF("OPTIONS"), HTTP | TARGETED },
    { CURSOR_OF("DELETE"), HTTP | TARGETED },
};

const char *operation_pattern_parse(const char *text, struct operation_pattern *ret)
{
    size_t len = strcspn(text, ":");
    scoped_free char *method = xstrndup(text, len);
    if (len == 0 || (text[len] && !text[len + 1]))
        return "has nothing on one side of its colon";
    if (text[len] && (text[len - 1] == ' ' || text[len + 1] == ' '))
        return "has a space beside its colon";
    ret->by_name = !pattern_has_wildcard(method);
    return pattern_add(&ret->method, method)
               ?: (text[len] ? pattern_add(&ret->target, text + len + 1) : NULL);
}

void operation_pattern_free(struct operation_pattern *pattern)
{
    pattern_free(&pattern->method);
    pattern_free(&pattern->target);
}

static bool matches_any(const struct pattern *pattern, unsigned traits)
{
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if ((methods[i].traits & traits) == traits && pattern_matches(pattern, methods[i].name, 0))
            return true;
    return false;
}

static bool unknown_method(const char *key, const struct tree *value, struct error *err)
{
    const char *names[ARRAY_LEN(methods) + 1] = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        names[i] = methods[i].name.data;
    scoped_free char *method = xstrndup(value->text, strcspn(value->text, ":"));
    scoped_free char *hint = NULL;
    size_t meant;
    if (schema_word(key, &(struct tree){ TREE_TEXT, value->at, method }, names, &meant, err))
        hint = xasprintf("did you mean `%s`?", names[meant]);
    else if (strchr(err->hint, '?'))
        hint = xstrdup(err->hint);
    else if (!strpbrk(value->text, "/:"))
        hint = xasprintf("for a tool, write `tools/call:%.200s`", method);
    else
        hint =
            xasprintf("if it is the server's own, write {operation: %.200s, custom: true}", method);
    return fail_at(err, &value->at, hint, "`%.200s` is not an MCP method", method);
}

bool operation_check(const char *key, const struct tree *value, enum protocol protocol, bool custom,
                     struct error *err)
{
    scoped(operation_pattern_free) struct operation_pattern pattern = { 0 };
    if (!schema_visible(key, value, err))
        return false;
    const char *why = operation_pattern_parse(value->text, &pattern);
    if (why)
        return fail_at(err, &value->at, "write METHOD or METHOD:TARGET",
                       "`%.200s` is not an operation: it %s", value->text, why);
    bool targeted = pattern.target.count > 0;
    if (pattern.by_name && matches_any(&pattern.method, HTTP))
        return true;
    if (protocol == PROTOCOL_A2A && !targeted)
        return custom || a2a_check_operation(key, value, err);
    if (protocol == PROTOCOL_MCP && !custom && !matches_any(&pattern.method, 0))
        return unknown_method(key, value, err);
    return !targeted || (protocol == PROTOCOL_MCP && matches_any(&pattern.method, TARGETED)) ||
           fail_at(err, &value->at, "leave out the colon and what follows it",
                   "`%.200s` names a target, and that operation takes none", value->text);
}

bool operation_is_implied(enum protocol protocol, const struct operation *operation)
{
    if (protocol == PROTOCOL_A2A)
        return operation->kind == OPERATION_CALL &&
               cursor_is(operation->name, a2a_operation_names[A2A_CARD]);
    if (operation->kind == OPERATION_TRANSPORT)
        return true;
    for (size_t i = 0; i < ARRAY_LEN(methods) && cursor_empty(&operation->target); i++)
        if (cursor_equal(operation->name, methods[i].name))
            return methods[i].traits & IMPLIED;
    return false;
}

bool operation_needs_name(enum protocol protocol, const struct operation *operation)
{
    return protocol == PROTOCOL_MCP &&
           (cursor_is(operation->name, MCP_ROOTS) || cursor_is(operation->name, MCP_ROOTS_CHANGED));
}
