#include "node/placement/loopback.h"

#include "compiler/compile.h"
#include "credential/encode.h"
#include "fleet/protocol.h"
#include "node/kept.h"
#include "policy/network.h"
#include "policy/policy.h"
#include "proxy/socket.h"

static bool has_loopback(const json_t *addresses)
{
    struct in6_addr address;
    for (size_t i = 0; i < json_array_size(addresses); i++)
        if (address_parse(json_string_value(json_array_get(addresses, i)), &address) &&
            socket_is_loopback(&address))
            return true;
    return false;
}

json_t *loopback_describe(const json_t *settings)
{
    const json_t *proxies = json_object_get(settings, "upstream_proxy");
    const json_t *servers[] = { json_object_get(settings, "opa"), json_object_get(proxies, "http"),
                                json_object_get(proxies, "other") };
    json_t *names = json_pack("[s]", HOST_MACHINE_NAME), *ports = json_array(), *pins;
    const char *name;
    json_object_foreach (json_object_get(settings, "hosts"), name, pins)
        if (has_loopback(pins))
            json_array_append_new(names, json_string(name));
    for (size_t i = 0; i < ARRAY_LEN(servers); i++)
        if (json_get_integer(servers[i], "port") > 0)
            json_array_append(ports, json_object_get(servers[i], "port"));
    return json_pack("{s:o, s:o}", "names", names, "ports", ports);
}

static json_t *allowed_ports(const struct box *box)
{
    struct error unheard; /* drift in the file is found by those who watch it */
    struct host host;
    scoped(compiled_free) struct compiled kept = { 0 };
    const json_t *own = json_object_get(json_object_get(box->record, "objects"), "loopback");
    const json_t *names = json_object_get(own, "names");
    if (!kept_read(box->node, box->record, &kept.bytes, &unheard) ||
        !(kept.policy = policy_load(buf_view(&kept.bytes), &unheard)))
        return NULL;
    json_t *ports = json_copy(json_object_get(own, "ports"));
    for (size_t i = 0; i < json_array_size(names); i++)
        if (host_parse(cursor_of(json_string_value(json_array_get(names, i)) ?: ""), &host, NULL))
            network_ports(kept.policy->network, &host, ports);
    return ports;
}

void loopback_bound(const struct box *box)
{
    scoped_json json_t *ports = allowed_ports(box);
    scoped_buf struct buf body = { 0 };
    for (size_t i = 0; i < json_array_size(ports); i++)
        buf_put_u32(&body, (uint32_t)json_integer_value(json_array_get(ports, i)));
    link_send(box->link, ENVOY_LOOPBACK, buf_view(&body), NULL, 0);
}
