/* Whatever an agent tells its hook, the gate is asked nothing malformed, and only an `allow` lets
 * the call go on in silence. A URL's host and port, written out again, read the same. */
#include "base/alloc.h"
#include "hook/dialect.h"
#include "proxy/approval/request.h"
#include "proxy/approval/targets.h"

enum {
    MAX_TOOL_NAME = 256,
};

static void check_url(const char *url)
{
    struct destination to, again;
    if (!url || !target_of_url(url, &to))
        return;
    scoped_free char *plain = xasprintf(
        strchr(to.host.name, ':') ? "http://[%s]:%u" : "http://%s:%u", to.host.name, to.port);
    if (!target_of_url(plain, &again) || again.port != to.port ||
        strcmp(again.host.name, to.host.name) != 0)
        abort();
}

static void check_dialect(const struct dialect *dialect, const json_t *event)
{
    struct error err;
    scoped_json json_t *request = dialect_request(dialect, event, &err);
    if (!request)
        return;
    scoped_json json_t *action = gate_read_request(request, &err);
    if (!action && strlen(json_get_string(request, "tool")) <= MAX_TOOL_NAME)
        abort();
    check_url(json_get_string(request, "url"));
    const json_t *writes = json_object_get(request, "writes");
    for (size_t i = 0; i < json_array_size(writes); i++)
        if (json_string_value(json_array_get(writes, i))[0] != '/')
            abort();

    scoped_buf struct buf answer = { 0 };
    if (!json_get_string(event, "decision") &&
        dialect_answer(dialect, request, event, &answer) != HOOK_REFUSED &&
        !strstr(answer.data ?: "", "\"deny\""))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = { "claude", "codex", "pi", "opencode" };
    struct error err;
    scoped_json json_t *event = json_parse((struct cursor){ (const char *)data, size }, &err);
    for (size_t i = 0; event && i < ARRAY_LEN(names); i++)
        check_dialect(dialect_find(names[i]), event);
    return 0;
}
