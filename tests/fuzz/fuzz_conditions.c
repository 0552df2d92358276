/* A tool's arguments. Whatever an allow passes lies under /data, and whatever a deny spares does
 * not, as jansson and path_clean read them; and so does every key that differs only in case. */
#include "../unit/inbound_rig.h"

#include "base/path.h"
#include "protocol/json_scan.h"
#include "protocol/mcp_arguments.h"

#define UNDER(name, key) "{operation: 'tools/call:" name "', where: {'" key "': {under: /data}}}"
#define BOTH UNDER("path", "path") "," UNDER("paths", "paths[]")

static bool is_allowed(const struct rig *rig, const char *tool, struct cursor arguments)
{
    struct operation call = { OPERATION_CALL, CURSOR_OF("tools/call"), rig_view(tool),
                              .arguments = arguments };
    return admission_decide(rig->admission, &call, arguments_apply).allowed;
}

static void check_path(const json_t *path, bool inside)
{
    const char *text = json_string_value(path);
    if (!text || text[0] != '/' || strlen(text) != json_string_length(path))
        abort();
    scoped_free char *clean = path_clean("/", text);
    if (path_within(clean, "/data") != inside)
        abort();
}

static void check(json_t *arguments, const char *name, bool inside)
{
    const char *key;
    json_t *value;
    size_t found = 0;
    json_object_foreach (arguments, key, value)
        found += strcasecmp(key, name) == 0;
    value = json_object_get(arguments, name);
    if (found != 1 || (strcmp(name, "paths") == 0) != (json_array_size(value) > 0))
        abort();
    if (!json_is_array(value))
        check_path(value, inside);
    for (size_t i = 0; i < json_array_size(value); i++)
        check_path(json_array_get(value, i), inside);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rig allowing, denying;
    if (!allowing.policy) {
        allowing = rig_new("allow: [" BOTH "]");
        denying = rig_new("allow: ['*'], deny: [" BOTH "]");
    }
    struct cursor text = { (const char *)data, size };
    struct json_span whole;
    struct error err;
    if (!json_scan(text, NULL, 1, &whole, &err))
        return 0;
    scoped_json json_t *arguments = json_loadb(text.data, size, JSON_ALLOW_NUL, NULL);
    for (size_t i = 0; i < 2; i++) {
        const char *name = i ? "paths" : "path";
        bool passed = is_allowed(&allowing, name, text), spared = is_allowed(&denying, name, text);
        if (passed && spared)
            abort();
        if (arguments && (passed || spared))
            check(arguments, name, passed);
    }
    return 0;
}
