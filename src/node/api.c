#include "node/api.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "node/box.h"
#include "node/providers.h"
#include "node/store.h"

static const struct api_route *const tables[] = {
    sandbox_routes, revision_routes, authoring_routes, receipt_routes, identity_routes,
};

bool call_reply(const struct call *call, json_t *body)
{
    client_reply(call->client, body);
    json_decref(body);
    return true;
}

static bool find_sandbox(struct call *call, enum subject subject, struct error *err)
{
    call->box = box_find(call->node, call->name);
    if (call->box) {
        call->record = json_incref(call->box->record);
        return true;
    }
    scoped_json json_t *found = store_find(call->node->store, STORE_SANDBOX, call->name, err);
    if (!found)
        return false;
    call->record = json_incref(json_array_get(found, 0));
    if (!json_get_string(call->record, "id")) {
        error_set(err, "not_found", "there is no sandbox named '%s'", call->name);
        return fail_hint(err, "`cordon ps -a` lists them");
    }
    if (subject == RUNNING_SANDBOX) {
        error_set(err, "not_running", "%s is not running", call->name);
        return fail_hint(err, "start it again with `cordon start %s`", call->name);
    }
    return true;
}

static const struct api_route *find_route(const char *method, const char *path, bool of_sandbox)
{
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        for (const struct api_route *route = tables[i]; route->method; route++)
            if ((route->subject != NO_SANDBOX) == of_sandbox &&
                strcmp(route->method, method) == 0 && strcmp(route->path, path) == 0)
                return route;
    return NULL;
}

bool api_serve(struct client *client, const char *method, char *target, const json_t *request,
               struct error *err)
{
    const char *path = strsep(&target, "?"), *rest = text_after(path, "/v1/sandboxes/");
    if (text_after(path, PROVIDERS_PATH))
        return providers_serve(client, method, text_after(path, PROVIDERS_PATH), request, err);
    scoped_free char *name = rest ? xstrndup(rest, strcspn(rest, "/")) : NULL;
    const struct api_route *route = find_route(method, name ? rest + strlen(name) : path, name);
    if (!route) {
        error_set(err, "not_found", "the node has no %s %s", method, path);
        return fail_hint(err, "if Cordon was upgraded, run `cordon node stop`; see docs/api.md");
    }
    struct call call = { client, client->node, request, target ?: "", .name = name };
    bool served = (!name || find_sandbox(&call, route->subject, err)) && route->serve(&call, err);
    json_decref(call.record);
    return served;
}
