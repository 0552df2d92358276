/* `services` and `--expose`. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/address.h"
#include "policy/host.h"
#include "policy/inbound/reading.h"

enum {
    MAX_NAME = 63,
    MAX_PATH = 1024,
};

static bool parse_port(const char *text, uint16_t *ret)
{
    uint64_t port;
    if (!text_to_number(text, UINT16_MAX, &port) || port == 0)
        return false;
    *ret = (uint16_t)port;
    return true;
}

bool service_parse_listen(const char *text, struct in6_addr *ret, uint16_t *ret_port)
{
    const char *colon = strrchr(text, ':');
    if (!colon || !parse_port(colon + 1, ret_port))
        return false;
    size_t bracket = text[0] == '[' && colon[-1] == ']';
    scoped_free char *address = xstrndup(text + bracket, (size_t)(colon - text) - 2 * bracket);
    return (strchr(address, ':') != NULL) == bracket && address_parse(address, ret);
}

/* Reading */

static bool read_port(const char *key, const struct tree *value, void *service, struct error *err)
{
    uint64_t port;
    if (!schema_number(key, value, 1, UINT16_MAX, &port, err))
        return false;
    json_object_set_new(service, key, json_integer((json_int_t)port));
    return true;
}

static bool read_path(const char *key, const struct tree *value, void *service, struct error *err)
{
    if (!schema_text(key, value, err))
        return false;
    const char *path = value->text;
    size_t len = strlen(path);
    if (path[0] != '/' || path[strspn(path, PLAIN_NAME_CHARS "~/")] || strstr(path, "//") ||
        strstr(path, "/.") || len > MAX_PATH)
        return fail_at(err, &value->at, "write it as /mcp, in letters, digits and `-._~`",
                       "`%.200s` is not a plain path", path);
    json_object_set_new(service, key, json_stringn(path, len - (len > 1 && path[len - 1] == '/')));
    return true;
}

static bool read_listen(const char *key, const struct tree *value, void *service, struct error *err)
{
    struct in6_addr address;
    uint16_t port;
    char text[ADDRESS_TEXT_SIZE];
    if (!schema_text(key, value, err))
        return false;
    if (!service_parse_listen(value->text, &address, &port))
        return fail_at(err, &value->at, "write it as 127.0.0.1:8443 or \"[::1]:8443\"",
                       "`%s` must be an IP address and a port, not `%.200s`", key, value->text);
    address_format(&address, text);
    scoped_free char *listen = host_with_port(text, port);
    json_object_set_new(service, key, json_string(listen));
    return true;
}

static json_t *add_service(struct inbound_draft *draft, const struct origin *at, struct error *err)
{
    draft->services = draft->services ?: json_array();
    if (json_array_size(draft->services) == INBOUND_MAX_SERVICES) {
        error_set(err, "policy_invalid", "a layer has at most %d services", INBOUND_MAX_SERVICES);
        error_set_origin(err, at, "expose fewer ports");
        return NULL;
    }
    json_t *service = json_object();
    draft_set_origin(service, at);
    json_array_append_new(draft->services, service);
    return service;
}

static bool read_service(const struct tree *name, const struct tree *value, void *draft,
                         struct error *err)
{
    static const struct schema_key keys[] = {
        { "port", read_port },     { "protocol", draft_read_protocol }, { "path", read_path },
        { "listen", read_listen }, { "description", schema_label },     { 0 },
    };
    size_t len = strspn(name->text, PLAIN_NAME_CHARS);
    if (len == 0 || len > MAX_NAME || name->text[len])
        return fail_at(err, &name->at, "use up to 63 letters, digits and `-._`",
                       "`%.200s` cannot name a service", name->text);
    json_t *service = add_service(draft, &name->at, err);
    if (!service || !schema_map(name->text, value, keys, service, err))
        return false;
    json_object_set_new(service, "name", json_string(name->text));
    return json_object_get(service, "port") ||
           fail_at(err, &name->at, "add the port that its server listens on, as `port: 8080`",
                   "the service `%s` has no `port`", name->text);
}

bool inbound_read_services(const char *key, const struct tree *value, void *draft,
                           struct error *err)
{
    return schema_entries(key, value, read_service, draft, err);
}

bool inbound_read_expose(const char *flag, const struct tree *value, void *draft, struct error *err)
{
    uint16_t port;
    if (!parse_port(value->text, &port))
        return fail_at(err, &value->at, "write --expose PORT",
                       "%s %.200s: a port must be a number from 1 to 65535", flag, value->text);
    json_t *service = add_service(draft, &value->at, err);
    return service && json_object_set_new(service, "port", json_integer(port)) == 0;
}

/* Merging */

static json_t *find_same(const json_t *list, size_t count, const json_t *service, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (json_equal(json_object_get(json_array_get(list, i), key),
                       json_object_get(service, key)))
            return json_array_get(list, i);
    return NULL;
}

/* What one layer leaves open about a port, another may say. */
static bool unite(json_t *held, json_t *service, struct error *err)
{
    struct origin at = draft_origin(service);
    const char *key;
    json_t *value;
    json_object_foreach (service, key, value) {
        const json_t *other = json_object_get(held, key);
        if (other && !json_equal(other, value) && strcmp(key, "at") != 0)
            return fail_at(err, &at, "make the two agree, or give each a port of its own",
                           "two services have the port %d, and differ in `%s`",
                           (int)json_get_integer(held, "port"), key);
    }
    json_object_update_missing(held, service);
    return true;
}

static bool settle_protocol(json_t *service, unsigned named, struct error *err)
{
    struct origin at = draft_origin(service);
    named &= ~(1U << PROTOCOL_TCP);
    if (!json_object_get(service, "protocol") && named) {
        if (named & (named - 1))
            return fail_at(err, &at,
                           "give it `protocol: a2a`, `mcp` or `tcp` under `services` in the policy",
                           "`inbound_policy` names several protocols, and the service on port %d "
                           "does not say which it speaks",
                           (int)json_get_integer(service, "port"));
        json_object_set_new(service, "protocol", json_string(protocol_names[__builtin_ctz(named)]));
    }
    if (draft_protocol(service) == PROTOCOL_TCP)
        json_object_del(service, "protocol");
    return json_object_get(service, "protocol") || !json_object_get(service, "path") ||
           fail_at(err, &at, "add `protocol: a2a` or `protocol: mcp`",
                   "a service without a protocol has no `path`");
}

bool services_settle(const json_t *services, unsigned named, json_t *section, struct error *err)
{
    scoped_json json_t *ports = json_array();
    size_t i;
    json_t *service;
    json_array_foreach (services, i, service) {
        json_t *held = find_same(ports, json_array_size(ports), service, "port");
        if (!held)
            json_array_append_new(ports, json_copy(service));
        else if (!unite(held, service, err))
            return false;
    }
    json_array_foreach (ports, i, service) {
        struct origin at = draft_origin(service);
        if (!json_object_get(service, "name"))
            json_object_set_new(service, "name",
                                json_sprintf("port-%d", (int)json_get_integer(service, "port")));
        const char *name = json_get_string(service, "name");
        if (find_same(ports, i, service, "name") || find_same(ports, i, service, "listen"))
            return fail_at(err, &at, "give each its own",
                           "the service `%s` has the name or the `listen` of another", name);
        if (!settle_protocol(service, named, err))
            return false;
        json_t *written = json_copy(service);
        json_object_del(written, "name");
        json_object_del(written, "at");
        json_object_set_new(section, name, written);
    }
    return true;
}
