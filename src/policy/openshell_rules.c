/* Endpoints for OpenShell: each by itself, and then each pair that could meet on one connection,
 * which OpenShell either refuses or settles in its own way. */
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/access.h"
#include "policy/glob.h"
#include "policy/inspection.h"
#include "policy/openshell.h"
#include "policy/provider.h"

enum {
    MAX_WIDENED_STARS = 6,
};

struct exported {
    const char *rule;
    json_t *endpoint; /* a copy, being changed */
    bool open;        /* it allows everything only where nothing else has rules */
    bool for_some;    /* its rule has `binaries` */
};

static const char *text_of(const json_t *object, const char *key)
{
    return json_get_string(object, key) ?: "";
}

/* Matchers */

/* Outside paths, OpenShell's `*` stops at a dot. That only narrows an allow rule, but a deny rule
 * needs a second spelling for each star. */
static bool widen(const char *done, const char *rest, unsigned stars, json_t *any)
{
    size_t len = 0;
    for (bool in_class = false; rest[len] && (in_class || rest[len] != '*'); len++) {
        in_class = in_class ? rest[len] != ']' : rest[len] == '[';
        len += !in_class && rest[len] == '\\';
    }
    if (!rest[len])
        return json_array_append_new(any, json_sprintf("%s%s", done, rest)) == 0;
    const char *after = rest + len + strspn(rest + len, "*");
    scoped_free char *plain = xasprintf("%s%.*s*", done, (int)len, rest);
    scoped_free char *dotted = xasprintf("%s.**.*", plain);
    return stars < MAX_WIDENED_STARS && widen(plain, after, stars + 1, any) &&
           widen(dotted, after, stars + 1, any);
}

static bool widen_member(json_t *object, const char *key)
{
    json_t *globs = json_object_get(object, key);
    scoped_json json_t *given = json_is_string(globs) ? json_pack("[O]", globs)
                                                      : json_incref(json_object_get(globs, "any"));
    scoped_json json_t *any = json_array();
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!widen("", json_string_value(json_array_get(given, i)), 0, any))
            return false;
    if (json_array_size(any) > json_array_size(given))
        json_object_set_new(object, key, json_pack("{s:O}", "any", any));
    return true;
}

static bool widen_denial(json_t *matcher)
{
    json_t *query = json_object_get(matcher, "query"), *globs;
    const char *name;
    json_object_foreach (query, name, globs)
        if (!widen_member(query, name))
            return false;
    return widen_member(matcher, "tool");
}

static bool export_matchers(const struct exported *e, const char *key, struct error *err)
{
    bool deny = strcmp(key, "deny_rules") == 0;
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(e->endpoint, key), i, item) {
        json_t *matcher = deny ? item : json_object_get(item, "allow");
        const char *method = text_of(matcher, "method");
        if (json_member_is(e->endpoint, "protocol", "mcp") && pattern_has_wildcard(method) &&
            !text_after(method, "tools/"))
            return openshell_cannot(err, key, e->rule,
                                    "OpenShell takes wildcards only in MCP's tools/ methods",
                                    "name each method");
        if (json_object_get(matcher, "where"))
            return openshell_cannot(err, "where", e->rule, "OpenShell cannot match arguments",
                                    "allow or deny the tool as a whole");
        if (deny && !widen_denial(matcher))
            return openshell_cannot(err, key, e->rule, "a pattern has more than 6 stars",
                                    "use fewer");
    }
    return true;
}

/* One endpoint */

static void spell_out_limit(json_t *endpoint, const char *section, const char *key)
{
    if (section && !json_object_get(endpoint, section))
        json_object_set_new(endpoint, section, json_object());
    json_t *object = section ? json_object_get(endpoint, section) : endpoint;
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_integer(INSPECTION_BODY_BYTES));
}

static bool export_endpoint(struct exported *e, struct error *err)
{
    json_t *endpoint = e->endpoint;
    enum inspection_role role = inspection_role(endpoint);
    if (role == ROLE_LIMIT)
        return openshell_cannot(
            err, "deny_rules", e->rule, "OpenShell has no endpoint that denies and allows nothing",
            "pass the project's cordon.yaml with --policy, once you have read it");
    if (json_member_is(endpoint, "host", HOST_MACHINE_NAME))
        json_object_set_new(endpoint, "host", json_string(OPENSHELL_MACHINE_NAME));
    if (json_member_is(endpoint, "protocol", "a2a"))
        return openshell_cannot(err, "protocol", e->rule, "OpenShell cannot read A2A",
                                "use `protocol: json-rpc`, with each version's method names");
    if (text_ends_with(text_of(endpoint, "host"), ".cordon.internal"))
        return openshell_cannot(err, "host", e->rule, "OpenShell has no names for other sandboxes",
                                "remove the endpoint");
    if (json_member_is(endpoint, "protocol", "mcp") && !json_object_get(endpoint, "host"))
        return openshell_cannot(err, "host", e->rule, "OpenShell needs one for MCP", "add one");

    e->open = role == ROLE_OPEN && !json_get_bool(endpoint, "allow_uninspected_credentials") &&
              (json_object_get(endpoint, "credential_binding") ||
               json_object_get(endpoint, "credential_signing"));
    if (e->open)
        json_object_update_new(endpoint,
                               json_pack("{s:s, s:s}", "protocol", "rest", "access", "full"));
    if (text_after(e->rule, PROVIDER_RULE_PREFIX))
        json_object_del(endpoint, "credential_binding");

    enum protocol protocol = inspection_protocol(endpoint);
    if (protocol != PROTOCOL_TCP && !json_object_get(endpoint, "enforcement"))
        json_object_set_new(endpoint, "enforcement", json_string("enforce"));
    if (protocol == PROTOCOL_GRAPHQL)
        spell_out_limit(endpoint, NULL, "graphql_max_body_bytes");
    else if (protocol > PROTOCOL_GRAPHQL)
        spell_out_limit(endpoint, protocol == PROTOCOL_MCP ? "mcp" : "json_rpc", "max_body_bytes");
    return export_matchers(e, "rules", err) && export_matchers(e, "deny_rules", err);
}

/* Pairs. Where it cannot tell whether two patterns meet, it takes them to. */

static bool hosts_meet(const char *a, const char *b)
{
    if (!a[0] || !b[0])
        return true;
    if (!strchr(a, '*') || !strchr(b, '*'))
        return host_matches(a, b) || host_matches(b, a);
    a = strrchr(a, '*') + 1;
    b = strrchr(b, '*') + 1;
    return text_ends_with(a, b) || text_ends_with(b, a);
}

static bool ports_meet(const json_t *a, const json_t *b)
{
    for (size_t i = 0, j = 0; i < json_array_size(a) && j < json_array_size(b);) {
        json_int_t order =
            json_integer_value(json_array_get(a, i)) - json_integer_value(json_array_get(b, j));
        if (order == 0)
            return true;
        ++*(order < 0 ? &i : &j);
    }
    return false;
}

static bool paths_meet(const char *a, const char *b)
{
    if (!pattern_has_wildcard(a) && !pattern_has_wildcard(b))
        return !a[0] || !b[0] || strcmp(a, b) == 0;
    return strncmp(a, b, MIN(strcspn(a, "*?[{\\"), strcspn(b, "*?[{\\"))) == 0;
}

static bool meet(const json_t *a, const json_t *b)
{
    return hosts_meet(text_of(a, "host"), text_of(b, "host")) &&
           ports_meet(json_object_get(a, "ports"), json_object_get(b, "ports"));
}

static const char *first_difference(const json_t *a, const json_t *b, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *left = json_object_get(a, *keys), *right = json_object_get(b, *keys);
        if (left != right && !json_equal(left, right))
            return *keys;
    }
    return NULL;
}

/* OpenShell lets a REST rule allow what an endpoint of another protocol, GraphQL apart, refuses. */
static bool rest_lifts(const json_t *rest, const json_t *other)
{
    enum protocol protocol = inspection_protocol(other);
    if (inspection_protocol(rest) != PROTOCOL_REST || protocol == PROTOCOL_REST ||
        protocol == PROTOCOL_GRAPHQL)
        return false;
    const json_t *rules = access_rules(rest, PROTOCOL_REST);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *matcher = json_object_get(json_array_get(rules, i), "allow");
        if ((json_member_is(matcher, "method", "*") ||
             json_member_is(matcher, "method",
                            protocol == PROTOCOL_WEBSOCKET ? "WEBSOCKET_TEXT" : "POST")) &&
            paths_meet(text_of(matcher, "path"), text_of(other, "path")))
            return true;
    }
    return false;
}

/* It also reads a request in one way only, that of the more specific path. */
static bool shadows(const json_t *a, const json_t *b)
{
    return inspection_protocol(b) >= PROTOCOL_GRAPHQL && json_object_get(b, "deny_rules") &&
           inspection_protocol(a) != inspection_protocol(b) &&
           glob_literal_len(text_of(a, "path")) > glob_literal_len(text_of(b, "path"));
}

static bool has_settings(const json_t *endpoint)
{
    return json_object_get(endpoint, "protocol") || json_object_get(endpoint, "allowed_ips") ||
           json_object_get(endpoint, "tls") || json_object_get(endpoint, "credential_binding");
}

static const char *find_conflict(const json_t *a, const json_t *b)
{
    static const char *const of_connection[] = { "tls", "allowed_ips", NULL };
    static const char *const of_request[] = {
        "protocol",
        "allow_encoded_slash",
        "websocket_credential_rewrite",
        "request_body_credential_rewrite",
        "credential_signing",
        "signing_service",
        "signing_region",
        "credential_binding",
        "graphql_max_body_bytes",
        "json_rpc",
        "mcp",
        NULL,
    };
    const char *key = first_difference(a, b, of_connection);
    const char *a_path = text_of(a, "path"), *b_path = text_of(b, "path");
    if (key || !has_settings(a) || !has_settings(b) || !paths_meet(a_path, b_path))
        return key;
    if (glob_literal_len(a_path) == glob_literal_len(b_path) &&
        (key = first_difference(a, b, of_request)))
        return key;
    if (!json_object_get(a, "protocol") || !json_object_get(b, "protocol"))
        return NULL;
    if (rest_lifts(a, b) || rest_lifts(b, a))
        return "rules";
    if (shadows(a, b) || shadows(b, a))
        return "deny_rules";
    return first_difference(a, b, (const char *const[]){ "enforcement", NULL });
}

static bool check_pairs(const struct exported *all, size_t count, struct error *err)
{
    for (const struct exported *a = all; a < all + count; a++) {
        for (const struct exported *b = a + 1; b < all + count; b++) {
            const char *key =
                meet(a->endpoint, b->endpoint) ? find_conflict(a->endpoint, b->endpoint) : NULL;
            if (!key)
                continue;
            scoped_free char *where = xasprintf("%s and %s, at %s", a->rule, b->rule,
                                                json_get_string(a->endpoint, "host") ?: "any host");
            return openshell_cannot(
                err, key, where,
                "the endpoints overlap, and OpenShell would refuse that or let "
                "one lift the other",
                "make them agree, or give them hosts, ports or paths of their own");
        }
    }
    return true;
}

/* As `access: full`, an open endpoint would lift the rules beside it. As a tunnel it yields to
 * them, in OpenShell too, but can hold no path. */
static bool make_way(const struct exported *e, const struct exported *all, size_t count,
                     struct error *err)
{
    bool supplied = text_after(e->rule, PROVIDER_RULE_PREFIX);
    for (const struct exported *other = all; (e->open || supplied) && other < all + count;
         other++) {
        if (other->open || !json_object_get(other->endpoint, "protocol") ||
            !meet(e->endpoint, other->endpoint))
            continue;
        if (supplied && !text_after(other->rule, PROVIDER_RULE_PREFIX) &&
            (e->open ? other->for_some : json_object_get(e->endpoint, "protocol") != NULL))
            return openshell_cannot(err, "endpoints", e->rule,
                                    "OpenShell would let them lift the rules for the same host",
                                    "leave the provider out, and attach it in OpenShell");
        if (!e->open)
            continue;
        if (json_object_get(e->endpoint, "path"))
            return openshell_cannot(err, "path", e->rule,
                                    "OpenShell would let it lift the rules for the same host",
                                    "leave the provider out, and attach it in OpenShell");
        json_object_del(e->endpoint, "protocol");
        json_object_del(e->endpoint, "access");
        json_object_del(e->endpoint, "enforcement");
    }
    return true;
}

json_t *openshell_rules(const json_t *rules, struct error *err)
{
    scoped_json json_t *out = json_object();
    scoped_free struct exported *all = xnew(struct exported);
    size_t count = 0, i;
    const char *id;
    json_t *rule, *endpoint;
    json_object_foreach ((json_t *)rules, id, rule) {
        json_t *endpoints = json_deep_copy(json_object_get(rule, "endpoints"));
        json_t *binaries =
            json_incref(json_object_get(rule, "binaries")) ?: json_pack("[{s:s}]", "path", "/**");
        json_object_set_new(
            out, id,
            json_pack("{s:s, s:o, s:o}", "name", id, "endpoints", endpoints, "binaries", binaries));
        all = xreallocarray(all, count + json_array_size(endpoints) + 1, sizeof *all);
        json_array_foreach (endpoints, i, endpoint) {
            all[count] =
                (struct exported){ id, endpoint, .for_some = json_object_get(rule, "binaries") };
            if (!export_endpoint(&all[count++], err))
                return NULL;
        }
    }
    for (i = 0; i < count; i++)
        if (!make_way(&all[i], all, count, err))
            return NULL;
    return check_pairs(all, count, err) ? move_ptr(&out) : NULL;
}
