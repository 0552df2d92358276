#include "policy/access.h"

#include <string.h>

const char *const access_names[] = { "read-only", "read-write", "full", NULL };

/* In the order of the effective form. GET allows HEAD too. */
static json_t *preset(enum protocol protocol, size_t access)
{
    static const char *const names[][3][6] = {
        [PROTOCOL_REST] = { { "GET", "OPTIONS" },
                            { "GET", "OPTIONS", "PATCH", "POST", "PUT" },
                            { "*" } },
        [PROTOCOL_WEBSOCKET] = { { "GET" }, { "GET", "WEBSOCKET_TEXT" }, { "*" } },
        [PROTOCOL_GRAPHQL] = { { "query" },
                               { "mutation", "query" },
                               { "mutation", "query", "subscription" } },
    };
    if (protocol >= ARRAY_LEN(names))
        return NULL;
    json_t *rules = json_array();
    for (const char *const *name = names[protocol][access]; *name; name++)
        json_array_append_new(
            rules, protocol == PROTOCOL_GRAPHQL
                       ? json_pack("{s:{s:s}}", "allow", "operation_type", *name)
                       : json_pack("{s:{s:s, s:s}}", "allow", "method", *name, "path", "/**"));
    return rules;
}

json_t *access_rules(const json_t *endpoint, enum protocol protocol)
{
    const char *given = json_get_string(endpoint, "access");
    for (size_t access = 0; given && access_names[access]; access++)
        if (strcmp(given, access_names[access]) == 0)
            return preset(protocol, access);
    return json_incref(json_object_get(endpoint, "rules"));
}

void access_prefer(json_t *endpoint, enum protocol protocol)
{
    for (size_t access = 0; access_names[access]; access++) {
        scoped_json json_t *rules = preset(protocol, access);
        if (json_equal(rules, json_object_get(endpoint, "rules"))) {
            json_object_del(endpoint, "rules");
            json_object_set_new(endpoint, "access", json_string(access_names[access]));
        }
    }
}
