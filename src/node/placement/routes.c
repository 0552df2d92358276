/* The API of drivers, and of whose say each path of a policy is. */
#include "base/alloc.h"
#include "base/path.h"
#include "node/api.h"
#include "node/kept.h"
#include "node/placement/admission.h"
#include "node/placement/consult.h"
#include "node/placement/placement.h"
#include "node/placement/roster.h"
#include "node/placement/trial.h"

/* NULL while that is pending. */
static json_t *describe(struct node *node, const char *name, const json_t *driver,
                        struct error *err)
{
    struct error why;
    const json_t *capabilities = placement_capabilities(node, name, &why);
    if (!capabilities && consult_is_pending(&why)) {
        *err = why;
        return NULL;
    }
    scoped_json json_t *identity = capabilities ? admission_identity(driver, &why) : NULL;
    json_t *error = identity ? json_incref(json_object_get(capabilities, "unavailable"))
                             : json_from_error(&why);
    json_t *admitted = admission_load(node, name);
    const char *state = error ? "unavailable" : admission_state(admitted, identity);
    json_object_del(admitted, "identity");
    json_object_del(admitted, "version");
    return json_pack("{s:s, s:O, s:O?, s:O?, s:s?, s:o?, s:s, s:o*}", "name", name, "builtin",
                     json_object_get(driver, "builtin"), "os",
                     json_object_get(json_object_get(capabilities, "advert"), "os"), "program",
                     json_array_get(json_object_get(driver, "command"), 0), "program_digest",
                     admission_program_digest(identity), "admitted", admitted, "state", state,
                     "error", error);
}

static bool list(const struct call *call, struct error *err)
{
    const char *name;
    const json_t *driver;
    scoped_json json_t *drivers = roster_load(call->node, err);
    scoped_json json_t *all =
        json_pack("[{s:s, s:b, s:s, s:n, s:n, s:n, s:s}]", "name", NATIVE_DRIVER, "builtin", true,
                  "os", "linux", "program", "program_digest", "admitted", "state", "ready");
    bool complete = drivers != NULL;
    json_object_foreach (drivers, name, driver)
        complete &= json_array_append_new(all, describe(call->node, name, driver, err)) == 0;
    return complete && call_reply(call, move_ptr(&all));
}

/* Layers */

static bool lists(const char *const *paths, const char *path)
{
    while (*paths && strcmp(*paths, path) != 0)
        paths++;
    return *paths;
}

static bool is_in_baseline(const json_t *inputs, const char *path)
{
    const json_t *said = json_object_get(json_object_get(inputs, "driver"), "filesystem_baseline");
    const struct baseline *usual =
        json_object_get(inputs, "image") ? &image_baseline : &linux_baseline;
    if (!said)
        return lists(usual->read_only, path) || lists(usual->read_write, path);
    scoped_strv struct strv paths = { 0 };
    return json_to_strv(json_object_get(said, "read_only"), &paths) &&
           json_to_strv(json_object_get(said, "read_write"), &paths) && strv_contains(&paths, path);
}

static const char *layer_of(const json_t *inputs, const char *access, const char *path)
{
    const char *author =
        json_get_string(json_object_get(json_object_get(inputs, "layers"), ""), path);
    return author
               ?: strncmp(access, "read_", 5) == 0 && is_in_baseline(inputs, path) ? "baseline"
                                                                                   : "default";
}

static bool get_layers(const struct call *call, struct error *err)
{
    static const char *const accesses[] = { "read_write", "read_only", "protect", "deny" };
    scoped_json json_t *record = json_deep_copy(call->record);
    scoped(kept_free) struct kept kept = { 0 };
    scoped_json json_t *document =
        kept_load(call->node, record, &kept, err) ? json_parse(buf_view(&kept.bytes), err) : NULL;
    if (!document)
        return false;
    json_t *all = json_array();
    for (size_t i = 0; i < ARRAY_LEN(accesses); i++) {
        scoped_strv struct strv paths = { 0 };
        (void)!json_to_strv(
            json_object_get(json_object_get(document, "filesystem_policy"), accesses[i]), &paths);
        strv_foreach (path, &paths)
            json_array_append_new(all, json_pack("{s:o, s:s, s:s}", "path", json_from_bytes(path),
                                                 "access", accesses[i], "layer",
                                                 layer_of(json_object_get(kept.recipe, "inputs"),
                                                          accesses[i], path)));
    }
    return call_reply(call, all);
}

const struct api_route driver_routes[] = {
    { "GET", "/v1/drivers", NO_SANDBOX, list },
    { "POST", "/v1/drivers/*/admit", NO_SANDBOX, trial_begin },
    { "GET", "/layers", ANY_SANDBOX, get_layers },
    { 0 },
};
