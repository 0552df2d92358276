#include "proxy/reach.h"

struct reach {
    struct reach_config config;
    const struct destination *to;
    const struct strv *programs;
    struct lookup *lookup;
    struct dialer *dialer;
    void (*done)(void *owner, const struct reach_outcome *outcome);
    void *owner;
};

static void on_dialled(void *owner, int fd, int error)
{
    struct reach *reach = owner;
    reach->done(reach->owner, &(struct reach_outcome){ .fd = fd, .error = error });
}

static void dial(struct reach *reach, const struct addresses *addresses)
{
    reach->dialer =
        dialer_new(reach->config.resolver->loop, addresses, reach->to->port, on_dialled, reach);
}

static void on_resolved(void *owner, const struct addresses *found)
{
    struct reach *reach = owner;
    lookup_free(move_ptr(&reach->lookup));

    struct network_query query = { &reach->to->host, reach->to->port, reach->programs };
    struct network_verdict verdict = { 0 };
    struct addresses checked = { 0 };
    for (size_t i = 0; i < found->count; i++) {
        verdict = network_decide_address(reach->config.policy, &query, &found->items[i]);
        if (verdict.allowed)
            addresses_add(&checked, &found->items[i]);
    }
    if (checked.count > 0) {
        dial(reach, &checked);
    } else if (found->count == 0) {
        on_dialled(reach, -1, EHOSTUNREACH);
    } else {
        char address[ADDRESS_TEXT_SIZE];
        address_format(&found->items[found->count - 1], address);
        reach->done(reach->owner, &(struct reach_outcome){ -1, EACCES, verdict, address });
    }
}

struct reach *reach_new(const struct reach_config *config, const struct destination *to,
                        const struct strv *programs,
                        void (*done)(void *owner, const struct reach_outcome *outcome), void *owner)
{
    struct reach *reach = xnew(struct reach);
    *reach = (struct reach){ *config, to, programs, .done = done, .owner = owner };
    struct addresses fixed;
    if (destination_fixed(to, config->settings, &fixed))
        dial(reach, &fixed);
    else
        reach->lookup = resolver_lookup(config->resolver, to->host.name, on_resolved, reach);
    return reach;
}

void reach_free(struct reach *reach)
{
    if (!reach)
        return;
    lookup_free(reach->lookup);
    dialer_free(reach->dialer);
    free(reach);
}
