#include "node/identity.h"

#include "base/alloc.h"
#include "node/api.h"

char *identity_of(const json_t *settings, const char *name)
{
    return xasprintf("spiffe://openshell.local/openshell/sandbox/%s", name);
}

void identity_deliver(struct box *box)
{
}

const struct api_route identity_routes[] = {
    { 0 },
};
