#include "policy/endpoint.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/host.h"

#define LOOPBACK_HINT "for a service on this machine, name " HOST_MACHINE_NAME " and its port"

static bool check_reachable(const struct host *host, const struct origin *at, struct error *err)
{
    if (host->kind == HOST_INTERNAL ||
        (host->kind == HOST_PATTERN && text_ends_with(host->name, ".cordon.internal")))
        return schema_unsupported(at, "calls between sandboxes, as to", host->name, err);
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
    if (!host_parse_pattern((struct cursor){ text, strlen(text) }, &host, &why))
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

static bool add_port(const char *key, const struct tree *value, void *list, struct error *err)
{
    uint64_t port;
    if (!schema_number(key, value, 1, UINT16_MAX, &port, err))
        return false;
    json_array_append_new(list, json_integer((json_int_t)port));
    return true;
}

static bool read_ports(const char *key, const struct tree *value, void *endpoint, struct error *err)
{
    if (json_object_get(endpoint, "ports"))
        return fail_at(err, &value->at, "list them all in `ports`",
                       "an endpoint has both `port` and `ports`");
    json_t *list = json_array();
    json_object_set_new(endpoint, "ports", list);
    return strcmp(key, "port") == 0 ? add_port(key, value, list, err)
                                    : schema_list(key, value, add_port, list, err);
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

/* For a key whose first word is the default, and whose others are not enforced. */
static bool read_default(const char *key, const struct tree *value, const char *const *words,
                         struct error *err)
{
    size_t word;
    return schema_word(key, value, words, &word, err) &&
           (word == 0 || schema_unsupported(&value->at, key, words[word], err));
}

static bool read_protocol(const char *key, const struct tree *value, void *endpoint,
                          struct error *err)
{
    static const char *const words[] = { "tcp", "rest",     "websocket", "graphql",
                                         "mcp", "json-rpc", "a2a",       NULL };
    return read_default(key, value, words, err);
}

static bool read_enforcement(const char *key, const struct tree *value, void *endpoint,
                             struct error *err)
{
    return read_default(key, value, (const char *const[]){ "enforce", "audit", NULL }, err);
}

static bool read_access(const char *key, const struct tree *value, void *endpoint,
                        struct error *err)
{
    return read_default(key, value,
                        (const char *const[]){ "full", "read-only", "read-write", NULL }, err);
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

static const struct schema_key keys[] = {
    { "host", read_host },
    { "port", read_ports },
    { "ports", read_ports },
    { "allowed_ips", read_ranges },
    { "protocol", read_protocol },
    { "tls", read_tls },
    { "enforcement", read_enforcement },
    { "access", read_access },
    { "path" },
    { "rules" },
    { "deny_rules" },
    { "allow_encoded_slash" },
    { "request_body_credential_rewrite" },
    { "websocket_credential_rewrite" },
    { "allow_uninspected_credentials" },
    { "credential_binding" },
    { "credential_signing" },
    { "signing_service" },
    { "signing_region" },
    { "persisted_queries" },
    { "graphql_persisted_queries" },
    { "graphql_max_body_bytes" },
    { "mcp" },
    { "json_rpc" },
    { 0 },
};

bool endpoint_read(const char *key, const struct tree *value, void *list, struct error *err)
{
    json_t *endpoint = json_object();
    json_array_append_new(list, endpoint);
    if (!schema_map(key, value, keys, endpoint, err))
        return false;
    if (!json_object_get(endpoint, "host") && !json_object_get(endpoint, "allowed_ips"))
        return fail_at(err, &value->at, "add `host`, or `allowed_ips`", "an endpoint has no host");
    if (json_array_size(json_object_get(endpoint, "ports")) == 0)
        return fail_at(err, &value->at, "add `port: 443`, or a list in `ports`",
                       "an endpoint has no port");
    return true;
}

/* The colon before a port. An IPv6 address has one only after its brackets. */
static const char *port_colon(const char *flag)
{
    const char *colon = strrchr(flag, ':');
    if (!colon || strchr(flag, '/'))
        return NULL;
    return colon == strchr(flag, ':') || colon[-1] == ']' ? colon : NULL;
}

bool endpoint_read_flag(const char *flag, json_t *list, struct error *err)
{
    const struct origin nowhere = { 0 };
    const char *colon = port_colon(flag);
    uint64_t port = 0;
    if (colon && (!text_to_number(colon + 1, UINT16_MAX, &port) || port == 0))
        return fail_at(err, &nowhere, "write --allow HOST or --allow HOST:PORT",
                       "--allow %.300s: the port must be a number from 1 to 65535", flag);

    json_t *endpoint =
        colon ? json_pack("{s:[i]}", "ports", (int)port) : json_pack("{s:[i,i]}", "ports", 80, 443);
    json_array_append_new(list, endpoint);
    scoped_free char *host = xstrndup(flag, colon ? (size_t)(colon - flag) : strlen(flag));
    if (set_host(endpoint, host, &nowhere, err))
        return true;
    const struct error cause = *err;
    return fail_at_as(err, cause.code, &nowhere, cause.hint, "--allow: %s", cause.message);
}
