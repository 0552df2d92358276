#include "policy/access.h"

#include <string.h>

#include "base/alloc.h"

const char *const access_names[] = { "read-only", "read-write", "full", NULL };

enum {
    ACCESS_COUNT = ARRAY_LEN(access_names) - 1,
};

/* In the order of the effective form. GET allows HEAD too. */
static const char *const names[][ACCESS_COUNT][6] = {
    [PROTOCOL_REST] = { { "GET", "OPTIONS" },
                        { "GET", "OPTIONS", "PATCH", "POST", "PUT" },
                        { "*" } },
    [PROTOCOL_WEBSOCKET] = { { "GET" }, { "GET", "WEBSOCKET_TEXT" }, { "*" } },
    [PROTOCOL_GRAPHQL] = { { "query" },
                           { "mutation", "query" },
                           { "mutation", "query", "subscription" } },
};

struct preset {
    json_t *rules;
    struct matchers matchers;
};

/* Each is made on first use, and kept. */
static const struct preset *find_preset(enum protocol protocol, size_t access)
{
    static struct preset presets[ARRAY_LEN(names)][ACCESS_COUNT];
    if (protocol >= ARRAY_LEN(names) || !names[protocol][access][0])
        return NULL;
    struct preset *preset = &presets[protocol][access];
    if (preset->rules)
        return preset;
    *preset = (struct preset){ json_array(), { protocol } };
    for (const char *const *name = names[protocol][access]; *name; name++)
        json_array_append_new(
            preset->rules,
            protocol == PROTOCOL_GRAPHQL
                ? json_pack("{s:{s:s}}", "allow", "operation_type", *name)
                : json_pack("{s:{s:s, s:s}}", "allow", "method", *name, "path", "/**"));
    if (!matchers_load(&preset->matchers, preset->rules))
        abort(); /* the table above is wrong */
    return preset;
}

static const struct preset *preset_of(const json_t *endpoint, enum protocol protocol)
{
    const char *given = json_get_string(endpoint, "access");
    for (size_t access = 0; given && access < ACCESS_COUNT; access++)
        if (strcmp(given, access_names[access]) == 0)
            return find_preset(protocol, access);
    return NULL;
}

const json_t *access_rules(const json_t *endpoint, enum protocol protocol)
{
    const struct preset *preset = preset_of(endpoint, protocol);
    return preset ? preset->rules : json_object_get(endpoint, "rules");
}

const struct matchers *access_matchers(const json_t *endpoint, enum protocol protocol)
{
    const struct preset *preset = preset_of(endpoint, protocol);
    return preset ? &preset->matchers : NULL;
}

void access_prefer(json_t *endpoint, enum protocol protocol)
{
    for (size_t access = 0; access < ACCESS_COUNT && json_object_get(endpoint, "rules"); access++) {
        const struct preset *preset = find_preset(protocol, access);
        if (preset && json_equal(preset->rules, json_object_get(endpoint, "rules"))) {
            json_object_del(endpoint, "rules");
            json_object_set_new(endpoint, "access", json_string(access_names[access]));
        }
    }
}
