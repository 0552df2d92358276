#include "policy/endpoint.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/inspection.h"
#include "policy/matcher_read.h"
#include "policy/provider.h"
#include "policy/rules.h"

#define LOOPBACK_HINT "for a service on this machine, name " HOST_MACHINE_NAME " and its port"

static bool check_reachable(const struct host *host, const struct origin *at, struct error *err)
{
    if (strcmp(host->name, "cordon.internal") == 0)
        return fail_at(err, at, "remove it; for another sandbox, write NAME.cordon.internal",
                       "`cordon.internal` is open to every sandbox, and needs no rule");
    if (strcmp(host->name, "localhost") == 0)
        return fail_at(err, at, LOOPBACK_HINT,
                       "`localhost` is the sandbox itself, and needs no rule");
    if (host->kind != HOST_ADDRESS)
        return true;
    struct address_class class = address_classify(&host->address);
    return class.scope != ADDRESS_FORBIDDEN ||
           fail_at(err, at, LOOPBACK_HINT, "no policy can allow the %s address %s", class.name,
                   host->name);
}

static bool set_host(json_t *endpoint, const char *text, const struct origin *at, struct error *err)
{
    struct host host;
    const char *why;
    if (strchr(text, '/'))
        return fail_at(err, at,
                       "give the host alone, without scheme or path; a range of addresses "
                       "goes in allowed_ips",
                       "`%.300s` is not a host: it holds a `/`", text);
    if (!host_parse_pattern(cursor_of(text), &host, &why))
        return fail_at(err, at,
                       "write a name such as api.example.com or \"*.example.com\", or an "
                       "address",
                       "`%.300s` is not a host: it %s", text, why);
    json_object_set_new(endpoint, "host", json_string(host.name));
    return check_reachable(&host, at, err);
}

static bool read_host(const char *key, const struct tree *value, void *endpoint, struct error *err)
{
    return schema_text(key, value, err) && set_host(endpoint, value->text, &value->at, err);
}

static bool read_ports(const char *key, const struct tree *value, void *endpoint, struct error *err)
{
    if (json_object_get(endpoint, "ports"))
        return fail_at(err, &value->at, "list them all in `ports`",
                       "an endpoint has both `port` and `ports`");
    json_t *list = json_array();
    json_object_set_new(endpoint, "ports", list);
    return strcmp(key, "port") == 0 ? schema_add_port(key, value, list, err)
                                    : schema_list(key, value, schema_add_port, list, err);
}

/* A wider range may hold such addresses too; the decision leaves them out. */
static const char *wholly_forbidden(const struct cidr *range)
{
    struct in6_addr last = range->base;
    for (unsigned bit = range->bits; bit < 128; bit++)
        last.s6_addr[bit / 8] |= 0x80 >> bit % 8;
    struct address_class low = address_classify(&range->base), high = address_classify(&last);
    return low.scope == ADDRESS_FORBIDDEN && strcmp(low.name, high.name) == 0 ? low.name : NULL;
}

static bool add_range(const char *key, const struct tree *value, void *list, struct error *err)
{
    struct cidr range;
    if (!schema_text(key, value, err))
        return false;
    if (!cidr_parse(value->text, &range))
        return fail_at(err, &value->at, "write an address, or a range such as 10.0.0.0/8",
                       "`%.200s` is not a range of addresses", value->text);
    const char *class = wholly_forbidden(&range);
    if (class)
        return fail_at(err, &value->at, LOOPBACK_HINT, "no policy can allow the %s range %s", class,
                       value->text);
    char text[CIDR_TEXT_SIZE];
    cidr_format(&range, text);
    strv_add(list, text);
    return true;
}

static bool read_ranges(const char *key, const struct tree *value, void *endpoint,
                        struct error *err)
{
    scoped_strv struct strv ranges = { 0 };
    if (!schema_list(key, value, add_range, &ranges, err))
        return false;
    if (ranges.len == 0)
        return fail_at(err, &value->at, "list a range, or leave the key out",
                       "`%s` is empty, so the endpoint would allow nothing", key);
    strv_sort_unique(&ranges);
    json_object_set_new(endpoint, key, json_from_strv(&ranges));
    return true;
}

/* The effective form leaves every default out. */

/* For a key whose first word is the default. */
static bool read_choice(const char *key, const struct tree *value, const char *const *words,
                        json_t *endpoint, struct error *err)
{
    size_t word;
    if (!schema_word(key, value, words, &word, err))
        return false;
    if (word > 0)
        json_object_set_new(endpoint, key, json_string(words[word]));
    return true;
}

static bool read_protocol(const char *key, const struct tree *value, void *endpoint,
                          struct error *err)
{
    if (value->kind == TREE_TEXT && strcasecmp(value->text, "sql") == 0)
        return schema_unsupported(&value->at, key, value->text, err);
    return read_choice(key, value, protocol_names, endpoint, err);
}

static bool read_enforcement(const char *key, const struct tree *value, void *endpoint,
                             struct error *err)
{
    return read_choice(key, value, (const char *const[]){ "enforce", "audit", NULL }, endpoint,
                       err);
}

static bool read_persisted(const char *key, const struct tree *value, void *endpoint,
                           struct error *err)
{
    return read_choice(key, value, (const char *const[]){ "deny", "allow_registered", NULL },
                       endpoint, err);
}

/* OpenShell's older words have no effect. */
static bool read_tls(const char *key, const struct tree *value, void *endpoint, struct error *err)
{
    static const char *const words[] = { "skip", "terminate", "passthrough", NULL };
    size_t word;
    if (!schema_word(key, value, words, &word, err))
        return false;
    if (word == 0)
        json_object_set_new(endpoint, key, json_string(words[word]));
    return true;
}

static bool read_switch(const char *key, const struct tree *value, void *object, struct error *err)
{
    bool on;
    if (!schema_bool(key, value, &on, err))
        return false;
    if (on != (strcmp(key, "strict_tool_names") == 0))
        json_object_set_new(object, key, json_boolean(on));
    return true;
}

static bool read_limit(const char *key, const struct tree *value, void *object, struct error *err)
{
    uint64_t bytes;
    if (!schema_number(key, value, 1, INSPECTION_MAX_BODY_BYTES, &bytes, err))
        return false;
    if (bytes != INSPECTION_BODY_BYTES)
        json_object_set_new(object, key, json_integer((json_int_t)bytes));
    return true;
}

static bool read_signing(const char *key, const struct tree *value, void *endpoint,
                         struct error *err)
{
    size_t word;
    if (!schema_word(key, value, signing_names, &word, err))
        return false;
    json_object_set_new(endpoint, key, json_string(signing_names[word]));
    return true;
}

/* A service and a region go into a header, so they are held to a provider's alphabet too. */
static bool read_name(const char *key, const struct tree *value, void *object, struct error *err)
{
    if (!provider_check_name(key, value, err))
        return false;
    json_object_set_new(object, key, json_string(value->text));
    return true;
}

static bool add_version(const char *key, const struct tree *value, void *list, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    strv_add(list, value->text);
    return fnmatch("20[0-9][0-9]-[01][0-9]-[0-3][0-9]", value->text, 0) == 0 ||
           fail_at(err, &value->at, "write a date such as 2025-11-25",
                   "`%.200s` is not a revision of MCP", value->text);
}

static bool read_versions(const char *key, const struct tree *value, void *mcp, struct error *err)
{
    scoped_strv struct strv versions = { 0 };
    if (!schema_list(key, value, add_version, &versions, err))
        return false;
    strv_sort_unique(&versions);
    json_object_set_new(mcp, key, json_from_strv(&versions));
    return versions.len > 0 || fail_at(err, &value->at, "list one, or leave the key out",
                                       "`%s` is empty, so the endpoint would allow nothing", key);
}

static bool read_section(const char *key, const struct tree *value, const struct schema_key *keys,
                         json_t *endpoint, struct error *err)
{
    scoped_json json_t *section = json_object();
    if (!schema_map(key, value, keys, section, err))
        return false;
    if (json_object_size(section) > 0)
        json_object_set(endpoint, key, section);
    return true;
}

static bool read_mcp(const char *key, const struct tree *value, void *endpoint, struct error *err)
{
    static const struct schema_key keys[] = {
        { "max_body_bytes", read_limit },
        { "strict_tool_names", read_switch },
        { "allow_all_known_mcp_methods", read_switch },
        { "versions", read_versions },
        { 0 },
    };
    return read_section(key, value, keys, endpoint, err);
}

static bool read_json_rpc(const char *key, const struct tree *value, void *endpoint,
                          struct error *err)
{
    static const struct schema_key keys[] = { { "max_body_bytes", read_limit }, { 0 } };
    return read_section(key, value, keys, endpoint, err);
}

static bool read_binding(const char *key, const struct tree *value, void *endpoint,
                         struct error *err)
{
    static const struct schema_key keys[] = { { "provider", read_name }, { 0 } };
    return read_section(key, value, keys, endpoint, err) &&
           (json_object_get(endpoint, key) ||
            fail_at(err, &value->at, "write {provider: NAME}", "`%s` names no provider", key));
}

/* What a matcher may hold depends on the protocol, which may come after it. */
static bool read_later(const char *key, const struct tree *value, void *endpoint, struct error *err)
{
    return true;
}

static const struct schema_key keys[] = {
    { "host", read_host },
    { "port", read_ports },
    { "ports", read_ports },
    { "allowed_ips", read_ranges },
    { "protocol", read_protocol },
    { "tls", read_tls },
    { "enforcement", read_enforcement },
    { "path", matcher_read_path },
    { "access", read_later },
    { "rules", read_later },
    { "deny_rules", read_later },
    { "allow_encoded_slash", read_switch },
    { "request_body_credential_rewrite", read_switch },
    { "websocket_credential_rewrite", read_switch },
    { "allow_uninspected_credentials", read_switch },
    { "credential_binding", read_binding },
    { "credential_signing", read_signing },
    { "signing_service", read_name },
    { "signing_region", read_name },
    { "persisted_queries", read_persisted },
    { "graphql_persisted_queries", matcher_read_persisted },
    { "graphql_max_body_bytes", read_limit },
    { "mcp", read_mcp },
    { "json_rpc", read_json_rpc },
    { 0 },
};

static bool has(const json_t *endpoint, const char *key)
{
    return json_object_get(endpoint, key) != NULL;
}

static bool is_written(const struct tree *written, const char *key, const char *word)
{
    const struct tree *value = tree_find(written, key);
    return value && value->kind == TREE_TEXT && strcasecmp(value->text, word) == 0;
}

/* Keys that mean something only with certain protocols, or only with or without another key. */
static bool check_company(const struct tree *written, const json_t *endpoint, struct error *err)
{
    enum {
        GRAPHQL = 1 << PROTOCOL_GRAPHQL | 1 << PROTOCOL_WEBSOCKET
    };
    static const struct {
        const char *key, *needs, *excludes;
        unsigned protocols;
    } rows[] = {
        { "mcp", "protocol: mcp", .protocols = 1 << PROTOCOL_MCP },
        { "json_rpc", "protocol: json-rpc",
          .protocols = 1 << PROTOCOL_JSON_RPC | 1 << PROTOCOL_MCP | 1 << PROTOCOL_A2A },
        { "persisted_queries", "protocol: graphql", .protocols = GRAPHQL },
        { "graphql_persisted_queries", "protocol: graphql", .protocols = GRAPHQL },
        { "graphql_max_body_bytes", "protocol: graphql", .protocols = GRAPHQL },
        { "credential_signing", "signing_service", "request_body_credential_rewrite" },
        { "signing_service", "credential_signing" },
        { "signing_region", "credential_signing" },
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        if (!has(endpoint, rows[i].key))
            continue;
        const struct origin *at = &tree_find(written, rows[i].key)->at;
        if (rows[i].protocols ? !(rows[i].protocols >> inspection_protocol(endpoint) & 1)
                              : !has(endpoint, rows[i].needs))
            return fail_at(err, at, "add that, or remove the key", "`%s` needs `%s`", rows[i].key,
                           rows[i].needs);
        if (rows[i].excludes && has(endpoint, rows[i].excludes))
            return fail_at(err, at, "keep one", "an endpoint has both `%s` and `%s`", rows[i].key,
                           rows[i].excludes);
    }
    return true;
}

/* Whatever narrows requests means `rest`, and is never dropped for want of a protocol. */
static bool read_requests(const struct tree *written, json_t *endpoint, struct error *err)
{
    bool listed = tree_find(written, "rules") || tree_find(written, "deny_rules");
    if (json_member_is(endpoint, "path", "/**"))
        json_object_del(endpoint, "path");
    if (!has(endpoint, "protocol")) {
        bool full = !tree_find(written, "access") || is_written(written, "access", "full");
        if (full && !listed && !has(endpoint, "path")) {
            json_object_del(endpoint, "enforcement");
            return true;
        }
        json_object_set_new(endpoint, "protocol", json_string(protocol_names[PROTOCOL_REST]));
        if (full && !listed)
            json_object_set_new(endpoint, "access", json_string("full"));
    }
    return matchers_read(written, inspection_protocol(endpoint), endpoint, err);
}

static void forget_rules(json_t *endpoint)
{
    json_object_del(endpoint, "protocol");
    json_object_del(endpoint, "access");
    json_object_del(endpoint, "enforcement");
}

static bool allows_all(const json_t *endpoint)
{
    return inspection_protocol(endpoint) == PROTOCOL_REST && !has(endpoint, "deny_rules") &&
           json_member_is(endpoint, "access", "full");
}

/* An author who asks for a tunnel gets one, or is told why not. */
static bool check_tunnel(const struct tree *written, json_t *endpoint, struct error *err)
{
    const char *asked = has(endpoint, "tls")                     ? "tls: skip"
                        : is_written(written, "protocol", "tcp") ? "protocol: tcp"
                                                                 : NULL;
    if (!asked)
        return true;
    if (allows_all(endpoint) && !has(endpoint, "path"))
        forget_rules(endpoint);
    if (has(endpoint, "protocol") || has(endpoint, "credential_signing"))
        return fail_at(err, &written->at, "remove one or the other",
                       "`%s` leaves requests unread, so they cannot be %s", asked,
                       has(endpoint, "protocol") ? "held to rules" : "signed");
    return !has(endpoint, "credential_binding") || has(endpoint, "allow_uninspected_credentials") ||
           fail_at(err, &written->at, "remove that, or add `allow_uninspected_credentials: true`",
                   "`%s` leaves requests unread, so no secret can be put into them", asked);
}

/* OpenShell keeps one limit for both stanzas, and takes MCP's first. */
static void join_limits(json_t *endpoint)
{
    json_t *json_rpc = json_object_get(endpoint, "json_rpc");
    if (!json_rpc || inspection_protocol(endpoint) != PROTOCOL_MCP)
        return;
    json_object_update(json_rpc, json_object_get(endpoint, "mcp"));
    json_object_set(endpoint, "mcp", json_rpc);
    json_object_del(endpoint, "json_rpc");
}

bool endpoint_read(const char *key, const struct tree *value, void *list, struct error *err)
{
    json_t *endpoint = json_object();
    json_array_append_new(list, endpoint);
    if (!schema_map(key, value, keys, endpoint, err))
        return false;
    if (!has(endpoint, "host") && !has(endpoint, "allowed_ips"))
        return fail_at(err, &value->at, "add `host`, or `allowed_ips`", "an endpoint has no host");
    if (json_array_size(json_object_get(endpoint, "ports")) == 0)
        return fail_at(err, &value->at, "add `port: 443`, or a list in `ports`",
                       "an endpoint has no port");
    if (!check_company(value, endpoint, err) || !read_requests(value, endpoint, err))
        return false;
    rules_sort_ports(json_object_get(endpoint, "ports"));
    join_limits(endpoint);
    return check_tunnel(value, endpoint, err);
}

bool endpoint_bind(json_t *endpoint, const struct tree *written, const char *provider,
                   struct error *err)
{
    json_object_set_new(endpoint, "credential_binding", json_pack("{s:s}", "provider", provider));
    if (allows_all(endpoint)) {
        forget_rules(endpoint);
        json_object_del(endpoint, "allow_uninspected_credentials"); /* it asked to be inspected */
    }
    return !written || check_tunnel(written, endpoint, err);
}

json_t *endpoint_denials(const json_t *endpoint)
{
    static const char *const kept[] = {
        "host", "ports", "protocol", "path", "deny_rules", "allow_encoded_slash",
    };
    if (!has(endpoint, "deny_rules") || has(endpoint, "enforcement"))
        return NULL;
    json_t *limit = json_object();
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        json_object_set(limit, kept[i], json_object_get(endpoint, kept[i]));
    if (!has(endpoint, "host"))
        json_object_set(limit, "allowed_ips", json_object_get(endpoint, "allowed_ips"));
    return limit;
}

/* The colon before a port. An IPv6 address has one only after its brackets. */
static const char *port_colon(const char *flag)
{
    const char *colon = strrchr(flag, ':');
    if (!colon || strchr(flag, '/'))
        return NULL;
    return colon == strchr(flag, ':') || colon[-1] == ']' ? colon : NULL;
}

bool endpoint_read_flag(const char *option, const char *flag, bool plain_too, json_t *list,
                        struct error *err)
{
    const struct origin nowhere = { 0 };
    const char *colon = port_colon(flag);
    uint64_t port = 0;
    if (colon && (!text_to_number(colon + 1, UINT16_MAX, &port) || port == 0))
        return fail_at(err, &nowhere, "write HOST or HOST:PORT",
                       "%s %.300s: the port must be a number from 1 to 65535", option, flag);

    json_t *endpoint = colon || !plain_too ? json_pack("{s:[i]}", "ports", colon ? (int)port : 443)
                                           : json_pack("{s:[i,i]}", "ports", 80, 443);
    json_array_append_new(list, endpoint);
    scoped_free char *host = xstrndup(flag, colon ? (size_t)(colon - flag) : strlen(flag));
    if (set_host(endpoint, host, &nowhere, err))
        return true;
    const struct error cause = *err;
    return fail_at_as(err, cause.code, &nowhere, cause.hint, "%s: %s", option, cause.message);
}
