/* A server's message. Filtering its text gives what filtering jansson's tree of it gives. */
#include "../unit/inbound_rig.h"

#include "inbound/lists.h"
#include "protocol/json_scan.h"

static void prune(json_t *result, const char *member, const char *key)
{
    json_t *list = json_object_get(result, member);
    for (size_t i = json_array_size(list); i-- > 0;)
        if ((json_get_string(json_array_get(list, i), key) ?: "")[0] != 'a')
            json_array_remove(list, i);
}

static void prune_message(json_t *message)
{
    json_t *result = json_object_get(message, "result");
    prune(result, "tools", "name");
    prune(result, "prompts", "name");
    prune(result, "resources", "uri");
    prune(result, "resourceTemplates", "uriTemplate");
    if (json_object_get(result, "cacheScope"))
        json_object_set_new(result, "cacheScope", json_string("private"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rig rig;
    if (!rig.policy)
        rig = rig_new("allow: ['*:a*']");
    struct cursor text = { (const char *)data, size };
    scoped_buf struct buf changed = { 0 };
    struct json_span whole;
    struct error err;
    bool read = lists_filter(rig.admission, text, &changed, &err);
    if (!json_scan(text, NULL, 1, &whole, &err))
        return changed.len > 0 ? (abort(), 0) : 0;
    struct cursor out = changed.len > 0 ? buf_view(&changed) : text;
    if (!read || !json_scan(out, NULL, 1, &whole, &err))
        abort();

    scoped_json json_t *expected = json_loadb(text.data, size, JSON_REJECT_DUPLICATES, NULL);
    scoped_json json_t *actual = json_loadb(out.data, out.len, 0, NULL);
    prune_message(expected);
    for (size_t i = 0; i < json_array_size(expected); i++)
        prune_message(json_array_get(expected, i));
    if (expected && !json_equal(expected, actual))
        abort();
    return 0;
}
