#include "node/placement/placement.h"

#include "node/placement/consult.h"
#include "node/placement/conversation.h"

const struct contract *contract_of(const json_t *record)
{
    return json_object_get(json_object_get(record, "objects"), "place") ? &remote_contract
                                                                        : &local_contract;
}

const json_t *placement_capabilities(struct node *node, const char *driver, struct error *err)
{
    return consult(node, driver, NULL, NULL, CAPABILITIES_SECONDS, err);
}

const json_t *placement_advert(struct node *node, const char *driver, struct error *err)
{
    return json_object_get(placement_capabilities(node, driver, err), "advert");
}

static const json_t *find_advert(void *node, const char *driver, struct error *err)
{
    return placement_advert(node, driver, err);
}

bool placement_compile(struct node *node, const json_t *request, struct compiled *ret,
                       struct error *err)
{
    return compile_request(request, &(struct adverts){ find_advert, node }, &node->dirs,
                           node->providers, ret, err);
}

bool placement_admit(struct placement *ret, struct node *node, const struct compiled *compiled,
                     const json_t *inputs, struct error *err)
{
    *ret = (struct placement){ compiled->policy->placement ? &remote_contract : &local_contract,
                               node, compiled };
    return ret->contract->admit(ret, inputs, err);
}

void placement_free(struct placement *placement)
{
    if (!placement->contract)
        return;
    placement->contract->conclude(placement, NULL);
    placement->node->driver->layout_free(placement->layout);
}

bool placement_shares_files(const json_t *inputs)
{
    const json_t *driver = json_object_get(inputs, "driver");
    return !driver || json_get_bool(driver, "shares_files");
}
