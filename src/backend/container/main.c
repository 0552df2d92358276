/* cordon-driver-container: the wall inside an unprivileged container. See docs/drivers.md. */
#include "backend/container/container.h"
#include "backend/container/delegation.h"
#include "backend/container/options.h"

static struct engine engine;
static json_t *mounts; /* from `create` to `stream` */

static bool check_options(const json_t *options, struct error *err)
{
    size_t understood = json_get_string(options, "engine") != NULL;
    if (json_object_size(options) == understood)
        return true;
    error_set(err, "driver_unavailable",
              "the container driver's only option is `engine`, a string");
    return fail_hint(err, "mend drivers.container.options in node.yaml");
}

static json_t *capabilities(struct conversation *talk, struct error *err)
{
    json_t *enforces = json_pack("[sssss]", "review", "image", "ssh_agent", "login", "sockets");
    json_t *result =
        json_pack("{s:s, s:b, s:o}", "os", "linux", "shares_files", true, "enforces", enforces);
    if (check_options(talk->options, err) &&
        engine_find(json_get_string(talk->options, "engine"), &engine, err)) {
        delegation_advertise(&engine, enforces);
        json_object_set_new(result, "protections", options_protections(&engine));
    } else {
        json_object_set_new(result, "unavailable",
                            json_pack("{s:o, s:o}", "message", json_escaped(err->message), "hint",
                                      json_escaped(err->hint)));
    }
    return result;
}

static json_t *create(struct conversation *talk, const struct backend_place *place,
                      const json_t *params, struct error *err)
{
    if (!engine_examine(&engine, talk->directory, err))
        return NULL;
    json_t *details = container_plan(&engine, talk, place, params, err);
    if (!details)
        engine_forget(talk->directory);
    json_decref(mounts);
    mounts = details ? json_incref(json_object_get(params, "mounts")) : NULL;
    return details;
}

static void stream(struct conversation *talk, const struct backend_place *place, struct error *err)
{
    if (!mounts)
        error_set(err, "driver_failed", "`stream` must follow a `create` that has `mounts`");
    else if (container_run(&engine, talk, place, mounts, err))
        exit(EXIT_SUCCESS);
    else
        engine_forget(talk->directory);
}

static json_t *usage(struct conversation *talk, const struct backend_place *place)
{
    return container_usage(place);
}

static bool destroy(struct conversation *talk, const struct backend_place *place, struct error *err)
{
    return container_remove(place, err);
}

int main(void)
{
    static const struct backend backend = { capabilities, create, stream, usage, destroy };
    return backend_serve(&backend);
}
