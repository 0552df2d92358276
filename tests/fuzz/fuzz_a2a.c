/* An A2A request, or else an agent card. Whatever a lenient server would run is among the
 * operations that were found. A card that was rewritten is well-formed, and stays as it then is. */
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/json.h"
#include "protocol/a2a_card.h"
#include "protocol/classify.h"

static void require(const struct classification *found, const char *name)
{
    for (size_t i = 0; i < found->count; i++)
        if (cursor_is(found->operations[i].name, name))
            return;
    abort();
}

/* As a router that decodes, and ignores case and a final slash. */
static void check_route(const struct classify_input *input, const struct classification *found)
{
    static const char *const routes[][3] = {
        { "POST", "*/tasks/*:cancel", "CancelTask" },
        { "POST", "*/message:send", "SendMessage" },
        { "POST", "*/tasks/*/pushNotificationConfigs", "CreateTaskPushNotificationConfig" },
        { "GET", "*/tasks/*:subscribe", "SubscribeToTask" },
        { "GET", "*/extendedAgentCard", "GetExtendedAgentCard" },
        { "GET", "*/tasks", "ListTasks" },
    };
    scoped_free char *room = xcalloc(input->target->path.len + 1, 1);
    struct cursor decoded = target_query_decode(input->target->path, room);
    bool slash = decoded.len > 0 && decoded.data[decoded.len - 1] == '/';
    scoped_free char *path = xstrndup(decoded.data, decoded.len - slash);
    for (size_t i = 0; i < ARRAY_LEN(routes); i++)
        if (cursor_is(input->head->method, routes[i][0]) &&
            fnmatch(routes[i][1], path, FNM_CASEFOLD) == 0)
            require(found, routes[i][2]);
}

/* As a JSON-RPC handler that ignores the path, the Content-Type and what follows the value. */
static void check_body(const struct classify_input *input, const struct classification *found)
{
    scoped_json json_t *body =
        json_loadb(input->body.data, input->body.len, JSON_DISABLE_EOF_CHECK, NULL);
    const char *method = json_get_string(body, "method") ?: "";
    if (strcasecmp(method, "CancelTask") == 0 || strcasecmp(method, "tasks/cancel") == 0)
        require(found, "CancelTask");
    const json_t *request = json_object_get(body, "params") ?: body;
    const json_t *configuration = json_object_get(request, "configuration");
    if (cursor_is(found->operations->name, "SendMessage") && (request == body) == !method[0] &&
        json_is_object(json_object_get(configuration, "taskPushNotificationConfig")))
        require(found, "CreateTaskPushNotificationConfig");
}

static void check_request(struct cursor text, const struct http_head *head)
{
    scoped(target_free) struct target target = { 0 };
    scoped(classification_free) struct classification found = { 0 };
    struct error err;
    if (!target_canonicalize(head->target, true, &target, &err) ||
        !cursor_skip(&text, classify_needs_body(PROTOCOL_A2A, head) ? head->len : text.len))
        return;
    struct classify_input input = { PROTOCOL_A2A, head, &target, text };
    if (!classify(&input, &found, &err))
        return;
    check_route(&input, &found);
    check_body(&input, &found);
    if (cursor_is(found.operations->name, "GetAgentCard") && !cursor_is(head->method, "GET") &&
        !cursor_is(head->method, "HEAD"))
        abort();
}

static void check_card(struct cursor text, bool grpc)
{
    static const struct a2a_port ports[] = { { 8080 }, { 8081, 9001 } };
    struct a2a_address address = { CURSOR_OF("https://far.test:9000"), "b", ports, 2, grpc };
    scoped_buf struct buf once = { 0 }, twice = { 0 };
    struct error err;
    if (!a2a_card_rewrite(text, &address, &once))
        return;
    struct cursor card = { once.data, once.len };
    scoped_json json_t *parsed = grpc ? json_null() : json_parse(card, &err);
    if (!parsed || a2a_card_rewrite(card, &address, &twice))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor text = { (const char *)data, size };
    struct http_head head;
    struct error err;
    if (http_parse_request(text, &head, &err) == HTTP_COMPLETE) {
        a2a_card_may_follow(&head);
        check_request(text, &head);
    }
    check_card(text, false);
    check_card(text, true);
    return 0;
}
