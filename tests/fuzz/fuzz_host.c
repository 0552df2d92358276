/* A normal form is its own normal form, and no name is one that the resolver reads as a number. */
#include <arpa/inet.h>
#include <string.h>

#include "policy/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct host host, again;
    if (!host_parse_pattern((struct cursor){ (const char *)data, size }, &host, NULL))
        return 0;
    require(host_parse_pattern((struct cursor){ host.name, strlen(host.name) }, &again, NULL));
    require(again.kind == host.kind && strcmp(again.name, host.name) == 0);
    require(host_matches(host.name, host.name));

    struct in_addr v4;
    require(host.kind == HOST_ADDRESS || !inet_aton(host.name, &v4));
    return 0;
}
