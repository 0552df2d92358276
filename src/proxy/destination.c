#include "proxy/destination.h"

#include <string.h>

static const char *const loopbacks[] = { "127.0.0.1", "::1" };

bool destination_init(struct destination *to, const struct names *names,
                      const struct in6_addr *dialled, uint16_t port)
{
    to->port = port;
    to->dialled = *dialled;
    const char *name = names_find(names, dialled);
    if (name && host_parse(cursor_of(name), &to->host, NULL))
        return true;
    host_from_address(dialled, &to->host);
    return !names_cover(dialled);
}

static void add_text(struct addresses *list, const char *text)
{
    struct in6_addr address;
    if (text && address_parse(text, &address))
        addresses_add(list, &address);
}

bool destination_fixed(const struct destination *to, const json_t *settings, struct addresses *ret)
{
    const json_t *pins = json_object_get(json_object_get(settings, "hosts"), to->host.name);
    ret->count = 0;
    if (to->host.kind == HOST_ADDRESS) {
        addresses_add(ret, &to->host.address);
    } else if (pins) {
        for (size_t i = 0; i < json_array_size(pins); i++)
            add_text(ret, json_string_value(json_array_get(pins, i)));
    } else if (to->host.kind == HOST_MACHINE) {
        for (size_t i = 0; i < ARRAY_LEN(loopbacks); i++)
            add_text(ret, loopbacks[i]);
    }
    return pins || to->host.kind != HOST_NAME;
}

bool destination_is_local(const struct destination *to, const json_t *settings)
{
    struct addresses fixed;
    if (to->host.kind == HOST_INTERNAL)
        return true;
    bool local = destination_fixed(to, settings, &fixed);
    for (const struct in6_addr *at = fixed.items; local && at < fixed.items + fixed.count; at++)
        local =
            IN6_IS_ADDR_V4MAPPED(at) ? at->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(at);
    return local;
}

/* Development servers often answer only to the names that they have on their own machine. */
static bool is_loopback_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(loopbacks); i++)
        if (strcmp(name, loopbacks[i]) == 0)
            return true;
    return strcmp(name, "localhost") == 0;
}

bool destination_agrees(const struct destination *to, struct cursor name)
{
    struct host said;
    if (cursor_is(name, to->host.name))
        return true;
    if (!host_parse(name, &said, NULL))
        return false;
    return strcmp(said.name, to->host.name) == 0 ||
           (said.kind == HOST_ADDRESS && IN6_ARE_ADDR_EQUAL(&said.address, &to->dialled)) ||
           (to->host.kind == HOST_MACHINE && is_loopback_name(said.name));
}

bool destination_is_web(const struct destination *to)
{
    return to->port == 80 || to->port == 443;
}

struct audit_connection destination_event(const struct destination *to, const struct actor *actor,
                                          const char *address)
{
    bool named = to->host.kind != HOST_ADDRESS;
    return (struct audit_connection){
        .actor = actor,
        .name = named ? to->host.name : NULL,
        .address = named ? address : to->host.name,
        .port = to->port,
    };
}

char *destination_remedy(const struct network_policy *policy, const struct destination *to,
                         enum network_reason reason, const char *address)
{
    const char *name = to->host.name;
    if (reason == NETWORK_ADDRESS_FORBIDDEN || reason == NETWORK_ADDRESS_RULED ||
        reason == NETWORK_DENY_RULE || network_locked_by(policy))
        return NULL;
    if (reason == NETWORK_ADDRESS_UNLISTED)
        return xasprintf("allowed_ips: [\"%s\"]", address);
    if (strchr(name, ':'))
        return xasprintf("--allow '[%s]:%u'", name, to->port);
    if (destination_is_web(to) && to->host.kind == HOST_NAME)
        return xasprintf("--allow %s", name);
    return xasprintf("--allow %s:%u", name, to->port);
}
