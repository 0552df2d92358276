#include "node/lending.h"

#include "compiler/agent.h"

/* The key that is set now is for the URL that is set now. */
static bool check_same_url(const json_t *lent, const json_t *request, struct error *err)
{
    const char *variable = json_get_string(lent, "url_from");
    const char *text = agent_caller_variable(request, variable);
    struct url url;
    if (text && !agent_read_url(variable, text, &url, err))
        return false;
    scoped_free char *now = text ? url_format(&url) : NULL;
    const char *then = json_get_string(lent, "url");
    if (strcmp(now ?: "", then ?: "") == 0)
        return true;
    error_set(err, "provider_changed", "%s was %s when this sandbox was made", variable,
              then ?: "not set");
    return fail_hint(err, "put it back, or make a new sandbox with `cordon run`");
}

json_t *lending_collect(const json_t *held, const json_t *request, struct error *err)
{
    const char *name;
    const json_t *holding;
    scoped_json json_t *keys = json_object();
    json_object_foreach ((json_t *)held, name, holding) {
        const json_t *lent = json_object_get(holding, "lent");
        if (!lent)
            continue;
        json_t *key = agent_read_key(request, json_get_string(lent, "from"), err);
        if (json_object_set_new(keys, name, key) != 0 || !check_same_url(lent, request, err))
            return NULL;
    }
    return move_ptr(&keys);
}

void lending_note(json_t *record, const json_t *held)
{
    const char *name;
    const json_t *holding;
    json_object_foreach ((json_t *)held, name, holding) {
        const json_t *lent = json_object_get(holding, "lent");
        if (lent && !json_object_get(record, "agent_env"))
            json_object_set_new(record, "agent_env", json_array());
        json_array_append(json_object_get(record, "agent_env"), json_object_get(lent, "from"));
        json_array_append(json_object_get(record, "agent_env"), json_object_get(lent, "url_from"));
    }
}
