#include "cli/history.h"

#include "base/alloc.h"
#include "cli/call.h"

bool history_each(const char *members, void (*each)(const json_t *sandbox, void *arg), void *arg,
                  struct error *err)
{
    json_int_t position = 0;
    do {
        scoped_free char *path = xasprintf("/v1/history?after=%lld%s%s", position,
                                           members ? "&members=" : "", members ?: "");
        scoped_json json_t *page = call_json(&(struct call){ "GET", .path = path }, err);
        if (!page)
            return false;
        size_t i;
        const json_t *sandbox;
        json_array_foreach (json_object_get(page, "sandboxes"), i, sandbox)
            each(sandbox, arg);
        position = json_get_integer(page, "next");
    } while (position);
    return true;
}
