#include "policy/matcher_read.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/a2a.h"
#include "policy/access.h"
#include "policy/canonical.h"
#include "policy/inbound/condition.h"
#include "policy/pattern.h"

#define GLOB_HINT "a pattern may have *, ?, [a-z] and {a,b}; a backslash makes one of those itself"

/* Values */

static bool check_glob(const char *key, const struct tree *value, const char *glob,
                       struct error *err)
{
    scoped(pattern_free) struct pattern pattern = { 0 };
    const char *why = pattern_add(&pattern, glob);
    return !why || fail_at(err, &value->at, GLOB_HINT, "`%s` cannot be `%.200s`: it %s", key,
                           value->text, why);
}

/* Outside a path, `**` is no more than `*`. */
static bool add_glob(const char *key, const struct tree *value, void *list, struct error *err)
{
    if (!schema_visible(key, value, err) || !check_glob(key, value, value->text, err))
        return false;
    strv_add(list, strcmp(value->text, "**") == 0 ? "*" : value->text);
    return true;
}

static bool add_globs(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct strv *list = target;
    if (!schema_list(key, value, add_glob, list, err))
        return false;
    strv_sort_unique(list);
    return list->len > 0 || fail_at(err, &value->at, "list something, or leave the key out",
                                    "`%s` is empty, so the rule would match nothing", key);
}

static bool read_globs(const char *key, const struct tree *value, void *object, struct error *err)
{
    static const struct schema_key keys[] = { { "any", add_globs }, { "glob", add_glob }, { 0 } };
    scoped_strv struct strv globs = { 0 };
    if (value->kind != TREE_TEXT && (value->kind != TREE_MAP || value->len != 2))
        return fail_at(err, &value->at, "write one pattern, or {any: [a, b]}",
                       "`%.200s` must be a pattern, or a map with just `any`", key);
    if (value->kind == TREE_MAP ? !schema_map(key, value, keys, &globs, err)
                                : !add_glob(key, value, &globs, err))
        return false;
    json_object_set_new(object, key,
                        globs.len == 1 ? json_string(globs.items[0])
                                       : json_pack("{s:o}", "any", json_from_strv(&globs)));
    return true;
}

static bool read_glob(const char *key, const struct tree *value, void *object, struct error *err)
{
    return schema_text(key, value, err) && read_globs(key, value, object, err) &&
           (value->text[0] || fail_at(err, &value->at, "leave it out", "`%s` is empty", key));
}

bool matcher_read_path(const char *key, const struct tree *value, void *object, struct error *err)
{
    if (!schema_visible(key, value, err))
        return false;
    scoped_buf struct buf spelt = { 0 };
    const char *why = pattern_spell_path(value->text, &spelt);
    if (why)
        return fail_at(err, &value->at, "write a path such as /repos/*/issues/**",
                       "`%s` cannot be `%.200s`: it %s", key, value->text, why);
    json_object_set_new(object, key, json_string(spelt.data));
    return check_glob(key, value, spelt.data, err);
}

/* HTTP */

/* A misspelt method in a deny rule would let the real one through. */
static bool read_http_method(const char *key, const struct tree *value, void *matcher,
                             struct error *err)
{
    static const char *const words[] = {
        "*",     "GET",      "HEAD",      "POST",   "PUT",    "PATCH",          "DELETE", "OPTIONS",
        "TRACE", "QUERY",    "PURGE",     "COPY",   "MOVE",   "WEBSOCKET_TEXT", "LOCK",   "UNLOCK",
        "MKCOL", "PROPFIND", "PROPPATCH", "REPORT", "SEARCH", "MKCALENDAR",     "LIST",   NULL,
    };
    size_t word;
    if (!schema_word(key, value, words, &word, err))
        return false;
    json_object_set_new(matcher, key, json_string(words[word]));
    return true;
}

static bool read_parameter(const struct tree *name, const struct tree *value, void *query,
                           struct error *err)
{
    return schema_visible("parameter", name, err) && read_globs(name->text, value, query, err);
}

static bool read_query(const char *key, const struct tree *value, void *matcher, struct error *err)
{
    scoped_json json_t *query = json_object();
    if (!schema_entries(key, value, read_parameter, query, err))
        return false;
    if (json_object_size(query) > 0)
        json_object_set(matcher, key, query);
    return true;
}

/* GraphQL */

static const char *const operation_types[] = { "query", "mutation", "subscription", "*", NULL };

static bool read_operation_type(const char *key, const struct tree *value, void *matcher,
                                struct error *err)
{
    size_t word;
    if (!schema_word(key, value, operation_types, &word, err))
        return false;
    json_object_set_new(matcher, key, json_string(operation_types[word]));
    return true;
}

static bool read_fields(const char *key, const struct tree *value, void *matcher, struct error *err)
{
    scoped_strv struct strv fields = { 0 };
    if (!add_globs(key, value, &fields, err))
        return false;
    json_object_set_new(matcher, key, json_from_strv(&fields));
    return true;
}

/* JSON-RPC, MCP and A2A */

static bool read_rpc_method(const char *key, const struct tree *value, void *matcher,
                            struct error *err)
{
    return read_glob(key, value, matcher, err) &&
           (strcmp(value->text, "*") == 0 || !pattern_has_wildcard(value->text) ||
            fail_at(err, &value->at, "name each method, or write \"*\" for all",
                    "a JSON-RPC method takes no wildcards, and `%.200s` has one", value->text));
}

static bool read_a2a_method(const char *key, const struct tree *value, void *matcher,
                            struct error *err)
{
    return a2a_check_operation(key, value, err) && read_glob(key, value, matcher, err);
}

static bool read_tool(const char *key, const struct tree *value, void *matcher, struct error *err)
{
    if (json_object_get(matcher, "tool"))
        return fail_at(err, &value->at, "keep one", "a rule has both `tool` and `params.name`");
    return read_globs("tool", value, matcher, err);
}

static bool read_mcp_parameter(const struct tree *name, const struct tree *value, void *matcher,
                               struct error *err)
{
    return strcmp(name->text, "name") == 0
               ? read_tool(name->text, value, matcher, err)
               : fail_at(err, &name->at,
                         "only `params.name`, the tool, can be matched; arguments go in `where`",
                         "a rule cannot match `params.%.200s`", name->text);
}

static bool read_params(const char *key, const struct tree *value, void *matcher, struct error *err)
{
    return schema_entries(key, value, read_mcp_parameter, matcher, err);
}

static bool read_where(const char *key, const struct tree *value, void *matcher, struct error *err)
{
    json_t *where = json_object();
    json_object_set_new(matcher, key, where);
    return conditions_read(key, value, where, err);
}

/* Matchers */

static const struct schema_key http_keys[] = {
    { "method", read_http_method },
    { "path", matcher_read_path },
    { "query", read_query },
    { 0 },
};
static const struct schema_key graphql_keys[] = {
    { "operation_type", read_operation_type },
    { "operation_name", read_glob },
    { "fields", read_fields },
    { 0 },
};
static const struct schema_key rpc_keys[] = { { "method", read_rpc_method }, { 0 } };
static const struct schema_key a2a_keys[] = { { "method", read_a2a_method }, { 0 } };
static const struct schema_key mcp_keys[] = {
    { "method", read_glob },
    { "tool", read_tool },
    { "params", read_params },
    { "where", read_where },
    { 0 },
};

/* One list of an endpoint, while it is read. */
struct listing {
    enum protocol protocol;
    bool deny;
    const json_t *mcp; /* the endpoint's options */
    json_t *matchers;
    const struct tree *any_tool, *some_tool; /* MCP rules that reach tools/call */
};

static const struct tree *find_any(const struct tree *map, const struct schema_key *keys)
{
    const struct tree *found = NULL;
    for (; keys->name && !found; keys++)
        found = tree_find(map, keys->name);
    return found;
}

static bool need(const json_t *matcher, const char *key, const char *example,
                 const struct tree *value, struct error *err)
{
    scoped_free char *hint = xasprintf("add one, such as `%s: %s`", key, example);
    return json_object_get(matcher, key) ||
           fail_at(err, &value->at, hint, "a rule has no `%s`", key);
}

/* What a deny rule leaves out can only mean all. An allow rule must say so. */
static bool finish_http(struct listing *listing, json_t *matcher, const struct tree *value,
                        struct error *err)
{
    if (listing->deny && !json_object_get(matcher, "method"))
        json_object_set_new(matcher, "method", json_string("*"));
    if (listing->deny && !json_object_get(matcher, "path"))
        json_object_set_new(matcher, "path", json_string("/**"));
    json_array_append(listing->matchers, matcher);
    return need(matcher, "method", "GET", value, err) &&
           need(matcher, "path", "\"/**\"", value, err);
}

static bool finish_graphql(struct listing *listing, json_t *matcher, const struct tree *value,
                           struct error *err)
{
    if (!need(matcher, "operation_type", "query", value, err))
        return false;
    const char *given = json_get_string(matcher, "operation_type");
    for (const char *const *type = operation_types; type[1]; type++) {
        if (given[0] != '*' && strcmp(given, *type) != 0)
            continue;
        json_t *one = json_copy(matcher);
        json_object_set_new(one, "operation_type", json_string(*type));
        json_array_append_new(listing->matchers, one);
    }
    return true;
}

static bool finish_rpc(struct listing *listing, json_t *matcher, const struct tree *value,
                       struct error *err)
{
    json_array_append(listing->matchers, matcher);
    return need(matcher, "method", "\"*\"", value, err);
}

static bool has_wildcard(const json_t *globs)
{
    const json_t *any = json_object_get(globs, "any");
    for (size_t i = 0; i < json_array_size(any); i++)
        if (has_wildcard(json_array_get(any, i)))
            return true;
    return json_is_string(globs) && pattern_has_wildcard(json_string_value(globs));
}

static bool reaches_tools(const char *method)
{
    scoped(pattern_free) struct pattern pattern = { 0 };
    return !pattern_add(&pattern, method) && pattern_matches(&pattern, cursor_of("tools/call"), 0);
}

static bool finish_mcp(struct listing *listing, json_t *matcher, const struct tree *value,
                       struct error *err)
{
    const json_t *tool = json_object_get(matcher, "tool");
    if (tool && !json_object_get(matcher, "method"))
        json_object_set_new(matcher, "method", json_string("tools/call"));
    if ((json_object_get(matcher, "where") && !need(matcher, "tool", "read_file", value, err)) ||
        !need(matcher, "method", "tools/list", value, err))
        return false;
    const char *method = json_get_string(matcher, "method");
    if (tool && strcmp(method, "tools/call") != 0)
        return fail_at(err, &value->at, "write `method: tools/call`",
                       "a rule names a tool, and the method `%.200s`", method);
    if (has_wildcard(tool) && json_is_false(json_object_get(listing->mcp, "strict_tool_names")))
        return fail_at(err, &value->at, "name each tool, or leave strict_tool_names on",
                       "a tool has a wildcard, though `strict_tool_names` is false");
    if (reaches_tools(method))
        *(tool ? &listing->some_tool : &listing->any_tool) = value;
    json_array_append(listing->matchers, matcher);
    return true;
}

static const struct dialect {
    const struct schema_key *keys;
    bool (*finish)(struct listing *, json_t *matcher, const struct tree *, struct error *);
} dialects[] = {
    [PROTOCOL_REST] = { http_keys, finish_http },
    [PROTOCOL_WEBSOCKET] = { http_keys, finish_http },
    [PROTOCOL_GRAPHQL] = { graphql_keys, finish_graphql },
    [PROTOCOL_JSON_RPC] = { rpc_keys, finish_rpc },
    [PROTOCOL_MCP] = { mcp_keys, finish_mcp },
    [PROTOCOL_A2A] = { a2a_keys, finish_rpc },
};

static bool check_dialect(const struct listing *listing, const struct dialect *dialect,
                          const struct tree *value, struct error *err)
{
    for (enum protocol other = PROTOCOL_REST; other < ARRAY_LEN(dialects); other++) {
        for (const struct schema_key *key = dialects[other].keys; key->name; key++) {
            const struct tree *found = tree_find(value, key->name);
            const struct schema_key *own = dialect->keys;
            while (own->name && strcmp(own->name, key->name) != 0)
                own++;
            if (!found || own->name)
                continue;
            scoped_free char *hint =
                xasprintf("it belongs in a rule for `protocol: %s`", protocol_names[other]);
            return fail_at(err, &found->at, hint, "this %s rule cannot have `%s`",
                           protocol_names[listing->protocol], key->name);
        }
    }
    return true;
}

static bool read_matcher(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct listing *listing = target;
    bool graphql = listing->protocol == PROTOCOL_WEBSOCKET && find_any(value, graphql_keys);
    const struct dialect *dialect = &dialects[graphql ? PROTOCOL_GRAPHQL : listing->protocol];
    scoped_json json_t *matcher = json_object();
    if (!check_dialect(listing, dialect, value, err) ||
        !schema_map(key, value, dialect->keys, matcher, err))
        return false;
    if (json_object_size(matcher) == 0)
        return fail_at(err, &value->at, "say what it matches", "a rule in `%s` is empty", key);
    return dialect->finish(listing, matcher, value, err);
}

static bool read_allow(const char *key, const struct tree *value, void *listing, struct error *err)
{
    static const struct schema_key keys[] = { { "allow", read_matcher }, { 0 } };
    if (value->kind != TREE_MAP || value->len == 0 || tree_find(value, "deny") ||
        tree_find(value, "method"))
        return fail_at(err, &value->at,
                       "write `- allow: {method: GET, path: \"/**\"}`; denials go in `deny_rules`",
                       "each of `%s` must be a map with just `allow`", key);
    return schema_map(key, value, keys, listing, err);
}

/* Lists */

/* GET allows and denies HEAD too, and sorts before it. `gets` collects those that have gone by. */
static bool is_implied(const json_t *matcher, json_t *gets)
{
    const char *method = json_get_string(matcher, "method") ?: "";
    if (!json_object_get(matcher, "path") ||
        (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0))
        return false;
    scoped_json json_t *rest = json_copy((json_t *)matcher);
    scoped_buf struct buf spelling = { 0 };
    json_object_del(rest, "method");
    canonical_write(&spelling, rest);
    if (strcmp(method, "GET") == 0)
        json_object_set_new(gets, spelling.data, json_true());
    return strcmp(method, "HEAD") == 0 && json_object_get(gets, spelling.data);
}

static json_t *sorted(json_t *matchers, bool deny)
{
    canonical_sort(matchers);
    scoped_json json_t *gets = json_object();
    json_t *list = json_array(), *matcher;
    size_t i;
    json_array_foreach (matchers, i, matcher)
        if (!is_implied(matcher, gets))
            json_array_append_new(list, deny ? json_incref(matcher)
                                             : json_pack("{s:O}", "allow", matcher));
    return list;
}

static bool read_list(const struct tree *written, struct listing *listing, json_t *endpoint,
                      struct error *err)
{
    const char *key = listing->deny ? "deny_rules" : "rules";
    const struct tree *value = tree_find(written, key);
    if (!value)
        return true;
    scoped_json json_t *matchers = listing->matchers = json_array();
    if (!schema_list(key, value, listing->deny ? read_matcher : read_allow, listing, err))
        return false;
    json_object_set_new(endpoint, key, sorted(matchers, listing->deny));
    return value->len > 0 ||
           fail_at(err, &value->at, "add a rule, or leave the key out", "`%s` is empty", key);
}

static bool read_access(const struct tree *written, enum protocol protocol, json_t *endpoint,
                        struct error *err)
{
    const struct tree *value = tree_find(written, "access");
    size_t access;
    if (!value)
        return true;
    if (!schema_word("access", value, access_names, &access, err))
        return false;
    if (tree_find(written, "rules"))
        return fail_at(err, &value->at, "keep one; `deny_rules` can narrow either",
                       "an endpoint has both `access` and `rules`");
    if (protocol >= PROTOCOL_JSON_RPC)
        return fail_at(err, &value->at, "list the methods in `rules`",
                       "`access` means nothing for %s", protocol_names[protocol]);
    json_object_set_new(endpoint, "access", json_string(access_names[access]));
    return true;
}

static bool check_messages(const struct tree *written, const json_t *endpoint, struct error *err)
{
    const json_t *rules = access_rules(endpoint, PROTOCOL_WEBSOCKET);
    bool by_operation = false, by_kind = false;
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *matcher = json_object_get(json_array_get(rules, i), "allow");
        by_operation |= json_object_get(matcher, "operation_type") != NULL;
        by_kind |= json_member_is(matcher, "method", "WEBSOCKET_TEXT");
    }
    return !by_operation || !by_kind ||
           fail_at(err, &written->at, "remove the rule for WEBSOCKET_TEXT",
                   "an endpoint allows some GraphQL operations, and also every message");
}

bool matchers_read(const struct tree *written, enum protocol protocol, json_t *endpoint,
                   struct error *err)
{
    const json_t *mcp = json_object_get(endpoint, "mcp");
    struct listing allows = { protocol, false, mcp }, denies = { protocol, true, mcp };
    if (!read_access(written, protocol, endpoint, err) ||
        !read_list(written, &allows, endpoint, err) || !read_list(written, &denies, endpoint, err))
        return false;
    access_prefer(endpoint, protocol);

    const struct tree *sweeping = allows.any_tool ?: denies.any_tool;
    if (allows.some_tool && sweeping)
        return fail_at(err, &sweeping->at, "name its tools too, or remove it",
                       "this rule %s every tool, so the rule that allows some has no effect",
                       allows.any_tool ? "allows" : "denies");
    if (!json_object_get(endpoint, "rules") && !json_object_get(endpoint, "access") &&
        !json_get_bool(mcp, "allow_all_known_mcp_methods"))
        return fail_at(err, &written->at,
                       protocol == PROTOCOL_MCP
                           ? "add `rules`, or `mcp: {allow_all_known_mcp_methods: true}`"
                       : protocol >= PROTOCOL_JSON_RPC ? "add `rules`"
                                                       : "add `rules`, or `access: full`",
                       "this %s endpoint allows no request", protocol_names[protocol]);
    return protocol != PROTOCOL_WEBSOCKET || check_messages(written, endpoint, err);
}

/* An entry describes one document, so it has names and not patterns. */
static bool read_registered(const struct tree *id, const struct tree *value, void *registry,
                            struct error *err)
{
    json_t *operation = json_object();
    json_object_set_new(registry, id->text, operation);
    if (!schema_visible("id", id, err) ||
        !schema_map(id->text, value, graphql_keys, operation, err) ||
        !need(operation, "operation_type", "query", value, err))
        return false;
    scoped_json json_t *fields = json_pack("{s:O*}", "any", json_object_get(operation, "fields"));
    return !(has_wildcard(fields) || has_wildcard(json_object_get(operation, "operation_type")) ||
             has_wildcard(json_object_get(operation, "operation_name"))) ||
           fail_at(err, &value->at, "describe the document as it is",
                   "the persisted query `%.200s` has a wildcard", id->text);
}

bool matcher_read_persisted(const char *key, const struct tree *value, void *endpoint,
                            struct error *err)
{
    scoped_json json_t *registry = json_object();
    if (!schema_entries(key, value, read_registered, registry, err))
        return false;
    if (json_object_size(registry) > 0)
        json_object_set(endpoint, key, registry);
    return true;
}
