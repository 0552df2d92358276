/* The paths of A2A's HTTP+JSON binding. Before a route come the interface's own path, `/v1` or a
 * tenant, which are not known here, so a route is told by how the path ends.
 *
 * Routers ignore case and a final slash, decode before or after they match, and let a tenant be
 * called `tasks`. So the words of the routes are reserved: a path that has one, in any case,
 * anywhere but in its place in an exact route, is refused. No path then has two readings. */
#include "protocol/a2a.h"

#define CONFIGS "/tasks/*/pushNotificationConfigs"

/* The first `*` is the task. */
static const struct route_row {
    const char *method;
    struct cursor ending;
    enum a2a_operation operation;
} routes[] = {
    { "POST", CURSOR_OF("/message:send"), A2A_SEND },
    { "POST", CURSOR_OF("/message:stream"), A2A_STREAM },
    { "POST", CURSOR_OF("/tasks/*:cancel"), A2A_CANCEL },
    { "POST", CURSOR_OF("/tasks/*:subscribe"), A2A_SUBSCRIBE },
    { "POST", CURSOR_OF(CONFIGS), A2A_CREATE_PUSH },
    { "GET", CURSOR_OF("/tasks"), A2A_LIST_TASKS },
    { "GET", CURSOR_OF("/tasks/*"), A2A_GET_TASK },
    { "GET", CURSOR_OF("/tasks/*:subscribe"), A2A_SUBSCRIBE },
    { "GET", CURSOR_OF(CONFIGS), A2A_LIST_PUSH },
    { "GET", CURSOR_OF(CONFIGS "/*"), A2A_GET_PUSH },
    { "DELETE", CURSOR_OF(CONFIGS "/*"), A2A_DELETE_PUSH },
    { "GET", CURSOR_OF("/extendedAgentCard"), A2A_EXTENDED_CARD },
    { "GET", CURSOR_OF("/v1/card"), A2A_EXTENDED_CARD },
    { "GET", CURSOR_OF("/agent/authenticatedExtendedCard"), A2A_EXTENDED_CARD },
    { "GET", CURSOR_OF("/.well-known/agent-card.json"), A2A_CARD },
    { "GET", CURSOR_OF("/.well-known/agent.json"), A2A_CARD },
};

static const char *const reserved[] = {
    "message",
    "tasks",
    "pushNotificationConfigs",
    "extendedAgentCard",
    "card",
    "agent.json",
    "agent-card",
    "lf.a2a.v1.A2AService",
    "authenticatedExtendedCard",
    "a2a.v1.A2AService",
};

/* Frameworks also take a word with a format's suffix, such as `.json`. */
static bool is_reserved(struct cursor segment)
{
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++) {
        struct cursor rest = segment, start;
        if (cursor_slice(&rest, strlen(reserved[i]), &start) && http_text_is(start, reserved[i]) &&
            (cursor_empty(&rest) || rest.data[0] == '.'))
            return true;
    }
    return false;
}

static bool has(struct cursor text, char byte)
{
    return text.len > 0 && memchr(text.data, byte, text.len);
}

/* Takes what follows the last slash off `path`, which keeps that slash. */
static struct cursor take_last(struct cursor *path)
{
    size_t len = 0;
    while (len < path->len && path->data[path->len - len - 1] != '/')
        len++;
    path->len -= len;
    return (struct cursor){ path->data + path->len, len };
}

/* Whether no part of it could be a part of a route. */
static bool is_neutral(struct cursor path)
{
    if (has(path, ':'))
        return false;
    while (!is_reserved(take_last(&path)))
        if (path.len-- == 0)
            return true;
    return false;
}

static bool ends_as(struct cursor path, struct cursor ending, struct cursor *ret_task)
{
    *ret_task = (struct cursor){ 0 };
    while (ending.len > 0) {
        char wanted = ending.data[--ending.len];
        if (wanted == '*') {
            *ret_task = take_last(&path);
            if (cursor_empty(ret_task) || !is_neutral(*ret_task))
                return false;
        } else if (path.len == 0 || path.data[--path.len] != wanted) {
            return false;
        }
    }
    return is_neutral(path);
}

static struct a2a_call find_route(struct cursor method, struct cursor path)
{
    struct cursor task;
    if (cursor_is(method, "HEAD")) /* runs the handler of GET */
        method = (struct cursor)CURSOR_OF("GET");
    for (const struct route_row *row = routes; row < routes + ARRAY_LEN(routes); row++)
        if (cursor_is(method, row->method) && ends_as(path, row->ending, &task))
            return (struct a2a_call){ row->operation, task };
    return (struct a2a_call){ A2A_UNKNOWN };
}

static bool is_card(enum a2a_operation operation)
{
    return operation == A2A_CARD || operation == A2A_EXTENDED_CARD;
}

bool a2a_route_ends_in_card(struct cursor path)
{
    for (const struct route_row *row = routes; row < routes + ARRAY_LEN(routes); row++) {
        struct cursor end = path;
        if (is_card(row->operation) && cursor_skip(&end, path.len - row->ending.len) &&
            cursor_equal(end, row->ending))
            return true;
    }
    return false;
}

bool a2a_route_takes_post(struct cursor path)
{
    struct cursor last = take_last(&path);
    if (cursor_empty(&last) && path.len-- > 0)
        last = take_last(&path);
    return has(last, ':') || http_text_is(last, "pushNotificationConfigs");
}

/* Takes the service's path off the front. False if the request is not at or beneath it. */
static bool enter(struct cursor *path, const char *service)
{
    struct cursor rest = *path, start, own = cursor_of(service);
    if (own.len > 0 && service[own.len - 1] == '/')
        own.len--;
    if (!cursor_slice(&rest, own.len, &start) || !cursor_equal(start, own) ||
        (rest.len > 0 && rest.data[0] != '/'))
        return false;
    *path = rest;
    return true;
}

static bool refuse_path(const struct reading *reading, const char *why)
{
    reading_ambiguous(reading, why);
    return fail_hint(reading->err,
                     "Spell the route as A2A does, with no `:`, `%%` or word of a route in an id "
                     "or a tenant. If the interface's own path has one, make it the service's "
                     "`path`.");
}

/* No route that takes a POST ends in a bare word, so JSON-RPC may be served at `/tasks`. */
static bool is_elsewhere(const struct reading *reading, struct cursor path)
{
    struct cursor parent = path, last = take_last(&parent);
    bool bare = cursor_is(last, "tasks") || cursor_is(last, "message");
    return is_neutral(bare && reading_method_is(reading, "POST") ? parent : path);
}

bool a2a_route_read(struct reading *reading, struct a2a_call *ret)
{
    struct cursor path = reading->path, forwarded = reading->input->target->text;
    forwarded.len -= reading->query.len;
    if (has(forwarded, '%'))
        return refuse_path(reading, "its path has an escape");
    bool inside = enter(&path, reading->input->path ?: "");
    *ret = find_route(reading->input->head->method, path);

    /* The public card lies at the root, and that of 0.2 beside the interface. */
    if (!inside && !is_card(ret->operation) &&
        (ret->operation != A2A_UNKNOWN || reading_method_is(reading, "POST")))
        return refuse_path(reading, "it is outside the service's path");
    return ret->operation != A2A_UNKNOWN || is_elsewhere(reading, path) ||
           refuse_path(reading, "it resembles a route of A2A, and is not exactly one");
}
