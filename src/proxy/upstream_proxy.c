#include "proxy/upstream_proxy.h"

#include <string.h>

#include "base/text.h"

enum {
    HTTP_PORT = 80,
};

/* A name covers itself and all beneath it. A range covers only what was dialled by address. */
static bool covers(const json_t *entry, const struct host *host, uint16_t port)
{
    const char *name = json_get_string(entry, "name"), *range = json_get_string(entry, "range");
    json_int_t only_port = json_get_integer(entry, "port");
    struct cidr cidr;
    if (only_port != 0 && only_port != port)
        return false;
    if (range)
        return host->kind == HOST_ADDRESS && cidr_parse(range, &cidr) &&
               cidr_contains(&cidr, &host->address);
    if (!name)
        return true;
    if (host->kind != HOST_NAME || !text_ends_with(host->name, name))
        return false;
    size_t before = strlen(host->name) - strlen(name);
    return before == 0 || host->name[before - 1] == '.';
}

const json_t *upstream_proxy_find(const json_t *setting, const struct host *host, uint16_t port)
{
    const json_t *exceptions = json_object_get(setting, "no_proxy");
    if (host->kind != HOST_NAME && host->kind != HOST_ADDRESS)
        return NULL;
    for (size_t i = 0; i < json_array_size(exceptions); i++)
        if (covers(json_array_get(exceptions, i), host, port))
            return NULL;
    return json_object_get(setting, port == HTTP_PORT ? "http" : "other");
}
