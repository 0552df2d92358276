#include "policy/inspection.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/access.h"

const char *const protocol_names[] = {
    "tcp", "rest", "websocket", "graphql", "json-rpc", "mcp", "a2a", NULL,
};

const char *const signing_names[] = { "sigv4", "sigv4:body", "sigv4:no_body", NULL };

/* Counting from 1; 0 if it is not there. */
static unsigned place_among(const char *word, const char *const *words)
{
    for (unsigned i = 0; word && words[i]; i++)
        if (strcmp(word, words[i]) == 0)
            return i + 1;
    return 0;
}

enum protocol inspection_protocol(const json_t *endpoint)
{
    return place_among(json_get_string(endpoint, "protocol"), protocol_names + 1);
}

enum inspection_role inspection_role(const json_t *endpoint)
{
    if (!json_object_get(endpoint, "protocol"))
        return ROLE_OPEN;
    return json_object_get(endpoint, "access") || json_object_get(endpoint, "rules") ||
                   json_get_bool(json_object_get(endpoint, "mcp"), "allow_all_known_mcp_methods")
               ? ROLE_RULED
               : ROLE_LIMIT;
}

static struct cursor view(const char *text)
{
    return cursor_of(text ?: "");
}

static int compare_ids(const void *left, const void *right)
{
    const struct cursor *a = left, *b = right;
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return a->len > 0 ? memcmp(a->data, b->data, a->len) : 0;
}

static void load_registered(struct inspection *inspection, json_t *registry)
{
    const char *id;
    json_t *entry;
    inspection->registered =
        xcalloc(json_object_size(registry) + 1, sizeof *inspection->registered);
    json_object_foreach (registry, id, entry) {
        const json_t *names = json_object_get(entry, "fields");
        struct cursor *fields = xcalloc(json_array_size(names) + 1, sizeof *fields);
        for (size_t i = 0; i < json_array_size(names); i++)
            fields[i] = view(json_string_value(json_array_get(names, i)));
        inspection->registered[inspection->registered_count++] = (struct registered_query){
            view(id),
            { OPERATION_GRAPHQL, view(json_get_string(entry, "operation_type")),
              view(json_get_string(entry, "operation_name")), fields, json_array_size(names) },
        };
    }
    qsort(inspection->registered, inspection->registered_count, sizeof *inspection->registered,
          compare_ids);
}

const struct operation *inspection_find_registered(const struct inspection *inspection,
                                                   struct cursor id)
{
    if (inspection->registered_count == 0)
        return NULL;
    const struct registered_query *found = bsearch(
        &id, inspection->registered, inspection->registered_count, sizeof *found, compare_ids);
    return found ? &found->operation : NULL;
}

/* An endpoint's path also holds the root of what it names with a final `**`. */
static bool load_path(struct inspection *inspection, const char *path)
{
    for (const char *at = path; *at; at++)
        inspection->specificity += *at != '*';
    scoped_free char *root = xstrndup(path, strlen(path) - (text_ends_with(path, "/**") ? 3 : 0));
    return !pattern_add(&inspection->path, path) &&
           (strcmp(root, path) == 0 || !pattern_add(&inspection->path, root));
}

static size_t body_limit(const json_t *endpoint)
{
    json_int_t given = json_get_integer(endpoint, "graphql_max_body_bytes")
        ?: json_get_integer(json_object_get(endpoint, "mcp"), "max_body_bytes")
        ?: json_get_integer(json_object_get(endpoint, "json_rpc"), "max_body_bytes");
    return MIN((size_t)given, INSPECTION_MAX_BODY_BYTES);
}

struct inspection *inspection_new(const json_t *endpoint)
{
    const json_t *mcp = json_object_get(endpoint, "mcp");
    enum protocol protocol = inspection_protocol(endpoint);
    const struct matchers *preset = access_matchers(endpoint, protocol);
    struct inspection *inspection = xnew(struct inspection);
    *inspection = (struct inspection){
        .role = inspection_role(endpoint),
        .protocol = protocol,
        .allows = preset ? *preset : (struct matchers){ protocol, false },
        .denies = { protocol, true },
        .audit = json_object_get(endpoint, "enforcement") != NULL,
        .allow_encoded_slash = json_get_bool(endpoint, "allow_encoded_slash"),
        .skips_tls = json_object_get(endpoint, "tls") != NULL,
        .allow_uninspected = json_get_bool(endpoint, "allow_uninspected_credentials"),
        .body_limit = body_limit(endpoint),
        .lax_tool_names = json_is_false(json_object_get(mcp, "strict_tool_names")),
        .all_methods = json_get_bool(mcp, "allow_all_known_mcp_methods"),
        .mcp_versions = json_object_get(mcp, "versions"),
        .provider = json_get_string(json_object_get(endpoint, "credential_binding"), "provider"),
        .body_rewrite = json_get_bool(endpoint, "request_body_credential_rewrite"),
        .websocket_rewrite = json_get_bool(endpoint, "websocket_credential_rewrite"),
        .signing = place_among(json_get_string(endpoint, "credential_signing"), signing_names),
        .signing_service = json_get_string(endpoint, "signing_service"),
        .signing_region = json_get_string(endpoint, "signing_region"),
        .preset = preset != NULL,
    };
    if (json_object_get(endpoint, "persisted_queries"))
        load_registered(inspection, json_object_get(endpoint, "graphql_persisted_queries"));
    const char *path = json_get_string(endpoint, "path");
    if ((protocol == PROTOCOL_TCP) == (inspection->role == ROLE_OPEN) &&
        (!path || load_path(inspection, path)) &&
        (preset || matchers_load(&inspection->allows, json_object_get(endpoint, "rules"))) &&
        matchers_load(&inspection->denies, json_object_get(endpoint, "deny_rules")))
        return inspection;
    inspection_free(inspection);
    return NULL;
}

void inspection_free(struct inspection *inspection)
{
    if (!inspection)
        return;
    pattern_free(&inspection->path);
    if (!inspection->preset)
        matchers_free(&inspection->allows);
    matchers_free(&inspection->denies);
    for (size_t i = 0; i < inspection->registered_count; i++)
        free((void *)inspection->registered[i].operation.fields);
    free(inspection->registered);
    free(inspection);
}
